"""`whoknows replay`: what whoknows would have saved on conversations that have already happened."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from whoknows import Team, UsageError
from whoknows_cli.logs import Conversation, read_log, read_members
from whoknows_cli.terminal import Store, harmless, plain_errors


@dataclass(frozen=True, slots=True)
class Replayed:
    saved: bool
    agreed: bool


def replay(
    log: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help='JSON Lines of {"messages": [...]}, plain or .gz, or a saved AutoGen team state.',
        ),
    ],
    members: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A JSON object of descriptions by name.")
    ] = None,
    learn: Annotated[
        bool, typer.Option("--learn", help="Keep the evidence, so that the team starts warm.")
    ] = False,
    name: Annotated[str | None, typer.Option(help="The team's name, if your code gives it one.")] = None,
    store: Store = None,
) -> None:
    """Count the selector calls that whoknows would have saved on a log, and how often it agrees."""
    from rich.console import Console
    from rich.progress import track

    with plain_errors(), ExitStack() as stack:
        roster = read_members(members) if members else None
        # The whole log is read once first, so that a broken line cannot leave half of it learned.
        total, strangers, rosters = 0, set(), set()
        for conversation in read_log(log, roster):
            total += len(_turns(conversation))
            strangers |= _strangers(conversation)
            rosters.add(frozenset(member.name for member in conversation.members))
        if strangers:
            typer.echo(
                harmless(f"Not members, so their turns are left out: {sorted(strangers)[:20]}"), err=True
            )
        if not total:
            raise UsageError(f'{log} has no turn to replay: no assistant message has a member\'s "name".')
        if len(rosters) > 1:
            name = name or "replay"
        if not learn:
            store = str(Path(stack.enter_context(TemporaryDirectory()), "replay.db"))
        playing = _play(read_log(log, roster), name, store)
        turns = list(track(playing, "Replaying", total, console=Console(stderr=True), transient=True))
    _report(turns)
    if learn:
        typer.echo(
            harmless(
                f"The evidence is kept{f' under the name {name}' if name else ''}: see `whoknows directory`."
            )
        )


def _play(conversations: Iterable[Conversation], name: str | None, store: str | None) -> Iterator[Replayed]:
    """The recorded speaker stands in for the selector, and is heard only when whoknows asks."""
    for roster, run in groupby(enumerate(conversations), lambda numbered: numbered[1].members):
        with Team(roster, name=name, store=store) as team:
            for number, conversation in run:
                messages = conversation.messages
                content = hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()
                identity = conversation.id or f"{number} {content}"
                for index in _turns(conversation):
                    yield _decide(team, messages[:index], messages[index]["name"], identity)
                team.observe(messages, conversation=identity)


def _decide(team: Team, messages: list[dict[str, Any]], speaker: str, conversation: str) -> Replayed:
    prompts = []

    def recorded(prompt: str) -> str:
        prompts.append(prompt)
        return speaker

    decision = team.route(messages, conversation=conversation, selector=recorded)
    return Replayed(saved=not prompts, agreed=decision.member == speaker)


def _turns(conversation: Conversation) -> list[int]:
    """Where a member was chosen to speak. To go on after one's own tool call is the same turn."""
    names, turns, caller = [member.name for member in conversation.members], [], None
    for index, message in enumerate(conversation.messages):
        name = message.get("name") if message.get("role") == "assistant" else None
        if name in names and name != caller:
            turns.append(index)
        if message.get("role") != "tool":
            caller = name if message.get("tool_calls") else None
    return turns


def _strangers(conversation: Conversation) -> set[str]:
    speakers = {str(each.get("name")) for each in conversation.messages if each.get("role") == "assistant"}
    return speakers - {member.name for member in conversation.members}


def _report(turns: list[Replayed]) -> None:
    saved, late = [turn for turn in turns if turn.saved], turns[len(turns) * 4 // 5 :]
    typer.echo(f"Turns:                {len(turns):,}")
    typer.echo(
        f"Selector calls saved: {len(saved):,} ({len(saved) / len(turns):.1%}; "
        f"{fmean(turn.saved for turn in late):.1%} in the last fifth)"
    )
    on_saved = f", {fmean(turn.agreed for turn in saved):.1%} of those decided alone" if saved else ""
    typer.echo(f"Agreed with the log:  {fmean(turn.agreed for turn in turns):.1%} of all turns{on_saved}")
