"""Makes a team and a queue from a host's agents and a tool's options."""

import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from whoknows import Member, Team, TeamOptions, UsageError
from whoknows.adapting import check_options as check_team_options
from whoknows.adapting import team_for
from whoknows.delegation.tool import Arguments
from whoknows.plugins import listed
from whoknows.queue import Job, Limits, NotSubmitted, Queue, Target
from whoknows.routing.selector import Selector

Run = Callable[[Job], str | Awaitable[str]]

_NOT_ONLY_THE_TEAMS = ("name", "store", "plugins", "terms", "limits", "when", "task")


class QueueOptions(TeamOptions, total=False):
    """The keyword arguments of a team that hands work over through a queue: those of any team, and these.

    The `name` and `store` are the queue's too. Only a named queue is shared, and outlives a restart.
    """

    selector: Selector | None
    """Chooses when no coworker is named and the directory is unsure. Without one, the caller must."""
    terms: Mapping[str, Mapping[str, Any]]
    """For any member, keyword arguments of its `Target`, such as `{"auditor": {"cost": "metered"}}`."""
    limits: Limits | None


class Options(QueueOptions, total=False):
    """The keyword arguments of every host's delegation tool. Both functions are given the model's call."""

    when: Callable[[Arguments], object] | None
    """Where it is false, whoknows never chooses the coworker by itself."""
    task: Callable[[Arguments], str | None] | None
    """Writes all that the coworker gets, in place of the call's task and context. None keeps those."""


def check_options(options: Iterable[str], also: Iterable[str] = ()) -> None:
    """Raise `UsageError` if one of `options` is neither in `Options` nor among an adapter's own, `also`."""
    check_team_options(options, ["selector", "terms", "limits", "when", "task", *also])


def assemble(roster: Sequence[Member], run: Run, per_thread: bool, options: Options) -> tuple[Team, Queue]:
    """The queue holds `run` weakly, or its threads would keep the host's agents alive for ever."""
    check_options(options)
    if options.get("warm_up") is True and not options.get("selector"):
        raise UsageError("With warm_up=True, pass a `selector`: its model writes the examples.")
    name, store = options.get("name"), options.get("store")
    plugins = listed(options.get("plugins", ()))
    # Whoever shares a named target shares its capacity too.
    targets = _targets(roster, run, per_thread and not name, options.get("terms", {}))
    teams_own: dict[str, Any] = {
        key: value for key, value in options.items() if key not in _NOT_ONLY_THE_TEAMS
    }
    # With a ready team, the name, store and plugins given here are the queue's alone.
    if ready := options.get("team"):
        store, plugins = store or ready.store, (*ready.plugins, *plugins)
    else:
        teams_own |= {"name": name, "store": store, "plugins": plugins}
    team = team_for(roster, **teams_own)
    return team, Queue(targets, name=name, store=store, limits=options.get("limits"), plugins=plugins)


def _targets(
    roster: Sequence[Member], run: Run, per_thread: bool, terms: Mapping[str, Mapping[str, Any]]
) -> list[Target]:
    if strangers := terms.keys() - {member.name for member in roster}:
        raise UsageError(f"`terms` names {min(strangers)!r}, who is not one of the coworkers.")
    lent = partial(_run_if_alive, weakref.ref(run))
    return [Target(m.name, lent, **{"per_thread": per_thread, **terms.get(m.name, {})}) for m in roster]


def _run_if_alive(reference: Callable[[], Run | None], job: Job) -> str | Awaitable[str]:
    if run := reference():
        return run(job)
    raise NotSubmitted("The delegator was dropped, and its queue is closing.")
