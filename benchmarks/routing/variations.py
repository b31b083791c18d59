"""Recorded conversations as they might have been: badly typed, inside fixed text, or with a member out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from .data import Conversation, Message

_SLIPS, _SHORTEST = 3, 13  # in a message of at least that many characters
_LETTER = (
    "Good morning, and many thanks for the quick reply that I had from you before. {} With best wishes. "
    "This email may hold private information. If you are not the person it was sent to, please destroy it."
)
_OUTAGE = 0.3, 0.4  # from and until, as shares of the stream


def with_typos(conversations: Sequence[Conversation], share: float) -> list[Conversation]:
    """Each slip swaps two letters, drops one or doubles one."""
    chance = Random(0)

    def mistype(text: str) -> str:
        for _ in range(_SLIPS if chance.random() < share and len(text) >= _SHORTEST else 0):
            at = chance.randrange(len(text) - 1)
            first, second = text[at : at + 2]
            text = (
                text[:at] + chance.choice([second + first, second, first + first + second]) + text[at + 2 :]
            )
        return text

    return _rewritten(conversations, mistype)


def in_letters(conversations: Sequence[Conversation]) -> list[Conversation]:
    return _rewritten(conversations, lambda text: _LETTER.format(text.rstrip(".?!") + "."))


def with_outage(conversations: Sequence[Conversation]) -> list[Conversation]:
    """For a while the busiest member declines all its work, and the next busiest takes it.

    Its later requests are marked `after_outage`.
    """
    owners = Counter(each["name"] for one in conversations for each in one.messages if "name" in each)
    (ill, _), (stand_in, _) = owners.most_common(2)
    start, end = (share * len(conversations) for share in _OUTAGE)

    def changed(message: Message, place: int) -> Message:
        if message.get("name") != ill or place < start:
            return message
        if place < end:
            return {**message, "name": stand_in, "pick": ill, "always_declined": True}
        return {**message, "after_outage": True}

    return [
        replace(each, messages=[changed(message, place) for message in each.messages])
        for place, each in enumerate(conversations)
    ]


def _rewritten(conversations: Sequence[Conversation], rewrite: Callable[[str], str]) -> list[Conversation]:
    def changed(message: Message) -> Message:
        return {**message, "content": rewrite(message["content"])} if message["role"] == "user" else message

    return [replace(each, messages=[*map(changed, each.messages)]) for each in conversations]
