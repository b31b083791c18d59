"""Joins a team and a queue. The delegation tool of every host is a thin layer over this.

The team says who should do the work, the queue gets it done, and the outcome goes back to the team
as evidence. The caller gets text that a model can act on: the result, or what to do next.
"""

import asyncio
import json
import logging
import os
import threading
import warnings
import weakref
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import isawaitable
from typing import Any, Self, TypedDict, Unpack

from pydantic import BaseModel, Field, field_validator

from whoknows import Member, StoreError, Team, UsageError
from whoknows.names import resolve
from whoknows.queue import Delegation, Job, Limits, NotSubmitted, Queue, Reason, Receipt, SourceTurn, Target
from whoknows.selector import Selector

__all__ = ["TOOL_NAME", "Answer", "Arguments", "Delegator", "Options"]

TOOL_NAME = "delegate_work_to_coworker"

Run = Callable[[Job], str | Awaitable[str]]

# What models write when they mean to leave the choice open.
_NOBODY = frozenset({"", "auto", "any", "null", "none"})

# Failures that say something about the member. The others are about the queue or the caller.
_MEMBERS_FAULT = frozenset({Reason.DISPATCH_FAILED, Reason.TIMED_OUT, Reason.RETRY_LIMIT_EXCEEDED})
_TRY_ANOTHER = frozenset(
    {Reason.DISPATCH_FAILED, Reason.RETRY_LIMIT_EXCEEDED, Reason.TARGET_MISSING, Reason.TOO_MANY}
)

_MOVE_ON = "Do not repeat this call. Ask another coworker ({others}), do it yourself, or report the failure."
_STOP = "Do not try to have it done another way. Report that it was not done."
_MAY_HAVE_RUN = "It may have been done in part. Do not repeat it; report that its outcome is unknown."
_ADVICE: dict[Reason | None, str] = {
    Reason.NO_TARGET: "Nothing was done: it is not clear who should do this. "
    "Call again with `coworker` set to exactly one of: {others}.",
    Reason.SELF: "You cannot delegate to yourself. Do the work, or name one of: {others}.",
    Reason.TOO_DEEP: "This work was delegated to you and cannot be passed on. Do it, or say that you cannot.",
    Reason.TOO_LARGE: "The request is too long. Call again with a shorter task and context.",
    Reason.RESULT_TOO_LARGE: "{target} did the work, but its answer was too long to keep. Do not repeat it.",
    Reason.TOO_MANY: "{target} has too much work waiting. " + _MOVE_ON,
    Reason.APPROVAL_DENIED: "This work was not allowed. " + _STOP,
    Reason.APPROVAL_UNAVAILABLE: "This work needs an approval, and none was given. " + _STOP,
    Reason.CANCELLED: "This work was cancelled. " + _STOP,
    Reason.TIMED_OUT: "{target} took too long. " + _MAY_HAVE_RUN,
    Reason.DISPATCH_OUTCOME_UNKNOWN_AFTER_RESTART: "{target} was interrupted. " + _MAY_HAVE_RUN,
}


