"""What the words of a user's request say that its features cannot. That only raises a doubt."""

from collections import Counter
from functools import lru_cache

from whoknows.directory.priors import own_texts
from whoknows.fold.prose import words_of
from whoknows.members import Member


def stem(word: str) -> str:
    """A description says "unblocks" where a request says "unblock"."""
    return word.removesuffix("s")


@lru_cache(maxsize=64)
def telling_words(members: tuple[Member, ...]) -> dict[str, str]:
    """The stems that only one member's name and description have, each with that member."""
    words = {member.name: set(map(stem, words_of(own_texts(member, ())[0]))) for member in members}
    counts = Counter(word for own in words.values() for word in own)
    return {word: name for name, own in words.items() for word in own if counts[word] == 1}
