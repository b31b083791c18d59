"""Which evidence holds on a turn: that which was made under the same conditions, with no change since."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.index import Index, Source
from whoknows.directory.wording import Wording

Mask = NDArray[np.bool_]

# The conditions are held as hashes. That of an empty one is 0.
_PARTS = np.dtype([("is_reworded", "?"), ("prompt", "i8"), ("model", "i8"), ("progress", "i8")])


@dataclass(frozen=True, slots=True)
class Validity:
    """For each row of the index."""

    is_outdated: Mask
    """It may still propose a member, but overrules nobody."""
    is_unchecked: Mask
    """It cannot make a turn sure. An outcome from another point of a conversation is only this."""


class Wordings:
    """Numbers each wording, so that a row can say under which it was made."""

    def __init__(self, own: Wording) -> None:
        self.own = own
        self._numbers: dict[str, int] = {}
        self._wordings: list[Wording] = []
        self._parts = np.zeros(0, _PARTS)
        self._first_model = 0
        self._changes: dict[str, int] = {}
        """The sequence of each member's last change."""
        self.add([own])

    def add(self, wordings: Iterable[Wording]) -> None:
        new = {each.id: each for each in wordings if each.id not in self._numbers}
        for each in new.values():
            self._numbers[each.id] = len(self._wordings)
            self._wordings.append(each)
        parts = [
            (self.own.is_reworded_since(each), hash(each.prompt), hash(each.model), hash(each.progress))
            for each in new.values()
        ]
        self._parts = np.append(self._parts, np.array(parts, _PARTS)) if new else self._parts

    def keep(self, ids: Container[str]) -> None:
        """Drop all others, since a prompt may differ on every turn. Those kept get new numbers."""
        kept = [each for each in self._wordings if each.id in ids]
        self._numbers, self._wordings, self._parts = {}, [], np.zeros(0, _PARTS)
        self.add([self.own, *kept])

    def number(self, wording: str) -> int:
        """An entry from before format 2 has no wording, and takes the team's own."""
        return self._numbers.get(wording, 0)

    def named(self, wording: str) -> Wording:
        return self._wordings[self.number(wording)]

    def note_pick(self, wording: str) -> None:
        """Picks that name no model, as `teach` makes them, count as those of the first that is named."""
        self._first_model = self._first_model or int(self._parts["model"][self.number(wording)])

    def note_change(self, member: str, sequence: int) -> None:
        self._changes[member] = sequence

    def validity(self, index: Index, now: Wording) -> Validity:
        facts, parts = index.facts, self._parts
        other_prompt = parts["prompt"] != hash(now.prompt)
        other_progress = parts["progress"] != hash(now.progress)
        models = np.where(parts["model"] == 0, self._first_model, parts["model"])
        other_model = (models != 0) & (models != hash(now.model)) & bool(now.model)
        for_declines = parts["is_reworded"] | other_prompt
        for_picks = for_declines | other_progress | other_model
        if not for_picks.any() and not self._changes:
            return Validity(none := np.zeros(len(facts), bool), none)

        wording = facts["wording"]
        changed_at = np.array([self._changes.get(name, 0) for name in index.members])
        is_old = np.where(facts["is_outcome"], for_declines[wording], for_picks[wording])
        is_old |= facts["sequence"] < changed_at[facts["member"]]
        is_outdated = is_old & (facts["source"] == Source.TRACE)
        is_elsewhere = (other_prompt | other_progress)[wording] & (facts["source"] >= Source.TRACE)
        return Validity(is_outdated, is_outdated | is_elsewhere)

    def withheld(self, numbers: NDArray[np.int32], on_offer: Container[str]) -> dict[str, Mask]:
        """For each of today's choices that any of these wordings lacked, which of them did."""
        lacking = {number: self._wordings[number].withheld for number in set(numbers.tolist())}
        names = {name for each in lacking.values() for name in each if name in on_offer}
        return {name: np.array([name in lacking[number] for number in numbers.tolist()]) for name in names}
