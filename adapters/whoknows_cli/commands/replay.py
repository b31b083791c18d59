"""`whoknows replay`: what whoknows would have saved on conversations that have already happened."""

import json
import random
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whoknows import Member, Team, UsageError
from whoknows.adapting import FINISH, NoEncoder
from whoknows_cli.commands.encoder import EncoderName, ready_encoder
from whoknows_cli.commands.options import (
    AsJson,
    ColumnNames,
    MembersFile,
    Tolerance,
    reopen,
    split_columns,
    stored_rosters,
)
from whoknows_cli.commands.terminal import Store, harmless, plain_errors

if TYPE_CHECKING:
    from whoknows_cli.logs import Log

_MOST_LINES = 10
_MOST_NAMES = 20


def replay(
    logs: Annotated[
        list[str],
        typer.Argument(
            help="Messages, saved states, checkpoints, sessions, traces, or a table of requests and labels."
        ),
    ],
    members: MembersFile = None,
    learn: Annotated[bool, typer.Option("--learn", help="Keep what is learned, to start warm.")] = False,
    name: Annotated[str | None, typer.Option(help="The team's name, if your code gives it one.")] = None,
    store: Store = None,
    tolerance: Tolerance = None,
    instructions: Annotated[str | None, typer.Option(help="As the team's option.")] = None,
    prompt: Annotated[str, typer.Option(help="The prompt of your router, under which its picks hold.")] = "",
    encoder: EncoderName = None,
    columns: ColumnNames = None,
    supervisor: Annotated[str | None, typer.Option(help="The agent or the node that routes.")] = None,
    finish: Annotated[
        bool | None,
        typer.Option(
            show_default="as the log shows",
            help="The router also ends each request. With --no-finish, turns on which it answers, uses a "
            "tool of its own or calls several members are dropped.",
        ),
    ] = None,
    repeats: Annotated[
        bool | None, typer.Option(show_default="as the log shows", help="A member may speak twice running.")
    ] = None,
    ignore_system: Annotated[
        bool,
        typer.Option(
            "--ignore-system",
            help="Skip system messages. Otherwise one that every conversation has is the router's prompt, "
            "and any other makes its turns unsure.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Estimate the selector calls that whoknows would have saved on a log, and how often it agrees."""
    from rich.console import Console
    from rich.progress import track

    from whoknows_cli.commands.estimate import is_sorted, play, summarise
    from whoknows_cli.logs import Rules, find_turns, read_chats, read_members

    with plain_errors(), ExitStack() as stack:
        # All is read first, so that a broken line cannot leave half of a log learned.
        roster = read_members(members) if members else ()
        chats = read_chats(logs, split_columns(columns), supervisor)
        rules = Rules(supervisor, finish, repeats)
        log = find_turns(chats, roster, rules)
        _check(log)
        name = name or _default_name(log)
        stored = stored_rosters(store, will_write=True).get(name) if learn else None
        if stored and not roster:  # Or the log's bare names would stand in for the team's own members.
            _check(log := find_turns(chats, tuple(stored), rules))
        if shuffled := is_sorted(log.conversations):
            mixed = random.Random(0).sample(log.conversations, len(log.conversations))
            log = replace(log, conversations=mixed)
        if not learn:
            store = str(Path(stack.enter_context(TemporaryDirectory()), "replay.db"))
        ready = ready_encoder(encoder, store, name if stored else None)
        given = {"tolerance": tolerance, "instructions": instructions, "encoder": ready}
        options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        options["ignore_system"] = ignore_system

        def open_team(roster: Sequence[Member]) -> Team:
            if stored:
                return reopen(name, store, members=roster, **options)
            return Team(roster, name=name, store=store, **options)

        total = sum(len(each.turns) for each in log.conversations)
        console = Console(stderr=True)
        playing = play(log, open_team, learn=learn, prompt=prompt)
        turns = list(
            track(
                playing, "Replaying", total, console=console, transient=True, disable=not console.is_terminal
            )
        )
        with open_team(log.conversations[-1].members) as team:
            savings = team.savings()
    forced = ("turns on which only one member could speak" for turn in turns if not turn.had_choice)
    log.remarks.left_out.update(forced)
    report = (
        summarise([turn for turn in turns if turn.had_choice], savings) | _about(log) | {"shuffled": shuffled}
    )
    if as_json:
        typer.echo(json.dumps(report))
        return
    for note in _notes(report):
        typer.echo(harmless(note), err=True)
    for line in _lines(report):
        typer.echo(harmless(line))
    if learn:
        typer.echo(harmless(f"The evidence is kept under the name {name}: see `whoknows directory`."))
        if not prompt:
            typer.echo("A router with a prompt of its own checks these picks again: see --prompt.", err=True)


def _default_name(log: "Log") -> str:
    """The name that an unnamed team of the log's members has."""
    if len({frozenset(member.name for member in each.members) for each in log.conversations}) > 1:
        return "replay"
    with Team(log.conversations[0].members, store=":memory:", encoder=NoEncoder()) as team:
        return team.name


def _check(log: "Log") -> None:
    if all(turn.pick == FINISH for each in log.conversations for turn in each.turns):
        commonest = log.remarks.left_out.most_common(3)
        causes = "".join(f" Left out: {count:,} {what}." for what, count in commonest)
        raise UsageError(
            f"There is no turn to replay: no router picks a member for a request.{causes} "
            "If one does, name its members or its subagents' tools with --members, or it with --supervisor."
        )
    if all(len(each.members) + bool(log.rules.finish) < 2 for each in log.conversations):
        only = [member.name for member in log.conversations[0].members]
        raise UsageError(f"There is nothing to choose: the members are {only}. Pass --members FILE.")


def _about(log: "Log") -> dict[str, Any]:
    return {
        "conversations": len(log.conversations),
        "members": sorted({member.name for each in log.conversations for member in each.members}),
        "router": log.rules.router or None,
        "finish": bool(log.rules.finish),
        "repeats": log.rules.repeats,
        "left_out": dict(log.remarks.left_out.most_common()),
        "respelled": log.remarks.respelled,
        "other_calls": log.remarks.other_calls,
    }


def _notes(report: dict[str, Any]) -> list[str]:
    names = report["members"]
    shown = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        shown += f" and {len(names) - _MOST_NAMES} more"
    notes = [f"Read {report['conversations']:,} conversations among {shown}."]
    if report["router"]:
        notes.append(f"The router is {report['router']}. If it is another, pass --supervisor NAME.")
    if report["other_calls"]:
        notes.append(f"It made {report['other_calls']:,} more calls to read results. Those are never saved.")
    notes += _shortened([f"Took {name!r} for {member}." for name, member in report["respelled"].items()])
    if report["shuffled"]:
        notes.append("The log is sorted by member, as traffic never is, so it was shuffled.")
    if not report["repeats"]:
        notes.append("Nobody may speak twice running. If your members may, pass --repeats.")
    return notes + _shortened([f"Left out: {count:,} {what}." for what, count in report["left_out"].items()])


def _lines(report: dict[str, Any]) -> list[str]:
    turns, saved, agreed = report["turns"], report["saved"], report["agreed"]
    if not turns:
        return ["Turns:                0"]
    late, ends = report["last_fifth"], report["finishes"]
    disagreement, tolerance = report["disagreement"], report["tolerance"]
    alone = f", {1 - (turns - agreed) / saved:.1%} of those decided alone" if saved else ""
    lines = [
        f"Turns:                {turns:,}",
        f"Selector calls saved: {saved:,} ({saved / turns:.1%}; "
        f"{late['saved'] / late['turns']:.1%} in the last fifth)",
        f"Agreed with the log:  {agreed / turns:.1%} of all turns{alone}",
        f"Disagreement:         {disagreement:.1%}, against a tolerance of {tolerance:.1%}",
    ]
    if measured := report["measured"]:
        lines.append(
            f"By its own checks:    {measured['share']:.1%} "
            f"(95% interval {measured['low']:.1%} to {measured['high']:.1%})"
        )
    if ends["turns"]:
        lines.append(
            f"Of the calls saved, {saved - ends['saved']:,} of {turns - ends['turns']:,} chose a member, "
            f"and {ends['saved']:,} of {ends['turns']:,} chose to finish."
        )
    pairs = [
        f"{each['turns']:7,}  the log has {each['logged']}, whoknows chose {each['chosen']}"
        for each in report["disagreements"]
    ]
    return [*lines, "Disagreements:", *_shortened(pairs)] if pairs else lines


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:_MOST_LINES], f"... and {len(lines) - _MOST_LINES:,} more, which --json lists."]
