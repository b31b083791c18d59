"""Has the team choose who does a task, and learn from how it went."""

import asyncio
import logging
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack

from cachetools import LRUCache

from whoknows import Conditions, Decision, Member, StoreError, Team, UsageError, read_prose
from whoknows.adapting import Call, Driver, can_veto, defers, id_to_rate, lock_held_across_forks
from whoknows.delegation import chats
from whoknows.delegation.hosting import Options, Run, assemble
from whoknows.delegation.tool import Answer, Arguments, advise, leaves_choice_open
from whoknows.delegation.waiting import Approve, asee_through, in_this_loop, see_through
from whoknows.fold.names import resolve
from whoknows.queue import Queue, Receipt, SourceTurn
from whoknows.routing.selector import Selector

_REMEMBERED = 4096
"""How many tasks' decisions are kept for their answers."""


class Delegator:
    """Gives tasks to a team's members through a queue, and learns from how each went.

    Args:
        team: Chooses who does a task that names nobody.
        queue: Runs the work.
        coworkers: The members that are targets of the queue. By default, all.
        when: Takes a request's `Arguments`. Where it returns false, the team never chooses by itself.
        task: Takes a request's `Arguments`, and returns all that the coworker gets, in place of their
            task and context, or None to keep those. That text is what is approved, stored and run.
            It must be the same each time, or a retry counts as new work.

    Raises:
        UsageError: `when` or `task` is not a plain function.
    """

    _run: Run
    """The only strong reference to a host's way of running jobs."""

    def __init__(
        self,
        team: Team,
        queue: Queue,
        coworkers: Iterable[str] | None = None,
        *,
        when: Callable[[Arguments], object] | None = None,
        task: Callable[[Arguments], str | None] | None = None,
    ) -> None:
        self.team, self.queue = team, queue
        self._driver, self._write_task = Driver(team, when=when, task=task), task
        self._decision_ids: LRUCache[str, str] = LRUCache(_REMEMBERED)
        self._lock = lock_held_across_forks()
        self._coworkers = [member.name for member in team.members] if coworkers is None else list(coworkers)
        if can_veto(team):
            queue.heed(team.plugins)

    @classmethod
    def for_host(
        cls,
        members: Iterable[Member],
        run: Run,
        *,
        per_thread: bool = False,
        **options: Unpack[Options],
    ) -> Self:
        """A delegator with a team and a queue of its own, for a host's agents.

        The queue is closed when the delegator is dropped, even if the host's agents refer back to it.

        Args:
            members: The coworkers.
            run: Has `job.target` do a job, and returns its answer. It may be sync or async.
            per_thread: Whether a coworker may work for several threads of an unnamed queue at once.
            options: Those of the team and the queue.

        Raises:
            UsageError: An option is unknown, or cannot work.
        """
        roster, owned = list(members), partial(run)
        team, queue = assemble(roster, owned, per_thread, options)
        delegator = cls(
            team,
            queue,
            (member.name for member in roster),
            when=options.get("when"),
            task=options.get("task"),
        )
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
        brief: bool = False,
        selector: Selector | None = None,
        conditions: Conditions | None = None,
        **details: Any,
    ) -> Receipt:
        """Queue work without waiting for it.

        Args:
            task: What is to be done.
            turn: The caller's. The same request in the same turn runs once.
            coworker: A name, however a model wrote it. Without one, `choose` decides.
            among: The members that may be given the work. By default, all coworkers.
            aliases: Maps other names that the model may know to the members' own.
            teach: Whether the choice of `coworker` is evidence.
            brief: Whether the plugins' briefing for the coworker is stored at the end of the context.
            selector: Used in place of the team's own.
            conditions: Those of the caller's model. Only picks made under the same make a choice sure.
            details: Those of `Queue.delegate`, such as `context`.

        Returns:
            The receipt. If nobody was named or chosen, it has failed with `no_target` and nothing runs.

        Raises:
            Exception: As `choose` does. Nothing is queued.
        """
        arguments = Arguments.model_construct(task=task, context=details.get("context"), coworker=coworker)
        if self._write_task and (written := self._write_task(arguments)):
            task, details = written, details | {"context": None}
        if brief:
            details["notes"] = partial(chats.briefing, self.team, task, turn)
        self.queue.start()
        others = self._others(turn, among)
        known = {name: name for name in (turn.source, *others)} | dict(aliases or {})
        named = known.get(resolve(coworker or "", known) or "")
        if not named and leaves_choice_open(coworker):
            call = self._call(task, turn, among, selector, arguments, conditions or Conditions())
            return self._submit_open(call, task, turn, details)
        if named and named in others and can_veto(self.team):
            request = chats.request(task, turn.run_id)
            named = self.team.route(request, conversation=turn.thread, candidates=[named]).member
        receipt = self.queue.delegate(named or "", task, turn=turn, **details)
        if named and teach and receipt.state == "queued" and not receipt.duplicate:
            self.teach(task, named, turn, conditions)
        return receipt

    def choose(
        self,
        task: str,
        turn: SourceTurn,
        among: Collection[str] | None = None,
        *,
        selector: Selector | None = None,
        can_finish: bool = False,
        details: str = "",
    ) -> str | None:
        """Who should do the whole of `task`, by a sure directory, the selector or the team's `fallback`.

        Args:
            task: What is to be done.
            turn: The caller's. Its source is never chosen.
            among: The members to choose from. By default, all coworkers.
            selector: Used in place of the team's own.
            can_finish: Whether the selector may reply FINISH, which chooses nobody.
            details: Added to the selector's prompt.

        Returns:
            The member, or None if the directory is unsure and no selector names one.

        Raises:
            Exception: What the selector raised, unless the directory was sure or the team has a `fallback`.
        """
        call = self._call(task, turn, among, selector, Arguments.model_construct(task=task), Conditions())
        decision = self._decide(replace(call, can_finish=can_finish), details)
        return decision.member if decision else None

    def teach(self, task: str, member: str, turn: SourceTurn, conditions: Conditions | None = None) -> None:
        """Record that a colleague chose `member` for `task` on `turn`, under `conditions`.

        The work matters more than the lesson, so a failure of the store is only logged. A frozen team
        learns nothing.
        """
        if self.team.frozen:
            return
        try:
            request = chats.request(task, turn.run_id)
            self.team.teach(request, member, conversation=turn.thread, conditions=conditions)
        except StoreError as error:
            logging.getLogger("whoknows").warning("The choice of %s was not learned. %s", member, error)

    def conclude(self, receipt: Receipt, turn: SourceTurn, among: Collection[str] | None = None) -> Answer:
        """Put the request that `submit` gave `receipt` for into words, and learn from how it went.

        Raises:
            UsageError: The task has not finished.
        """
        others = self._others(turn, among)
        task = self.queue.get(receipt.task_id) if receipt.duplicate or receipt.state == "queued" else None
        if task is None:
            return Answer(advise(receipt.reason, None, others), receipt, None)
        if task.state == "queued":
            raise UsageError(f"Task {task.task_id[:12]} has not finished. Wait for it first.")
        if chat := chats.outcome(task):
            self.team.observe(chat, conversation=task.thread)
        receipt = task.receipt(duplicate=receipt.duplicate)
        with self._lock:
            decision_id = self._decision_ids.get(task.task_id)
        if task.result is None:
            advice = advise(task.reason, task.target, others)
            return Answer(advice, receipt, task.target, decision_id=decision_id)
        return Answer(task.result, receipt, task.target, defers(task.result), decision_id)

    def ask(
        self,
        task: str,
        *,
        turn: SourceTurn,
        among: Collection[str] | None = None,
        approve: Approve | None = None,
        **details: Any,
    ) -> Answer:
        """`submit`, wait and `conclude`. If the caller is interrupted, the work is cancelled.

        If the team chose a member who declines or fails, a plugin's decisive bid can have another tried.

        Args:
            task: What is to be done.
            turn: The caller's.
            among: The members that may be given the work. By default, all coworkers.
            approve: Asked about each step that is held for approval. If it raises, the step stays held.
            details: Those of `submit`, such as `coworker` and `context`.

        Returns:
            The result, or why there is none. Work that fails raises nothing.

        Raises:
            Exception: As `choose` does.
        """
        attempts: list[Answer] = []
        asked: Mapping[str, Any] | None = details
        while asked is not None:
            submit = partial(self.submit, task, turn=turn, among=among, **asked)
            attempts.append(self.conclude(see_through(self.queue, submit, approve), turn, among))
            asked = self._next_try(task, turn, among, details, attempts)
        return attempts[-1]

    async def aask(
        self,
        task: str,
        *,
        turn: SourceTurn,
        among: Collection[str] | None = None,
        approve: Approve | None = None,
        **details: Any,
    ) -> Answer:
        """`ask`, without blocking. Async targets and selectors run in the caller's event loop."""
        if self.team.selector:
            details.setdefault("selector", in_this_loop(self.team.selector))
        attempts: list[Answer] = []
        asked: Mapping[str, Any] | None = details
        while asked is not None:
            submit = partial(self.submit, task, turn=turn, among=among, **asked)
            receipt = await asee_through(self.queue, submit, approve)
            attempts.append(await asyncio.to_thread(self.conclude, receipt, turn, among))
            asked = await asyncio.to_thread(self._next_try, task, turn, among, details, attempts)
        return attempts[-1]

    def dispute(self, task: str, member: str, turn: SourceTurn) -> None:
        """Record that the answer which `member` gave to `task` on `turn` was objected to."""
        reply = chats.failure(member) | {"id": f"disputed {turn.run_id}"}
        self.team.observe([*chats.request(task, turn.run_id), reply], conversation=turn.thread)

    def close(self) -> None:
        """Close the queue. The team may be in use elsewhere, and is left open."""
        self.queue.close()

    def _call(
        self,
        task: str,
        turn: SourceTurn,
        among: Collection[str] | None,
        selector: Selector | None,
        arguments: Arguments,
        conditions: Conditions,
    ) -> Call:
        return Call(
            messages=chats.request(task, turn.run_id),
            conversation=turn.thread,
            candidates=self._others(turn, among),
            whole=True,
            selector=selector or self.team.selector,
            state=arguments,
            prompt=conditions.prompt,
            model=conditions.model,
            done=conditions.done,
            has_number=conditions.has_number,
            must_ask=conditions.must_ask,
        )

    def _submit_open(self, call: Call, task: str, turn: SourceTurn, details: Mapping[str, Any]) -> Receipt:
        """The queue asks for the choice only once it knows that the request is no repeat."""
        decision = None

        def choose() -> str | None:
            nonlocal decision
            decision = self._decide(call)
            return decision.member if decision else None

        receipt = self.queue.delegate(choose, task, turn=turn, **details)
        if decision_id := id_to_rate(decision):
            with self._lock:
                self._decision_ids[receipt.task_id] = decision_id
        return receipt

    def _decide(self, call: Call, details: str = "") -> Decision | None:
        """None if the team is unsure and has no selector. It never guesses, since the caller can be asked."""
        opened = self._driver.open(call)
        if not (question := opened.question):
            return opened.sure.decision if opened.sure else None
        if call.selector:
            return opened.ask(prompt=f"{question.prompt}\n{details}".rstrip()).decision
        if self.team.shadow or not question.alone.sure:
            return None
        # This sure turn was to be audited, but there is no selector to do that.
        return self.team.route(
            call.messages,
            conversation=call.conversation,
            candidates=call.candidates,
            can_finish=call.can_finish,
            whole=True,
            conditions=opened.conditions,
        )

    def _next_try(
        self,
        task: str,
        turn: SourceTurn,
        among: Collection[str] | None,
        details: Mapping[str, Any],
        attempts: Sequence[Answer],
    ) -> Mapping[str, Any] | None:
        """The details for another member, if a plugin names one.

        Never after a denial or an unknown outcome, nor for a chain, whose early steps would run again.
        """
        if not leaves_choice_open(details.get("coworker")) or details.get("then"):
            return None
        last = attempts[-1]
        seems_declined = last.ok and read_prose(last.text).refuses
        if not last.member or not (last.may_reroute or seems_declined):
            return None
        untried = {*self._others(turn, among)} - {each.member for each in attempts}
        # A decline in words is shown as it is, for the plugin to judge.
        replies = (
            chats.reply(each.member, each.text) if each.ok else chats.failure(each.member)
            for each in attempts
        )
        chat = [*chats.request(task, turn.run_id), *replies]
        ruling = self.team.ruling(chat, conversation=turn.thread, candidates=untried, whole=True)
        if not ruling or not ruling.member:
            return None
        # Routed, so that the choice is on record and plugins hear of it.
        chosen = self.team.route(chat, conversation=turn.thread, candidates=[ruling.member]).member
        return {**details, "coworker": chosen, "teach": False} if chosen else None

    def _others(self, turn: SourceTurn, among: Collection[str] | None) -> list[str]:
        allowed = set(self._coworkers if among is None else among) - {turn.source}
        return [name for name in self._coworkers if name in allowed]
