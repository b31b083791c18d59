"""Which words may stand for what a member knows. One user's words must not reach another's prompt."""

import re
from collections import Counter
from collections.abc import Mapping
from zlib import crc32

from whoknows.fold.prose import own_words

CONVERSATIONS = 4
"""In how many conversations a word must appear before it is kept as a word and not only as a hash."""
_MOST_WORDS = 24
_SECRET = re.compile(
    r"pass(?:word|phrase|code)|secret|token|key|\bpin\b|address|name is|\blives? (?:on|at|in)", re.IGNORECASE
)
_STREET = re.compile(r"\b\w+ (?:street|st|road|rd|avenue|ave|lane|drive|boulevard)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_FILLER = frozenset(
    """about after again all also and another any anything are back been before best but can could did does
    for from get give going good had has have help her here his how into its just know last let like looking
    make many may more most much need new next not now off okay one other our out over please really right
    should show some something sure take tell than thank thanks that the their them then there these they this
    those too very want was way were what when where which who why will with would yes you your
    """.split()  # noqa: SIM905
)


def showable_words(text: str) -> dict[int, str]:
    """The plain lower-case words of `text` by their hashes: no number, name, address or key."""
    words: list[str] = []
    for sentence in _SENTENCE_END.split(own_words(text)):
        # Whatever follows "password" or the like may be one, however plain it looks.
        for token in _STREET.sub("", _SECRET.split(sentence, maxsplit=1)[0]).split():
            word = token.strip(".,;:!?()*#")
            if word.isalpha() and word.islower() and 3 <= len(word) <= 15 and word not in _FILLER:
                words.append(word)
    return {crc32(word.encode()): word for word in words[:_MOST_WORDS]}


def topics(
    counts: Mapping[str, Counter[int]], words: Mapping[int, str], most: int = 8
) -> dict[str, list[str]]:
    """For each member, the words that are frequent in its requests and rare in the others'."""
    overall = Counter[int]()
    for own in counts.values():
        overall.update(own)
    ranked = {
        member: sorted(
            (-count * count / overall[term], words[term])
            for term, count in own.items()
            if term in words and count > 1 and count > 0.4 * overall[term]
        )
        for member, own in counts.items()
    }
    return {member: [word for _, word in best[:most]] for member, best in ranked.items()}
