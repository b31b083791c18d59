"""What the queues on one store share within a process: their commits, their waiting callers and a clock.

Work is claimed in the very transaction that makes it possible, the one that stores the request or frees
the slot. So nothing polls, and a task that arrives just as its target finishes is not missed. What other
processes do, and what time calls for, is found by one thread with the same few queries for all queues.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import cycle
from math import inf
from typing import Protocol, TypeVar, cast
from weakref import WeakSet, WeakValueDictionary

from whoknows.errors import StoreError
from whoknows.queue.attempt import Attempt
from whoknows.queue.backlog import Backlog
from whoknows.queue.changeset import Changeset
from whoknows.queue.committer import Committer, Write
from whoknows.queue.states import UNSCREENED, Delegation, Status
from whoknows.queue.tables import NO_READS, CommittedTables, Head, Lane, Reads
from whoknows.queue.upkeep import Upkeep
from whoknows.queue.waiters import Waiters
from whoknows.store import Database, Transaction, forks

TICK = 1.0  # Also the longest that a lost wake-up can delay work.

T = TypeVar("T")


class Participant(Protocol):
    """One queue, as the coordinator needs it. `Runner` documents the methods."""

    @property
    def scope(self) -> str: ...
    @property
    def lease(self) -> float: ...
    @property
    def is_claiming(self) -> bool: ...
    def attempts(self) -> list[Attempt]: ...
    def claim(self, changeset: Changeset, lane: Lane) -> list[Attempt]: ...
    def enlist(self, attempts: list[Attempt]) -> None: ...
    def announce(self, task: Delegation) -> None: ...
    def launch(self, attempt: Attempt, *, frees_thread: bool) -> None: ...
    def serve(self, heads: Sequence[Head]) -> None: ...
    def extend_leases(self, changeset: Changeset) -> list[Attempt]: ...
    def forget(self, task: Delegation) -> None: ...
    def screens(self, task: Delegation) -> bool: ...
    def would_review(self, task: Delegation) -> bool: ...
    def review(self, task: Delegation, then: Callable[[], None]) -> None: ...


_Write = Write[Participant | None]
"""Upkeep's writes have no author."""


_by_store: "WeakValueDictionary[int, Coordinator]" = WeakValueDictionary()


