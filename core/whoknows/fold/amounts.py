"""Rules that go by an amount, such as "over $500". Features hold no numbers, so no evidence can apply one."""

import re
from functools import lru_cache

_THRESHOLD = re.compile(
    r"""(?: [$€£¥<>≤≥]=?\ ?\d | \d\ ?(?:[$€£¥]|usd|eur|dollar|euro|or\ (?:more|less|above|below))
          | \b(?:over|above|under|below|than|exceed\w*|at\ (?:least|most)|up\ to|beyond)\ \d[\d,.]*+
            (?!\ (?:words|sentences|characters|tokens|lines|paragraphs|years\ of)) )""",
    re.IGNORECASE | re.VERBOSE,
)
# "One" is left out, since it is mostly a pronoun.
_NUMBER = re.compile(
    r"""\d | \b(?: two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|forty
                 | (?:thir|four|fif|six|seven|eigh|nine)(?:teen|ty)
                 | (?:dozen|hundred|thousand|million|billion)s? | grand )\b""",
    re.IGNORECASE | re.VERBOSE,
)


@lru_cache(maxsize=256)
def names_threshold(rules: str) -> bool:
    return bool(_THRESHOLD.search(rules))


@lru_cache(maxsize=1024)
def has_number(text: str) -> bool:
    """In digits, or in English words."""
    return bool(_NUMBER.search(text))
