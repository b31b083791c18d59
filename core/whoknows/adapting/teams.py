"""Makes a team from a host's agents and an adapter's options, to route or only to watch."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

from whoknows.adapting.checks import check_options
from whoknows.directory.decision import Decision
from whoknows.errors import UsageError
from whoknows.members import Member, Roster
from whoknows.routing.question import Question
from whoknows.team import Team, TeamOptions

_CLIENTS_OWN = 86_400
"""A timeout so long that the one of the host's model client applies, as it does without whoknows."""


def team_for(
    members: Roster,
    *,
    team: Team | None = None,
    descriptions: Mapping[str, str] | None = None,
    **options: Any,
) -> Team:
    """The team for an adapter: the one that its user passed, or else a new one.

    Args:
        members: The host's agents.
        team: A ready team, which must have all of `members`.
        descriptions: By name, used in place of the members' own.
        options: The keyword arguments of `Team`.

    Raises:
        UsageError: An option or a name is unknown, or a ready team comes with other options.
    """
    check_options(options)
    roster = {member.name: member for member in Member.roster(members)}
    given = {
        key: value for key, value in options.items() if value is not False and value not in (None, (), "")
    }
    if team is None:
        if unknown := sorted((descriptions or {}).keys() - roster.keys()):
            raise UsageError(f"There are descriptions for {unknown}, but the members are {list(roster)}.")
        roster |= {key: replace(roster[key], description=text) for key, text in (descriptions or {}).items()}
        return Team(roster.values(), **{"timeout": _CLIENTS_OWN, **given})
    clashing = [*given, "descriptions"] if descriptions else [*given]
    if clashing:
        raise UsageError(f"With a ready team, set {', '.join(clashing)} on that Team.")
    if missing := sorted(roster.keys() - {member.name for member in team.members}):
        raise UsageError(f"The team {team.name} has no member named {missing}. Add them to its roster.")
    return team


def routing_team(
    members: Roster, *, has_model: bool, use_model: bool, **options: Unpack[TeamOptions]
) -> Team:
    """The team of a routing adapter, made as by `team_for`.

    Args:
        members: The host's agents.
        has_model: Whether the adapter was given one of the host's model clients.
        use_model: The adapter's argument of that name.
        options: The team's.

    Raises:
        UsageError: An option is unknown, or needs the model that `use_model` rules out.
    """
    team = team_for(members, **options)
    if not use_model and (has_model or team.selector or team.shadow or options.get("warm_up") is True):
        raise UsageError("With use_model=False there can be no model, selector, shadow mode or warm-up.")
    return team


def watching_team(members: Roster, **options: Unpack[TeamOptions]) -> Team:
    """A team in shadow mode, made as by `team_for`.

    Raises:
        UsageError: The options or the ready team rule out shadow mode.
    """
    ready = options.get("team")
    if not (ready.shadow if ready else options.setdefault("shadow", True)):
        raise UsageError("A team that only watches needs shadow=True.")
    return team_for(members, **options)


def learn_pick(outcome: Decision | Question, pick: str, replies: Sequence[object] = ()) -> None:
    """End the turn that `Team.begin` opened with the host's own `pick`, made in `replies`.

    A pick that whoknows would have ruled out, as by a veto, teaches nothing.
    """
    if isinstance(outcome, Question) and pick in outcome.choices:
        outcome.answer(pick, replies, stands=True)


@contextmanager
def harmlessly() -> Iterator[None]:
    """Log what goes wrong in watching, since the run must go on as if nobody watched."""
    try:
        yield
    except Exception:
        logging.getLogger("whoknows").warning("A turn could not be watched.", exc_info=True)
