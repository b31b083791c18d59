"""Keeps the environment's keys out of the store and of replies."""

import os
from collections.abc import Iterable

MASK = "[key withheld]"

# Shorter values are placeholders such as "lm-studio", and masking those would damage ordinary text.
SHORTEST = 10


class Keys:
    """The values of the named variables, and of those that agent programs take their keys from."""

    def __init__(self, variables: Iterable[str | None]) -> None:
        named = set(variables)
        values = {
            value.strip()
            for name, value in os.environ.items()
            if name in named or name.endswith(("_API_KEY", "_TOKEN", "_ACCESS_KEY"))
        }
        # Longest first, in case one holds another.
        self._values = sorted((value for value in values if len(value) >= SHORTEST), key=len, reverse=True)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text
