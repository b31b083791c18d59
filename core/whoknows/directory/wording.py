"""What the selector went by when it made a pick. The pick says little once that has changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from whoknows.fold.transcript import digest
from whoknows.fold.turn import Conditions
from whoknows.lazy import lazy
from whoknows.members import Member


@dataclass(frozen=True)
class Wording:
    """All but the names are digests. Those of a host's conditions are empty where it gave none."""

    instructions: str
    descriptions: Mapping[str, str]
    prompt: str = ""
    model: str = ""
    progress: str = ""
    """What had been done in the conversation."""
    withheld: tuple[str, ...] = ()
    """The choices that were not on offer."""

    @classmethod
    def of(cls, members: Sequence[Member], instructions: str) -> "Wording":
        return cls(_digest(instructions), {each.name: _digest(each.description) for each in members})

    @lazy
    def id(self) -> str:
        conditions = (self.prompt, self.model, self.progress, self.withheld)
        return digest(
            self.instructions, *sorted(self.descriptions.items()), *(conditions if any(conditions) else ())
        )

    @property
    def has_conditions(self) -> bool:
        """Whether a host's rule, which whoknows cannot read, may keep a member from the turn."""
        return bool(self.prompt or self.progress)

    def under(self, conditions: Conditions, withheld: Iterable[str] = ()) -> "Wording":
        """The team's wording, on a turn with these conditions."""
        prompt, model = conditions.prompt.strip(), conditions.model
        if not conditions.is_digested:
            prompt, model = prompt and _digest(prompt), model and digest(model)
        has_progress = conditions.done or conditions.follows_up
        return replace(
            self,
            prompt=prompt,
            model=model,
            progress=digest(conditions.follows_up, *sorted(conditions.done)) if has_progress else "",
            withheld=tuple(sorted(withheld)),
        )

    def is_reworded_since(self, earlier: "Wording") -> bool:
        """Whether the instructions have changed, or a member is new or described anew. One may have left."""
        is_described_alike = self.descriptions.items() <= earlier.descriptions.items()
        return self.instructions != earlier.instructions or not is_described_alike


def _digest(text: str) -> str:
    return digest(*text.replace("\0", " ").split())