class Coordinator:
    @classmethod
    def attach(cls, participant: Participant, database: Database) -> "Coordinator":
        """The store's coordinator. It keeps the store open until all have detached."""
        with forks.REGISTRY_LOCK:
            coordinator = _by_store.get(database.identity) or cls(database.share())
            _by_store[database.identity] = coordinator
            coordinator._attached.add(participant)
        return coordinator

    def __init__(self, database: Database) -> None:
        self._database, self._tables = database, CommittedTables(database)
        self._attached: WeakSet[Participant] = WeakSet()
        self.after_fork()
        forks.restart_after_fork(self)

    def after_fork(self) -> None:
        self._committer: Committer[Participant | None] = Committer(self._database, self._transact, _enlist)
        self._backlog, self._waiters = Backlog(), Waiters()
        self._active: dict[str, tuple[Participant, ...]] = {}
        """By scope, those that upkeep serves. It is replaced, never changed, so reading needs no lock."""
        self._upkeep: Upkeep | None = None
        self._shortest_lease = self._longest_lease = inf
        self._under_review: set[tuple[str, int]] = set()
        self._renewed_at = self._lenient_until = 0.0
        self._last_tick: float | None = None
        """On the store's clock."""

    # Who takes part

    def activate(self, participant: Participant) -> None:
        """From now on, renew its leases and tell it what others do."""
        if participant in self._active.get(participant.scope, ()):
            return
        with forks.REGISTRY_LOCK:
            self._set_active(participant.scope, (*self._others(participant), participant))
            self._upkeep = self._upkeep or Upkeep(
                self._database,
                interval=lambda: min(TICK, self._shortest_lease / 6),
                on_tick=self._tick,
                on_wake=self._look,
                on_outage=lambda: self._be_lenient(self._longest_lease),
            )
            self._upkeep.wake()

    def deactivate(self, participant: Participant) -> None:
        """Stop serving it, and fail the waits of its callers."""
        with forks.REGISTRY_LOCK:
            self._set_active(participant.scope, self._others(participant))
            if idle := None if self._active else self._upkeep:
                self._upkeep = self._last_tick = None
        self._waiters.dismiss(participant)
        if idle:
            idle.stop()

    def detach(self, participant: Participant) -> None:
        with forks.REGISTRY_LOCK:
            if participant not in self._attached:
                return
            self._attached.remove(participant)
            if self._attached:
                return
            del _by_store[self._database.identity]
        self._database.close()

    def _others(self, participant: Participant) -> tuple[Participant, ...]:
        return tuple(each for each in self._active.get(participant.scope, ()) if each is not participant)

    def _set_active(self, scope: str, participants: tuple[Participant, ...]) -> None:
        self._active = {key: group for key, group in (self._active | {scope: participants}).items() if group}
        if leases := [each.lease for each in self._all_active()]:
            self._shortest_lease, self._longest_lease = min(leases), max(leases)

    def _all_active(self) -> Iterator[Participant]:
        return (participant for group in self._active.values() for participant in group)

    # Changes, and what follows from them

    def commit(
        self,
        author: Participant | None,
        work: Callable[[Changeset], T],
        *,
        sync: bool = True,
        reads: Reads = NO_READS,
        frees_thread: bool = False,
    ) -> T:
        """Run `work` in a transaction that it may share. It may run more than once, on any thread."""
        write = Write(author, work, sync, reads, frees_thread)
        self._committer.commit(write)
        self._follow_up(write)
        return cast(T, write.result)

    def await_commit(self) -> None:
        """Return once no commit is under way that began before this call."""
        self._committer.await_commit()

    def watch(
        self, task_id: str, owner: Participant, stop_for_approval: bool
    ) -> AbstractContextManager[Future[Delegation]]:
        """A future for the task's end. The caller should then `notice` the task, which may have ended."""
        return self._waiters.watch(task_id, owner, stop_for_approval)

    def notice(self, task: Delegation) -> None:
        """Act on how a task stands, whichever process changed it."""
        if task.state != "queued":
            for participant in self._active.get(task.scope, ()):
                participant.forget(task)
            self._waiters.tell(task)
        elif task.status is Status.AWAITING_APPROVAL and self._needs_a_person(task):
            self._waiters.tell(task)

    def _transact(self, batch: list[_Write], transaction: Transaction) -> None:
        changeset = Changeset(transaction, self._backlog, [write.reads for write in batch])
        opened: defaultdict[tuple[Lane, Participant], list[_Write]] = defaultdict(list)
        for write in batch:
            write.result, write.attempts = write.work(changeset), []
            write.changes, write.lanes = changeset.take_effects()
            if write.author:
                for lane in write.lanes:
                    opened[lane, write.author].append(write)
        for lane, author in sorted(opened, key=lambda key: key[0]):  # All lock targets in the same order.
            attempts = author.claim(changeset, lane)
            _share_out(attempts, changeset.take_effects()[0], opened[lane, author])
        changeset.finish_writing()
        for write in batch:  # Before the commit, or a waiting caller might ask a person first.
            for task in write.changes:
                is_held = task.status is Status.AWAITING_APPROVAL
                if (
                    is_held
                    and (participant := self._responsible(write, task))
                    and participant.would_review(task)
                ):
                    self._under_review.add((task.task_id, task.revision))

    def _follow_up(self, write: _Write) -> None:
        try:
            for task in write.changes:
                if participant := self._responsible(write, task):
                    participant.announce(task)
        finally:  # Even after an interrupt: an attempt that never ran would hold its slot for ever.
            if write.author:
                for attempt in write.attempts:
                    write.author.launch(attempt, frees_thread=write.frees_thread)
        for task in write.changes:
            is_reviewed = (
                task.status is Status.AWAITING_APPROVAL
                and (task.task_id, task.revision) in self._under_review
            )
            if is_reviewed and (participant := self._responsible(write, task)):
                participant.review(task, partial(self._end_review, task))
            else:
                self.notice(task)
        if (upkeep := self._upkeep) and self._concerns_others(write):
            upkeep.wake()

    def _responsible(self, write: _Write, task: Delegation) -> Participant | None:
        """Whose plugins hear of a change. For one that upkeep made, the task's own queue comes first."""
        return write.author or next(iter(self._active.get(task.scope) or self._all_active()), None)

    def _concerns_others(self, write: _Write) -> bool:
        """Whether a queue in this process may now have work that the write's author did not take."""
        return any(task.lane == UNSCREENED and task.state == "queued" for task in write.changes) or any(
            participant is not write.author and participant.is_claiming
            for scope, _, _ in write.lanes
            for participant in self._active.get(scope, ())
        )

    def _end_review(self, held: Delegation) -> None:
        self._under_review.discard((held.task_id, held.revision))
        self.notice(held)

    def _needs_a_person(self, held: Delegation) -> bool:
        """Nobody should be asked for an answer that a plugin is about to give, or has just given."""
        if held.task_id not in self._waiters or (held.task_id, held.revision) in self._under_review:
            return False
        if any(each.is_claiming and each.screens(held) for each in self._active.get(held.scope, ())):
            return False
        with suppress(StoreError):
            return (task := self._tables.get(held.task_id)) is not None and task.revision == held.revision
        return False

    # Upkeep

    def recover(self, author: Participant) -> None:
        """Settle now what dead processes left, and what is too old."""
        self._renew()  # After a pause, such as a laptop's sleep, this process is not among the dead.
        self.commit(author, lambda changeset: changeset.rescue(grace=author.lease / 2))
        self._prune(author)

    def _look(self) -> None:
        """Catch up with what others have done."""
        participants = list(self._all_active())
        running = [attempt.job.task_id for each in participants for attempt in each.attempts()]
        for task in self._tables.halted([*self._waiters.task_ids(), *running]):
            self.notice(task)
        # Read before writing, so that idle workers do not queue up for the write lock.
        if scopes := [each.scope for each in participants if each.is_claiming]:
            by_scope = defaultdict(list)
            for head in self._tables.heads(min(scopes), max(scopes)):
                by_scope[head.scope].append(head)
            for scope, heads in by_scope.items():
                for participant in self._active.get(scope, ()):
                    participant.serve(heads)

    def _tick(self) -> None:
        for write in self._committer.landed_after_all():
            for attempt in write.attempts:
                attempt.mark_in_doubt()
            self._follow_up(write)
        self._renew()
        self.commit(None, self._rescue)
        self._renew()  # Again, if the clock has just been seen to jump.
        for participant in self._all_active():
            for attempt in participant.attempts():
                attempt.enforce_timeout()
        self._prune(None)

    def _renew(self) -> None:
        """Extend all of this process's leases in one commit, if a third of the shortest has gone."""
        now = time.time()
        if 0 <= now - self._renewed_at < self._shortest_lease / 3:
            return

        def extend(changeset: Changeset) -> list[Attempt]:
            participants = sorted(self._all_active(), key=lambda participant: participant.scope)
            return [lost for each in participants for lost in each.extend_leases(changeset)]

        for attempt in self.commit(None, extend):
            attempt.lose_lease()
        self._renewed_at = now

    def _rescue(self, changeset: Changeset) -> None:
        gap = 0 if self._last_tick is None else changeset.now - self._last_tick
        self._last_tick = changeset.now
        if not 0 <= gap < self._shortest_lease / 3:
            self._be_lenient(min(3 * gap, self._longest_lease) if gap > 0 else self._longest_lease)
        if time.monotonic() >= self._lenient_until:
            changeset.rescue(grace=self._shortest_lease / 2)

    def _be_lenient(self, lease: float) -> None:
        """After an outage, a pause or a jump of the clock, the living first get time to renew."""
        self._renewed_at, self._lenient_until = 0.0, max(self._lenient_until, time.monotonic() + lease / 2)

    def _prune(self, author: Participant | None) -> None:
        while self.commit(author, Changeset.prune):
            self._renew()


def _enlist(write: _Write) -> None:
    if write.author:
        write.author.enlist(write.attempts)


def _share_out(attempts: list[Attempt], changes: list[Delegation], writes: list[_Write]) -> None:
    """Share a claim out among the writes that led to it, preferring those whose threads can run the work."""
    takers, taken_by = [write for write in writes if write.frees_thread] or writes[-1:], {}
    for attempt, write in zip(attempts, cycle(takers)):
        write.attempts.append(attempt)
        taken_by[attempt.job.task_id] = write
    for task in changes:
        taken_by.get(task.task_id, writes[-1]).changes.append(task)
