"""Who is on a team."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from whoknows.errors import UsageError
from whoknows.names import check_names


@dataclass(frozen=True, slots=True)
class Member:
    """One agent, as its team first hears of it. All but the name is a cue that fades with experience."""

    name: str
    description: str = ""
    examples: Sequence[str] = ()
    """Requests that belong to this member."""
    tools: Sequence[str] = ()
    """The tools that this member executes. Another member's call to one of them comes here."""
    affinity: Sequence[str] = ()
    """Topics for which the host favours this member."""

    def __post_init__(self) -> None:
        if not isinstance(self.description, str):
            raise UsageError(f"The description of {self.name!r} must be text; got {self.description!r}.")
        for field in ("examples", "tools", "affinity"):
            given = getattr(self, field)
            texts = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (None,)
            if not all(isinstance(text, str) for text in texts):
                raise UsageError(f"The {field} of {self.name!r} must be a list of texts; got {given!r}.")
            object.__setattr__(self, field, texts)

    @classmethod
    def roster(cls, given: "Roster") -> tuple["Member", ...]:
        """The members of a team, checked: there is at least one, and no two names clash."""
        if isinstance(given, Mapping):
            members = tuple(cls(name, description) for name, description in given.items())
        else:
            members = tuple(given) if isinstance(given, Iterable) else ()
        if not members or not all(isinstance(member, cls) for member in members):
            raise UsageError(
                "A team needs at least one member. Pass descriptions by name, such as "
                "{'billing': 'Invoices and refunds'}, or a list of Member objects."
            )
        check_names(member.name for member in members)
        return members


Roster = Mapping[str, str] | Iterable[Member]
