"""`whoknows pause`, `resume`, `corrections` and `forget`: for the person who runs a team."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whoknows import Team, UsageError
from whoknows.adapting import NoEncoder
from whoknows_cli.commands.terminal import Store, existing_stores, harmless, plain_errors

if TYPE_CHECKING:
    from whoknows.inspection import Correction, Inspection
    from whoknows.store.evidence import Erased

Name = Annotated[str | None, typer.Option(show_default="every team", help="Only the team with this name.")]


def pause(name: Name = None, store: Store = None) -> None:
    """Have every process follow its own router on every turn, from within a second and until `resume`.

    This covers frozen teams and, without --name, teams that are made later.
    """
    with _opened(store, name) as (inspection, _):
        inspection.pause(name)
        typer.echo(harmless(f"Paused {name or 'every team'} in {inspection.name}."))


def resume(name: Name = None, store: Store = None) -> None:
    """Let whoknows decide its sure turns again."""
    with _opened(store, name) as (inspection, _):
        paused = inspection.pauses()
        inspection.resume(name)
    for team in paused if name is None else paused.keys() & {name}:
        typer.echo(harmless(f"Resumed {team or 'every team'}, paused since {_when(paused[team])}."))
    if not paused or name not in (None, *paused):
        typer.echo(harmless(f"{name} was not paused." if name else "No team was paused."))


def corrections(
    name: Name = None,
    withdraw: Annotated[str | None, typer.Option(metavar="ID", help="Undo the one with this id.")] = None,
    store: Store = None,
) -> None:
    """List the corrections and confirmations that people have made, the latest first, or withdraw one."""
    with _opened(store, name) as (inspection, teams):
        found = [(team, each) for team in teams for each in inspection.corrections(team)]
        if withdraw is not None:
            found = [(team, each) for team, each in found if each.id == withdraw]
            if not found:
                raise UsageError(f"No correction has the id {withdraw!r}. `whoknows corrections` lists them.")
            for team, each in found:
                inspection.withdraw(team, each.id)
    for team, each in sorted(found, key=lambda pair: pair[1].at or 0, reverse=True):
        line = f"{each.id}  {_when(each.at)}  {team}: {_verdict(each)}"
        typer.echo(harmless(f"Withdrew {line}" if withdraw else line))
    if not found:
        typer.echo("Nobody has corrected or confirmed a decision.")


def forget(
    conversation: Annotated[str | None, typer.Option(help="The id that your program gave it.")] = None,
    decision: Annotated[
        str | None, typer.Option(metavar="ID", help="The whole conversation in which it was made.")
    ] = None,
    member: Annotated[str | None, typer.Option(help="The evidence about this member.")] = None,
    ratings: Annotated[
        bool, typer.Option("--ratings", help="Only the ratings: all of the team in --name, or --member's.")
    ] = False,
    everything: Annotated[bool, typer.Option("--everything", help="All of the team in --name.")] = False,
    name: Name = None,
    store: Store = None,
) -> None:
    """Erase a conversation and its tasks, a member's evidence, ratings or a whole team, for good."""
    given = {"conversation": conversation, "member": member}
    what: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    with _opened(store, name) as (inspection, teams):
        erasures: Iterable[tuple[str, Erased]]
        tasks = 0
        if ratings:
            if not name or conversation is not None or decision is not None or everything:
                raise UsageError("--ratings needs --name, and can be narrowed only by --member.")
            erasures = [(name, inspection.forget_ratings(name, member))]
        elif [bool(what), decision is not None, everything].count(True) != 1 or (everything and not name):
            raise UsageError(
                "Say what to forget: --conversation, --decision, --member, "
                "or --ratings or --everything with --name."
            )
        elif decision is not None:
            tasks = inspection.forget_tasks(decision_id=decision, name=name)
            erasures = inspection.forget_conversation_of(decision, teams).items()
        else:
            if conversation is not None and member is None:
                tasks = inspection.forget_tasks(conversation=conversation, name=name)
            erasures = ((team, _forget(team, store, what)) for team in teams)
        if tasks:
            typer.echo(f"Erased {tasks:,} delegated {'task' if tasks == 1 else 'tasks'}.")
        is_known = everything or tasks > 0
        for team, erased in erasures:
            if erased.evidence or erased.decisions or everything:
                is_known = True
                typer.echo(harmless(f"{team}: erased {erased}."))
        if not is_known:
            sought = " and ".join(f"the {key} {value!r}" for key, value in what.items()) or "any member"
            kind = "no rating" if ratings else "nothing"
            raise UsageError(f"Nothing was erased: {name or 'the store'} holds {kind} of {sought}.")


def _forget(name: str, store: str | None, what: dict[str, Any]) -> "Erased":
    with Team.reopen(name, store, encoder=NoEncoder()) as team:
        return team.forget(**what)


@contextmanager
def _opened(store: str | None, name: str | None) -> Iterator[tuple["Inspection", list[str]]]:
    """The store, and the teams that are meant. A slip in either must not pass for success."""
    from whoknows.inspection import Inspection  # It loads numpy, which most commands can do without.

    with plain_errors():
        existing_stores(store or ".whoknows/store.db")
        with closing(Inspection(store)) as inspection:
            teams = inspection.teams()
            if not teams:
                raise UsageError(f"No team has used {inspection.name}. Is it the store that you meant?")
            if name is not None and name not in teams:
                raise UsageError(f"The store has no team named {name!r}. It has {teams[:20]}.")
            yield inspection, teams if name is None else [name]


def _when(at: float | None) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S %Z}" if at else "time unknown"


def _verdict(correction: "Correction") -> str:
    if not correction.wrong:
        return f"{correction.right} was right"
    if not correction.right:
        return f"{correction.wrong} was wrong"
    return f"{correction.wrong} was wrong, and {correction.right} should have acted"
