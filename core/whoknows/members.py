"""Who is on a team."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from whoknows.errors import UsageError
from whoknows.fold.names import check_names


@dataclass(frozen=True, slots=True)
class Member:
    """One agent, as its team first hears of it.

    Raises:
        UsageError: A field has the wrong type, or the tolerance is not a share.
    """

    name: str
    description: str = ""
    examples: Sequence[str] = ()
    """Requests that belong to this member."""
    tools: Sequence[str] = ()
    """The tools that this member executes. Another member's call to one of them comes here."""
    affinity: Sequence[str] = ()
    """Topics for which this member is to be favoured."""
    tolerance: float | None = None
    """Used in place of the team's when this member leads. At 0, the selector is always asked first."""

    def __post_init__(self) -> None:
        if not isinstance(self.description, str):
            raise UsageError(f"The description of {self.name!r} must be text; got {self.description!r}.")
        object.__setattr__(self, "description", well_formed(self.description))
        if self.tolerance is not None:
            check_tolerance(self.tolerance)
        for field in ("examples", "tools", "affinity"):
            given = getattr(self, field)
            texts: tuple[Any, ...] = (
                tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (None,)
            )
            if not all(isinstance(text, str) for text in texts):
                raise UsageError(f"The {field} of {self.name!r} must be a list of texts; got {given!r}.")
            object.__setattr__(self, field, tuple(map(well_formed, texts)))

    @classmethod
    def roster(cls, given: "Roster") -> tuple["Member", ...]:
        """The members that `given` describes: descriptions by name, or `Member` objects.

        Raises:
            UsageError: There is none, or two names clash.
        """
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


def well_formed(text: str) -> str:
    """With "?" for half of a surrogate pair, which no encoder, model or database accepts."""
    return text.encode(errors="replace").decode()


def check_tolerance(tolerance: float) -> None:
    if not isinstance(tolerance, int | float) or not 0 <= tolerance < 1:
        raise UsageError(f"The tolerance is a share of turns, from 0 to below 1; got {tolerance!r}.")


Roster = Mapping[str, str] | Iterable[Member]


def check_on_team(names: Iterable[str], members: Sequence[str]) -> None:
    if unknown := set(names).difference(members):
        raise UsageError(f"{sorted(map(str, unknown))} are not on the team. Its members are {list(members)}.")
