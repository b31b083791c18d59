"""Puts requests to a stored team, and compares its choices with the expected ones. Nothing is learned."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

from whoknows import Conditions, Member, Question, Team, UsageError
from whoknows.adapting import FINISH, Call, Driver
from whoknows_cli.commands.options import reopen, stored_rosters
from whoknows_cli.logs import Conversation, find_turns, labelled, read_chats

Cases = str | os.PathLike[str] | Mapping[str, str]
"""A file in any format that `whoknows replay` reads, or the expected member by request."""
Verdict = Literal["right", "wrong", "unsure"]


@dataclass(frozen=True, slots=True)
class Result:
    """What the team does with one request."""

    request: str
    expected: str
    chosen: str | None
    """None if the team would ask its selector."""

    @property
    def verdict(self) -> Verdict:
        return "unsure" if self.chosen is None else "right" if self.chosen == self.expected else "wrong"

    def __str__(self) -> str:
        chosen = self.chosen or "no choice"
        return f"{self.verdict:6}  expected {self.expected}, got {chosen}: {self.request!r:.100}"


@dataclass(frozen=True, slots=True)
class Report:
    """The results of a check, in the order of its requests."""

    team: str
    results: tuple[Result, ...]
    as_last_run: bool = False
    """Whether the prompt or the model was taken from the store."""

    def count(self, verdict: Verdict) -> int:
        """How many requests were right, wrong or unsure."""
        return sum(result.verdict == verdict for result in self.results)

    def failures(self, max_wrong: float, max_unsure: float | None) -> list[str]:
        """The limits that were passed, as shares of all requests. With no `max_unsure`, one must be sure."""
        limits: dict[Verdict, float] = {"wrong": max_wrong, "unsure": 1 if max_unsure is None else max_unsure}
        total = len(self.results)
        if max_unsure is None and self.count("unsure") == total:
            return ["The team is sure of no request, so nothing was checked."]
        return [
            f"{self.count(verdict) / total:.1%} are {verdict}, and the limit is {limit:.1%}."
            for verdict, limit in limits.items()
            if self.count(verdict) / total > limit
        ]

    def __str__(self) -> str:
        right, wrong, unsure = self.count("right"), self.count("wrong"), self.count("unsure")
        counts = f"{right:,} right, {wrong:,} wrong and {unsure:,} unsure, of {len(self.results):,}"
        under = ", under the prompt and model that it last ran with" if self.as_last_run else ""
        return f"{self.team}: {counts}{under}"


def run_check(
    cases: Cases,
    *,
    store: str | os.PathLike[str] | None,
    name: str | None = None,
    members: Mapping[str, str] | Iterable[Member] | None = None,
    columns: tuple[str, str] | None = None,
    prompt: str | None = None,
    **options: Any,
) -> Report:
    """Open a stored team frozen, and put each case to it.

    Args:
        cases: The requests, each with its expected member.
        store: Where the team is.
        name: The team's name. It can be left out if the store has one team, or one with these `members`.
        members: Used in place of the stored ones, to see what a change to them would do.
        columns: Which columns of a table hold the request and the member, if their names do not say.
        prompt: The router's prompt. By default, the prompt and model that the team last ran under.
        options: Further arguments of `Team`, such as `tolerance`, `encoder` and `plugins`.

    Raises:
        UsageError: There is no such team, or a case cannot be read or names no member of it.
        StoreError: The store cannot be read.
    """
    given = Member.roster(members) if members else ()
    name, stored = find_team(store, name, given)
    if isinstance(cases, Mapping):
        chats = [labelled(request, member) for request, member in cases.items()]
    else:
        chats = read_chats([os.fspath(cases)], columns)
    log = find_turns(chats, roster := given or stored)
    # A check that skipped cases in silence would pass for the wrong reason.
    if lost := [f"{count:,} {what}" for what, count in log.remarks.left_out.items()]:
        names = [member.name for member in roster]
        raise UsageError(f"Some cases cannot be checked: {'; '.join(lost[:5])}. The members are {names}.")
    if not log.conversations:
        raise UsageError("There is no request with an expected member to check.")
    under = _last_conditions(store, name) if prompt is None else Conditions(prompt=prompt)
    options.setdefault("preview", True)
    with reopen(name, store, members=roster, frozen=True, **options) as team:
        results = tuple(result for each in log.conversations for result in _results(team, each, under))
    return Report(name, results, as_last_run=under.is_digested and bool(under.prompt or under.model))


def find_team(
    store: str | os.PathLike[str] | None, name: str | None, members: Sequence[Member]
) -> tuple[str, tuple[Member, ...]]:
    """The name and roster of the team that is meant. Raises `UsageError` unless there is just one."""
    rosters, wanted = stored_rosters(store), {member.name for member in members}
    if not rosters:
        raise UsageError("There is no stored team to check. Name the store in which your team has learned.")
    alike = [team for team, roster in rosters.items() if {member.name for member in roster} == wanted]
    match [name] if name else alike or list(rosters):
        case [team] if team in rosters:
            return team, tuple(rosters[team])
    raise UsageError(f"Name one of the store's teams: {list(rosters)[:20]}.")


def _last_conditions(store: str | os.PathLike[str] | None, name: str) -> Conditions:
    from whoknows.inspection import Inspection  # It loads numpy, which importing the pytest helpers need not.

    with closing(Inspection(store, read_only=True)) as inspection:
        return inspection.last_conditions(name)


def _results(team: Team, conversation: Conversation, under: Conditions) -> Iterable[Result]:
    for turn in conversation.turns:
        messages = conversation.messages[: turn.seen]
        call = Call(
            messages=messages,
            conversation=conversation.id,
            can_finish=turn.can_finish,
            prompt=under.prompt,
            model=under.model,
            is_digested=under.is_digested,
        )
        outcome = Driver(team).open(call).begun
        # A sure turn may be picked for an audit, and is no less sure for that.
        decision = outcome.alone if isinstance(outcome, Question) else outcome
        chosen = (decision.member or FINISH) if decision and decision.sure else None
        yield Result(str(messages[-1]["content"]), turn.pick, chosen)