class Arguments(BaseModel):
    """Give a task to a coworker."""

    task: str = Field(description="What to do.")
    context: str | None = Field(None, description="All that the coworker must know. It sees nothing else.")
    coworker: str | None = Field(None, description="Who should do it. Leave it out to have one chosen.")

    @field_validator("*", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        # Models copy the schema's shape into a value, and send lists and objects for text.
        if isinstance(value, dict) and "description" in value and value.keys() <= {"description", "type"}:
            value = value["description"]
        return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


class Options(TypedDict, total=False):
    """The keyword arguments of every host's delegation tool."""

    team: Team | None
    name: str | None
    """Names the team's evidence and the queue. Only a named queue is shared, and outlives a restart."""
    store: str | os.PathLike[str] | None
    descriptions: Mapping[str, str] | None
    selector: Selector | None
    """Chooses when no coworker is named and the directory is unsure. Without one, the caller must."""
    shadow: bool
    """Never choose from the directory, but learn from the model's choices."""
    plugins: Collection[object]
    terms: Mapping[str, Mapping[str, Any]]
    """For any member, keyword arguments of its `Target`, such as `{"auditor": {"cost": "metered"}}`."""
    limits: Limits | None


@dataclass(frozen=True, slots=True)
class Answer:
    """How a request ended."""

    text: str
    """The result, or else why there is none and what to do next."""
    receipt: Receipt
    member: str | None
    """Who was given the work, if anyone."""
    declined: bool = False
    """Whether the member replied that the work is not for it."""

    @property
    def ok(self) -> bool:
        return self.receipt.state == "completed" and not self.declined

    @property
    def may_reroute(self) -> bool:
        """Whether another member may be tried: nobody said no, and the work is not left in doubt."""
        return self.declined or self.receipt.reason in _TRY_ANOTHER


class Delegator:
    _run: Run
    """The only strong reference to a host's way of running jobs."""

    def __init__(self, team: Team, queue: Queue, coworkers: Iterable[str] | None = None) -> None:
        """`coworkers` are the members that are targets of the queue. By default, all."""
        self.team, self.queue = team, queue
        self._coworkers = [member.name for member in team.members] if coworkers is None else list(coworkers)

    @classmethod
    def for_host(
        cls,
        members: Iterable[Member],
        run: Run,
        *,
        per_thread: bool = False,
        **options: Unpack[Options],
    ) -> Self:
        """A team and a queue for a host's agents, where `run` has `job.target` do a job.

        The queue is closed when the delegator is dropped, even if the host's agents refer back to it.
        """
        if unknown := options.keys() - Options.__annotations__.keys():
            raise UsageError(
                f"There is no option {min(unknown)!r}. Use {', '.join(Options.__annotations__)}."
            )
        roster, terms = list(members), options.get("terms", {})
        name, store, plugins = options.get("name"), options.get("store"), options.get("plugins", ())
        if strangers := terms.keys() - {member.name for member in roster}:
            raise UsageError(f"`terms` names {min(strangers)!r}, who is not one of the coworkers.")
        # Whoever shares a named target shares its capacity too.
        usual: dict[str, Any] = {"per_thread": per_thread and not name}
        # The queue's threads would keep `run` alive, and through its agents the delegator itself.
        owned = partial(run)
        lent = partial(_run_if_alive, weakref.ref(owned))
        targets = [Target(member.name, lent, **{**usual, **terms.get(member.name, {})}) for member in roster]
        # With a ready team, the name, store and plugins given here are the queue's alone.
        if ready := options.get("team"):
            store, plugins = store or ready.store, (*ready.plugins, *plugins)
        shared: dict[str, Any] = {} if ready else {"name": name, "store": store, "plugins": plugins}
        team = Team.for_host(
            roster,
            team=ready,
            descriptions=options.get("descriptions"),
            selector=options.get("selector"),
            shadow=options.get("shadow"),
            **shared,
        )
        queue = Queue(targets, name=name, store=store, limits=options.get("limits"), plugins=plugins)
        delegator = cls(team, queue, (member.name for member in roster))
        delegator._run = owned
        # The collector can run while any lock is held, so the closing is left to another thread.
        weakref.finalize(delegator, threading.Thread(target=queue.close, daemon=True).start).atexit = False
        return delegator

    def describe(self, shown_as: Mapping[str, str] | None = None) -> str:
        """A tool description that lists the members, or only those in `shown_as`, under those names."""
        shown = shown_as or {name: name for name in self._coworkers}
        roster = (f"- {shown[m.name]}: {m.description}" for m in self.team.members if m.name in shown)
        return "\n".join(["Give a task to a coworker, and get its answer. The coworkers are:", *roster])

    def submit(
        self,
        task: str,
        *,
        turn: SourceTurn,
        coworker: str | None = None,
        among: Collection[str] | None = None,
        aliases: Mapping[str, str] | None = None,
        teach: bool = True,
        selector: Selector | None = None,
        **details: Any,
    ) -> Receipt:
        """Queue work without waiting. `details` are those of `Queue.delegate`.

        `coworker` is a name however a model wrote it, and with `teach` its choice is evidence. Without
        one, a sure directory or the team's selector chooses from `among`; if neither can, nothing runs.
        `aliases` maps other names that the model may know to the members' own.
        """
        others, request = self._others(turn, among), _request(task, turn.run_id)
        self.queue.start()
        known = {name: name for name in (turn.source, *others)} | dict(aliases or {})
        named = known.get(resolve(coworker or "", known) or "")
        if not named and _leaves_choice_open(coworker):
            choose = partial(self.choose, task, turn, among, selector=selector)
            return self.queue.delegate(choose, task, turn=turn, **details)
        if named and named in others and self.team.can_veto:
            named = self.team.route(request, conversation=turn.thread, candidates=[named]).member
        receipt = self.queue.delegate(named or "", task, turn=turn, **details)
        if named and teach and receipt.state == "queued" and not receipt.duplicate:
            self.teach(task, named, turn)
        return receipt

    def choose(
        self,
        task: str,
        turn: SourceTurn,
        among: Collection[str] | None = None,
        *,
        selector: Selector | None = None,
        can_finish: bool = False,
    ) -> str | None:
        """The pick of a sure directory or of the selector, and never a guess. FINISH picks nobody."""
        if self.team.shadow and not (selector or self.team.selector):
            return None
        decision = self.team.route(
            _request(task, turn.run_id),
            conversation=turn.thread,
            candidates=self._others(turn, among),
            can_finish=can_finish,
            selector=selector,
        )
        return None if decision.reason == "bid" else decision.member

    def suggest(self, task: str, turn: SourceTurn, among: Collection[str] | None = None) -> str | None:
        """The member that the directory is sure of, if any. Submit to it with `teach=False`."""
        request, others = _request(task, turn.run_id), self._others(turn, among)
        decision = self.team.suggest(request, conversation=turn.thread, candidates=others)
        return decision.member if decision and decision.reason in ("directory", "rule") else None

    def teach(self, task: str, member: str, turn: SourceTurn) -> None:
        """Record a colleague's choice. The work matters more than the lesson, so this cannot fail it."""
        try:
            self.team.teach(_request(task, turn.run_id), member, conversation=turn.thread)
        except StoreError as error:
            logging.getLogger("whoknows").warning("The choice of %s was not learned. %s", member, error)

    def conclude(self, receipt: Receipt, turn: SourceTurn, among: Collection[str] | None = None) -> Answer:
        """Put a finished or refused request into words, and learn from how it went."""
        others = self._others(turn, among)
        task = self.queue.get(receipt.task_id) if receipt.duplicate or receipt.state == "queued" else None
        if task is None:
            return Answer(_advice(receipt.reason, None, others), receipt, None)
        if task.state == "queued":
            raise UsageError(f"Task {task.task_id[:12]} has not finished. Wait for it first.")
        self._learn(task)
        receipt = task.receipt(duplicate=receipt.duplicate)
        if task.result is None:
            return Answer(_advice(task.reason, task.target, others), receipt, task.target)
        return Answer(task.result, receipt, task.target, declined=self.team.refusal(task.result))

    def ask(
        self,
        task: str,
        *,
        turn: SourceTurn,
        among: Collection[str] | None = None,
        approve: Callable[[Delegation], bool] | None = None,
        **details: Any,
    ) -> Answer:
        """`submit`, wait and `conclude`. If the caller is interrupted, the work is cancelled.

        `approve` is asked about each step that is held for approval. If it raises, the step stays held.
        If the team chose a member who refuses or fails, a plugin's decisive bid can have another tried.
        """
        attempts = [self._ask_once(task, turn, among, approve, details)]
        while member := self._next_to_try(task, turn, among, details, attempts):
            again = details | {"coworker": member, "teach": False}
            attempts.append(self._ask_once(task, turn, among, approve, again))
        return attempts[-1]

    async def aask(
        self,
        task: str,
        *,
        turn: SourceTurn,
        among: Collection[str] | None = None,
        approve: Callable[[Delegation], bool] | None = None,
        **details: Any,
    ) -> Answer:
        """`ask`, without blocking. Async targets and selectors run in the caller's event loop."""
        attempts = [await self._aask_once(task, turn, among, approve, details)]
        while member := await asyncio.to_thread(self._next_to_try, task, turn, among, details, attempts):
            again = details | {"coworker": member, "teach": False}
            attempts.append(await self._aask_once(task, turn, among, approve, again))
        return attempts[-1]

    def dispute(self, task: str, member: str, turn: SourceTurn) -> None:
        """Record that the answer which `member` gave was objected to."""
        reply = {"id": f"disputed {turn.run_id}", "role": "assistant", "name": member, "is_error": True}
        self.team.observe([*_request(task, turn.run_id), reply], conversation=turn.thread)

    def close(self) -> None:
        """Close the queue. The team may be in use elsewhere, and is left open."""
        self.queue.close()

    def _ask_once(
        self,
        task: str,
        turn: SourceTurn,
        among: Collection[str] | None,
        approve: Callable[[Delegation], bool] | None,
        details: dict[str, Any],
    ) -> Answer:
        receipt = self.submit(task, turn=turn, among=among, **details)
        if receipt.state == "queued":
            try:
                while (held := self.queue.wait(receipt.task_id, stop_for_approval=True)).state == "queued":
                    if approve:
                        self._settle(held, approve(held))
                    else:
                        _announce(held)
                        self.queue.wait(receipt.task_id)
            except KeyboardInterrupt:
                self._withdraw(receipt)
                raise
        return self.conclude(receipt, turn, among)

    async def _aask_once(
        self,
        task: str,
        turn: SourceTurn,
        among: Collection[str] | None,
        approve: Callable[[Delegation], bool] | None,
        details: dict[str, Any],
    ) -> Answer:
        if self.team.selector:
            details.setdefault("selector", _in_this_loop(self.team.selector))
        submitting = asyncio.ensure_future(
            self.queue.offload(self.submit, task, turn=turn, among=among, **details)
        )
        try:
            # Shielded, because only the receipt says what there is to cancel.
            receipt = await asyncio.shield(submitting)
            while receipt.state == "queued":
                held = await self.queue.await_task(receipt.task_id, stop_for_approval=True)
                if held.state != "queued":
                    break
                if approve:
                    await asyncio.to_thread(self._settle, held, approve(held))
                else:
                    _announce(held)
                    await self.queue.await_task(receipt.task_id)
        except asyncio.CancelledError:
            await asyncio.to_thread(self._withdraw, await submitting)
            raise
        return await asyncio.to_thread(self.conclude, receipt, turn, among)

    def _next_to_try(
        self,
        task: str,
        turn: SourceTurn,
        among: Collection[str] | None,
        details: Mapping[str, Any],
        attempts: Sequence[Answer],
    ) -> str | None:
        """Never after a denial or an unknown outcome, nor for a chain, whose early steps would run again."""
        is_open = _leaves_choice_open(details.get("coworker")) and not details.get("then")
        if not (is_open and attempts[-1].member and attempts[-1].may_reroute):
            return None
        failures = [{"role": "assistant", "name": each.member, "is_error": True} for each in attempts]
        untried = {*self._others(turn, among)} - {each.member for each in attempts}
        chat = [*_request(task, turn.run_id), *failures]
        ruling = self.team.ruling(chat, conversation=turn.thread, candidates=untried)
        return ruling.member if ruling else None

    def _others(self, turn: SourceTurn, among: Collection[str] | None) -> list[str]:
        return [name for name in self._coworkers if name != turn.source and (among is None or name in among)]

    def _settle(self, held: Delegation, is_approved: bool) -> None:
        with suppress(UsageError):  # Somebody else decided first.
            if is_approved is True:
                self.queue.approve(held.task_id, step=held.step)
            else:
                self.queue.deny(held.task_id)

    def _withdraw(self, receipt: Receipt) -> None:
        if receipt.state == "queued" and not receipt.duplicate:  # A duplicate's work is another call's.
            self.queue.cancel(receipt.task_id)

    def _learn(self, task: Delegation) -> None:
        if task.result is not None or task.reason in _MEMBERS_FAULT:
            reply = {
                "id": task.task_id,  # So that the same outcome, seen again, counts once.
                "role": "assistant",
                "name": task.target,
                "content": task.result or "",
                "is_error": task.result is None,
            }
            self.team.observe(
                [*_request(task.request.steps[task.step].task, task.run_id), reply], conversation=task.thread
            )


def _run_if_alive(reference: Callable[[], Run | None], job: Job) -> str | Awaitable[str]:
    if run := reference():
        return run(job)
    raise NotSubmitted("The delegator was dropped, and its queue is closing.")


def _leaves_choice_open(coworker: str | None) -> bool:
    return (coworker or "").strip().casefold() in _NOBODY


def _request(task: str, run_id: str) -> list[dict[str, Any]]:
    return [{"id": run_id, "role": "user", "content": task}]


def _in_this_loop(selector: Selector) -> Selector:
    """`selector`, to be called from another thread. An async model client is tied to its event loop."""
    loop = asyncio.get_running_loop()

    async def settle(reply: Awaitable[str]) -> str:
        return await reply

    def select(prompt: str) -> str:
        reply = selector(prompt)
        return asyncio.run_coroutine_threadsafe(settle(reply), loop).result() if isawaitable(reply) else reply

    return select


def _advice(reason: Reason | None, target: str | None, others: list[str]) -> str:
    advice = _ADVICE.get(reason, "{target} could not do this. " + _MOVE_ON)
    names = ", ".join(name for name in others if name != target)
    return advice.format(target=target or "The coworker", others=names or "nobody")


def _announce(held: Delegation) -> None:
    # Not a log record: those are silent by default, and the program would seem to hang.
    command = f"whoknows queue approve {held.task_id[:12]}"
    warnings.warn(f"Work for {held.target} waits for approval. Run: {command}", stacklevel=1)
