"""What the selector is told about a team. A pick says little once that has changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from whoknows.fold.transcript import digest
from whoknows.lazy import lazy
from whoknows.members import Member


@dataclass(frozen=True)
class Wording:
    """Digests of the instructions, and of each member's description."""

    instructions: str
    descriptions: Mapping[str, str]

    @classmethod
    def of(cls, members: Sequence[Member], instructions: str) -> "Wording":
        return cls(_digest(instructions), {each.name: _digest(each.description) for each in members})

    @lazy
    def id(self) -> str:
        return digest(self.instructions, *sorted(self.descriptions.items()))

    def changed_since(self, earlier: "Wording") -> set[str] | None:
        """The members who are new or described anew. None if the instructions have changed."""
        if earlier.instructions != self.instructions:
            return None
        return {name for name, text in self.descriptions.items() if earlier.descriptions.get(name) != text}


def _digest(text: str) -> str:
    return digest(*text.replace("\0", " ").split())
