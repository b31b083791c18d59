"""Keeps the environment's keys out of the store and of replies."""

import os
import re
from collections.abc import Iterable

MASK = "[key withheld]"

# A shorter value may be a word, as "postgres" and "lm-studio" are, and masking a word damages ordinary text.
_LONG = 10
_UNLIKE_A_WORD = re.compile(r"(?=.*[^\W\d_])(?=.*[^A-Za-z-]).{6,}")
_JOINTS = ("=", '="', "='", ": ", '": "', "': '")  # How programs print a variable with its value.

_SECRET_NAME = re.compile(r"(?:_KEY|APIKEY|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?|_PWD|_PAT)\Z", re.IGNORECASE)
_URL_LOGIN = re.compile(r"://([^\s:/@]*:([^\s/]+))@")


class KeyMask:
    """Hides the environment's secrets in text.

    Args:
        variables: The names of those that hold keys. Those named like a secret, and the login in any
            variable's URL, count unasked.
    """

    def __init__(self, variables: Iterable[str | None]) -> None:
        named = set(variables)
        secrets = {
            name: value.strip()
            for name, value in os.environ.items()
            if value.strip() and (name in named or _SECRET_NAME.search(name))
        }
        logins = [login for value in os.environ.values() for login in _URL_LOGIN.findall(value)]
        values = {*secrets.values(), *(text for login in logins for text in login)}
        # Longest first, in case one holds another.
        anywhere = sorted((each for each in values if _is_distinct(each)), key=len, reverse=True)
        beside_name = (
            rf"(?<={re.escape(name + joint)}){re.escape(value)}(?!\w)"
            for name, value in secrets.items()
            for joint in _JOINTS
        )
        in_url = (rf"(?<=://){re.escape(login)}(?=@)" for login, _ in logins)
        self._pattern = "|".join([*map(re.escape, anywhere), *beside_name, *in_url])

    def mask(self, text: str) -> str:
        """`text` with `MASK` in place of each secret. One that is a plain word is hidden only by its name."""
        return re.sub(self._pattern, MASK, text) if self._pattern else text


def _is_distinct(value: str) -> bool:
    return len(value) >= _LONG or bool(_UNLIKE_A_WORD.fullmatch(value))
