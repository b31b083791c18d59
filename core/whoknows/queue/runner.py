"""The one owner of all that the queues on a store have under way in this process.

Every change is a `_Write`. Its caller joins a group commit, and then sets off what follows from it: events,
attempts, approvers and the end of others' waits. Work is claimed in the very transaction that makes it
possible, the one that stores the request or frees the slot, so nothing polls.

What other processes do, and what time calls for, is found by two chores of the store's upkeep: `_look` and
`_tick`. All leases depend on that thread, so it never runs users' code. A queue's hook or `on_cancel`
runs on the caller's thread if that queue made the change, and otherwise as one of that queue's errands.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple, TypeVar, cast

from whoknows.errors import StoreError
from whoknows.queue import admission, changes
from whoknows.queue.admission import Ruling
from whoknows.queue.request import SourceTurn, TaskRequest, is_name
from whoknows.queue.states import UNDER_WAY, UNSCREENED, Delegation, Event, Receipt, Status, new_task
from whoknows.queue.tables import BATCH, Lane, Lookups, OpenTables, Tables, lane_of
from whoknows.queue.target import Target
from whoknows.queue.threads import Errands, GroupCommit, Threads
from whoknows.queue.worker import Attempt, Offer, Origin, Outcome, Phase, Worker
from whoknows.store import Database, Transaction
from whoknows.store.backend import Inaccessible

log = logging.getLogger("whoknows")

TICK = 1.0  # Also the longest that a lost wake-up can delay work.
_HOOKS = object()  # The series of errands in which a queue hears of changes that it did not make.

T = TypeVar("T")


class _Change(NamedTuple):
    task: Delegation
    worker: Worker
    """Whose plugins hear of it."""

    reserved: Delegation | None = None
    """The task as it is set aside for the worker's approvers, if the change puts it to them."""

    @classmethod
    def made(cls, tables: OpenTables, task: Delegation, worker: Worker) -> "_Change":
        """Held work is set aside in the transaction that holds it, so that no person's yes comes between."""
        is_held = task.status is Status.AWAITING_APPROVAL
        if is_held and worker.has_approvers and not worker.screens(task):  # Screening asks them by itself.
            return cls(task, worker, admission.set_aside(tables, task, worker.lease))
        return cls(task, worker)


@dataclass(slots=True)
class _Write:
    """One caller's part of a transaction, and what that caller must set off afterwards."""

    author: Worker | None
    """None for upkeep."""
    work: Callable[[OpenTables], Any]
    lookups: Lookups | None
    sync: bool
    result: Any = None
    error: Exception | None = None
    is_committed: bool = False
    changes: list[_Change] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def ends_attempt(self) -> bool:
        """If so, its thread is about to be free for another."""
        return bool(self.lookups and self.lookups.ending)

    def tasks(self) -> list[Delegation]:
        return [change.task for change in self.changes] + [attempt.claimed for attempt in self.attempts]


class _Wait(NamedTuple):
    future: Future[Delegation]
    worker: Worker
    stop_for_approval: bool


class Runner:
    @classmethod
    def of(cls, database: Database) -> "Runner":
        # The child of a fork has a new upkeep, and so gets a new runner.
        return database.owner.part(("queue", database.owner.upkeep), partial(cls, database))

    def __init__(self, database: Database) -> None:
        self._database, self._upkeep = database.borrow(), database.owner.upkeep
        self._tables = Tables(self._database.read)
        self._threads = Threads()

        self._waiting = threading.Lock()
        self._waits: dict[str, list[_Wait]] = {}
        """By task id."""

        self._joining = threading.Lock()
        """Held while a worker joins or leaves upkeep. No chore takes it."""
        self._active: dict[str, tuple[Worker, ...]] = {}
        """By scope, those that upkeep serves. Replaced and never changed, so that reading needs no lock."""

        self._committing = threading.Lock()
        """Held from the start of a transaction until its attempts and reviews are on record."""
        self._group = GroupCommit(self._commit_batch)
        self._in_doubt: list[list[_Write]] = []

        self._stop_listening: Callable[[], None] | None = None
        self._shortest_lease = self._longest_lease = 0.0
        self._renewed_at = self._lenient_until = 0.0
        self._last_tick: float | None = None
        """On the store's clock."""

    # A queue's life

    def new_worker(self, offer: Offer) -> Worker:
        return Worker(offer, Errands(self._threads))

    def register(self, worker: Worker, targets: Sequence[Target]) -> None:
        offer = worker.offer
        lease = None if offer.name else worker.lease
        self.commit(worker, lambda tables: tables.register(worker.scope, targets, lease))
        offer.targets = {**offer.targets, **{target.name: target for target in targets}}
        self._serve([worker], worker)

    def unregister(self, worker: Worker, name: str) -> None:
        worker.offer.targets = {key: each for key, each in worker.offer.targets.items() if key != name}
        self.commit(worker, lambda tables: changes.retire(tables, worker.scope, name, Event.LOSE_TARGET))

    def start(self, worker: Worker) -> None:
        self._check_open(worker)
        if worker.phase is Phase.OPEN:
            self._database.check_history()
            self._activate(worker)
            worker.phase = max(worker.phase, Phase.STARTED)
            worker.offer.was_started = True
            self._serve([worker], worker)

    def close(self, worker: Worker, grace: float) -> None:
        """Claim no more, and give attempts and other errands `grace` seconds to end."""
        worker.phase = Phase.CLOSING
        try:
            self._await_commit()  # One that is under way may hold a claim for this worker.
            worker.errands.wait(grace, more_to_come=lambda: worker.attempts)
        finally:
            worker.phase = Phase.CLOSED
            try:
                self._give_up(worker)
            finally:
                self._deactivate(worker)

    def _give_up(self, worker: Worker) -> None:
        """Settle now what the leases would settle if this process died."""
        attempts, reserved = [*worker.attempts.values()], [*worker.reserved.values()]
        own_targets = [] if worker.offer.name else [*worker.offer.targets]
        worker.drop_reservations(reserved)  # Upkeep still serves the worker, and would renew them.

        def give_up(tables: OpenTables) -> None:
            for name in own_targets:
                changes.retire(tables, worker.scope, name, Event.LOSE_SOURCE)
            for attempt in attempts:
                if task := tables.owned(attempt.claimed):
                    changes.abandon(tables, task)
            tables.extend(reserved, 0)

        for attempt in attempts:
            attempt.hold = self._database.share()
            attempt.job.cancel()
        try:
            if attempts or reserved or own_targets:
                self._commit(worker, give_up)
        except StoreError as error:
            log.warning("The queue's work will be settled when its leases run out. %s", error)

    def _check_open(self, worker: Worker) -> None:
        if worker.phase is Phase.CLOSED:
            raise StoreError(f"This queue on the store {self._database.name} is closed.")

    # Writes

    def admit(
        self,
        worker: Worker,
        task_id: str,
        turn: SourceTurn,
        request: TaskRequest,
        ticket: str | None,
        origin: Origin,
    ) -> Receipt:
        """Store a new task, unless it is a duplicate or must be refused."""
        offer = worker.offer
        if not offer.name:  # Its work lasts only as long as it is seen to be alive.
            self._activate(worker)

        def admit(tables: OpenTables) -> Receipt:
            task = new_task(
                task_id, worker.scope, turn, request, offer.limits, tables.now, ticket, offer.is_guest
            )
            receipt = admission.admit(tables, task, offer.limits.backlog)
            if not offer.name and receipt.state == "queued" and not receipt.duplicate:
                worker.origins[task_id] = origin
            return receipt

        to = request.steps[0].to
        target = offer.targets.get(to)
        lane = Lane(worker.scope, to, turn.thread if target and target.per_thread else "")
        lookups = Lookups(lane, worker.demand(lane), request=(task_id, turn.run_id))
        return self.commit(worker, admit, lookups if is_name(to) else None)

    def commit(self, worker: Worker, work: Callable[[OpenTables], T], lookups: Lookups | None = None) -> T:
        """Run `work` in a transaction that it may share. It may run more than once, on any thread."""
        self._check_open(worker)
        return self._commit(worker, work, lookups)

    def _commit(
        self,
        author: Worker | None,
        work: Callable[[OpenTables], T],
        lookups: Lookups | None = None,
        *,
        sync: bool = True,
    ) -> T:
        write = _Write(author, work, lookups, sync)
        try:
            self._group.join(write)
        except BaseException:  # The caller was interrupted, but its write may be committed all the same.
            self._in_doubt.append([write])
            raise
        if not write.is_committed:
            raise write.error or StoreError("A write to the queue was interrupted.")
        self._follow_up(write, author)
        return cast(T, write.result)

    def _commit_batch(self, batch: list[_Write]) -> None:
        was_sent = False

        def transact(transaction: Transaction) -> None:
            nonlocal was_sent
            self._transact(batch, transaction)
            was_sent = True

        try:
            with self._committing:
                self._database.write(transact, sync=any(write.sync for write in batch))
                self._record(batch)
        except Exception as error:
            for write in batch:
                write.error = error
            has_failed = not was_sent or self._has_surely_failed(batch, error)
            if has_failed and len(batch) > 1 and not isinstance(error, Inaccessible):
                for write in batch:  # Each alone, so that only the one that is at fault fails.
                    self._commit_batch([write])
        except BaseException:  # An interrupt, after which nobody knows how far the commit got.
            self._in_doubt.append(batch)
            raise

    def _transact(self, batch: list[_Write], transaction: Transaction) -> None:
        tables = OpenTables(transaction, [write.lookups for write in batch if write.lookups])
        openers: defaultdict[Lane, list[_Write]] = defaultdict(list)
        for write in batch:
            write.result = write.work(tables)
            history, opened = tables.take_effects()
            write.changes, write.attempts = [], []
            for task in history:
                if worker := write.author or self._hears_of(task):
                    write.changes.append(_Change.made(tables, task, worker))
            for lane in opened:
                openers[lane].append(write)
        if openers and transaction.is_restored():  # What seems to be waiting may already have run.
            openers.clear()
        for lane, writes in sorted(openers.items()):  # All processes lock targets in the same order.
            author = writes[-1].author
            for worker in sorted(self._active.get(lane.scope, ()), key=lambda each: each is not author):
                self._claim(tables, worker, lane, writes)
        tables.finish()

    def _claim(self, tables: OpenTables, worker: Worker, lane: Lane, writes: list[_Write]) -> None:
        """Claim what the worker has room for, and share the attempts out among the writes that led to it."""
        target, demand = worker.offer.targets.get(lane.target), worker.demand(lane)
        if not (target and demand):
            return
        changes.claim(tables, demand, target, worker.lease)
        started: defaultdict[str, list[Delegation]] = defaultdict(list)
        for task in tables.take_effects()[0]:
            if task.status in UNDER_WAY:
                started[task.task_id].append(task)
            else:
                writes[-1].changes.append(_Change.made(tables, task, worker))
        # A thread whose attempt is ending can run the next one itself, which saves waking another.
        takers = [write for write in writes if write.ends_attempt] or writes[-1:]
        for history, write in zip(started.values(), cycle(takers)):
            write.attempts.append(Attempt(worker, target, history))

    def _record(self, batch: list[_Write]) -> None:
        """Note what a commit has begun, so that its leases are renewed."""
        for write in batch:
            for attempt in write.attempts:
                attempt.worker.attempts[attempt.claimed.claim] = attempt
            for change in write.changes:
                if change.reserved:
                    change.worker.reserved[change.reserved.claim] = change.reserved
            write.is_committed = True

    def _await_commit(self) -> None:
        with self._committing:
            pass

    def _follow_up(self, write: _Write, caller: Worker | None) -> None:
        """Set off what follows from a committed write. Only the code of `caller` may run on this thread."""
        made, write.changes = write.changes, []  # An interrupted write may be followed up twice.
        try:
            for task, worker, _ in made:
                if worker is caller:
                    worker.announce(task)
                elif worker.has_observers:
                    worker.errands.run_in_series(_HOOKS, partial(worker.announce, task))
        finally:  # Even after an interrupt: an attempt that never ran would hold its slot for ever.
            while write.attempts:
                self._launch(write.attempts.pop(0), after_mine=bool(caller) and write.ends_attempt)
            for change in made:
                self._act_on(change, caller)

    def _act_on(self, change: _Change, caller: Worker | None) -> None:
        task, worker, reserved = change
        if reserved:
            worker.errands.run(partial(copy_context().run, self._review, worker, reserved, task.lane))
            return
        self.notice(task, caller)
        self._have_screened(task)

    def _have_screened(self, task: Delegation) -> None:
        if task.lane == UNSCREENED and task.scope in self._active:
            self._upkeep.soon(self._look)

    # Commits that report an error, and may have succeeded

    def _has_surely_failed(self, batch: list[_Write], error: Exception) -> bool:
        """If the commit has succeeded it is put on record, and if nobody can tell yet it is put in doubt."""
        if not any(write.tasks() for write in batch):
            return False
        with suppress(StoreError):
            if self._has_landed(batch):
                self._record(batch)
                return False
            if not isinstance(error, Inaccessible):  # Otherwise the server may still be committing it.
                return True
        self._in_doubt.append(batch)
        return False

    def _has_landed(self, batch: list[_Write]) -> bool:
        witness = next((task for write in batch for task in write.tasks()), None)
        if witness is None:
            return False
        stored = self._tables.get(witness.task_id)
        return stored is not None and stored.timeline[: witness.revision] == witness.timeline

    def _resolve_doubts(self) -> None:
        """Follow up the writes that succeeded although their callers got an error."""
        while self._in_doubt:
            self._await_commit()
            has_landed = self._has_landed(self._in_doubt[0])
            batch = self._in_doubt.pop(0)
            if has_landed:
                self._record(batch)
                for write in batch:
                    for attempt in write.attempts:
                        attempt.is_in_doubt = True
                    self._follow_up(write, None)

    # Attempts

    def _launch(self, attempt: Attempt, *, after_mine: bool) -> None:
        errand = partial(attempt.origin.context.copy().run, self._attempt, attempt)
        try:
            attempt.worker.errands.run(errand, after_mine=after_mine)
        except RuntimeError as error:
            # Its lease now runs out, and the task is settled as after a crash.
            log.error("Task %.12s has no thread to run on: %s", attempt.job.task_id, error)
            del attempt.worker.attempts[attempt.claimed.claim]

    def _attempt(self, attempt: Attempt) -> None:
        worker, claimed = attempt.worker, attempt.claimed
        try:
            if attempt.is_in_doubt:
                confirm = partial(changes.confirm, claimed=claimed, lease=worker.lease)
                if not self._persist(attempt, confirm):
                    attempt.job.cancel()
            # After a power cut `dispatching` means the same as `running`, so this mark need not be synced.
            accept = partial(self._persist, attempt, partial(changes.accept, claimed=claimed), sync=False)
            self._finish(attempt, attempt.run(accept))
        finally:
            del worker.attempts[claimed.claim]
            if attempt.hold:
                attempt.hold.close()

    def _finish(self, attempt: Attempt, outcome: Outcome) -> None:
        worker, claimed, output = attempt.worker, attempt.claimed, outcome.output
        lane = lane_of(claimed)
        lookups = Lookups(lane, worker.demand(lane), ending=claimed.task_id)
        self._persist(attempt, lambda tables: changes.finish(tables, claimed, *outcome), lookups)
        if worker.phase is Phase.CLOSED and output is not None:
            try:
                self._commit(worker, lambda tables: tables.keep_late_result(claimed, output))
            except StoreError as error:
                log.warning("The late result of task %.12s is lost. %s", claimed.task_id, error)

    def _persist(
        self,
        attempt: Attempt,
        work: Callable[[OpenTables], object],
        lookups: Lookups | None = None,
        *,
        sync: bool = True,
    ) -> object:
        """Keep trying until the queue closes: a full disk must not cost a result that has been paid for."""
        pause = 0.01
        while attempt.worker.phase is not Phase.CLOSED:
            try:
                return self._commit(attempt.worker, work, lookups, sync=sync)
            except StoreError as error:
                log.warning("Task %.12s cannot be updated yet. %s", attempt.job.task_id, error)
                time.sleep(pause)
                pause = min(2 * pause, 2)
        return None

    # Approvers and screening, which run as errands

    def _review(self, worker: Worker, reserved: Delegation, lane: str) -> None:
        """Put work that was set aside to the approvers, and then back in `lane`."""
        try:
            self._join_upkeep(worker)  # They may take longer than a lease.
            ruling = reserved, admission.verdict(worker.offer.plugins, reserved)
            if task := self.commit(worker, lambda tables: admission.put_back(tables, ruling, lane)):
                self.notice(task)  # What is still held is now a person's to answer.
                self._have_screened(task)
        except StoreError as error:
            log.warning("Task %.12s will be screened when its lease runs out. %s", reserved.task_id, error)
        finally:
            worker.drop_reservations([reserved])

    def open_inbox(self, worker: Worker, inbox: Target) -> None:
        """Its owner need not have started the queue, and unscreened work must still be let in."""
        self._database.check_history()
        self._activate(worker)
        if admission.has_unscreened(self._tables, worker.scope, inbox.name):
            self._screen_soon(worker, inbox)
            worker.errands.wait_for_series(inbox.name)

    def _screen_soon(self, worker: Worker, target: Target) -> None:
        """A target's tasks are screened in series, so that they come in in order."""
        if not worker.errands.has_waiting(target.name):
            worker.errands.run_in_series(target.name, partial(self._screen, worker, target))

    def _screen(self, worker: Worker, target: Target) -> None:
        reserve = partial(admission.reserve, scope=worker.scope, target=target.name, lease=worker.lease)
        batch: list[Delegation] = []
        try:
            # Each task that is with the approvers takes a thread, so their number is bounded.
            while worker.phase < Phase.CLOSING and len(worker.reserved) < BATCH:
                if not (batch := self.commit(worker, reserve)):
                    return
                worker.reserved.update({task.claim: task for task in batch})
                self._rule_on(worker, target, batch)
        except StoreError as error:
            log.warning("The work for %s will be screened later. %s", target.name, error)
        except BaseException:
            worker.drop_reservations(batch)
            raise

    def _rule_on(self, worker: Worker, target: Target, batch: list[Delegation]) -> None:
        offer = worker.offer
        asks_approvers = target.cost != "free" and worker.has_approvers
        may_be_slow = offer.vetoers.implement("whoknows_veto")
        rulings: list[Ruling] = []

        def ask_approvers(task: Delegation) -> None:
            self._let_in(worker, target, [(task, admission.verdict(offer.plugins, task))])

        for task in batch:
            if worker.phase >= Phase.CLOSING:
                break
            objection = admission.objection(task, offer.limits, offer.vetoers, [*offer.targets])
            if asks_approvers and not objection:
                worker.errands.run(partial(ask_approvers, task))
            elif may_be_slow:
                self._let_in(worker, target, [(task, objection)])
            else:
                rulings.append((task, objection))
        if rulings:
            self._let_in(worker, target, rulings)

    def _let_in(self, worker: Worker, target: Target, rulings: list[Ruling]) -> None:
        def let_in(tables: OpenTables) -> list[Delegation | None]:
            return [admission.let_in(tables, ruling, target, worker.offer.limits) for ruling in rulings]

        try:
            for task in filter(None, self.commit(worker, let_in)):
                self.notice(task)  # What is still held is now a person's to answer.
        except StoreError as error:
            log.warning("Work for %s will be screened again when its lease runs out. %s", target.name, error)
        finally:
            worker.drop_reservations(task for task, _ in rulings)

    # Callers that wait

    @contextmanager
    def watch(self, worker: Worker, task_id: str, stop_for_approval: bool) -> Iterator[Future[Delegation]]:
        """A future for the task's end. The caller should then `notice` the task, which may have ended."""
        wait = _Wait(Future(), worker, stop_for_approval)
        wait.future.set_running_or_notify_cancel()  # So that only the runner settles it.
        with self._waiting:
            self._waits.setdefault(task_id, []).append(wait)
        try:
            self._join_upkeep(worker)
            yield wait.future
        finally:
            with self._waiting:
                self._waits[task_id].remove(wait)
                if not self._waits[task_id]:
                    del self._waits[task_id]

    def notice(self, task: Delegation, caller: Worker | None = None) -> None:
        """Act on how a task stands, whichever process changed it."""
        has_ended = task.state != "queued"
        if has_ended:
            for worker in self._active.get(task.scope, ()):
                worker.origins.pop(task.task_id, None)
                if attempt := worker.attempts.get(task.claim):
                    self._cancel(attempt, caller)
        elif not self._needs_a_person(task):
            return
        with self._waiting:
            for wait in self._waits.get(task.task_id, ()):
                if (has_ended or wait.stop_for_approval) and not wait.future.done():
                    wait.future.set_result(task)

    def _cancel(self, attempt: Attempt, caller: Worker | None) -> None:
        if attempt.worker is caller:
            attempt.job.cancel()
        elif not attempt.job.cancelled:
            attempt.worker.errands.run(attempt.job.cancel)

    def _needs_a_person(self, task: Delegation) -> bool:
        """Nobody should be asked for an answer that a plugin is about to give, or has just given."""
        if task.status is not Status.AWAITING_APPROVAL:
            return False
        if not any(wait.stop_for_approval for wait in [*self._waits.get(task.task_id, ())]):
            return False
        for worker in self._active.get(task.scope, ()):
            if worker.phase is Phase.STARTED and worker.screens(task):
                return False
        try:
            stored = self._tables.get(task.task_id)
        except StoreError:
            return False
        if stored is None or stored.revision != task.revision:
            return False
        is_with_approvers = stored.lease_until is not None and stored.lease_until > time.time()
        return not is_with_approvers

    # Who takes part in upkeep

    def _activate(self, worker: Worker) -> None:
        """Join upkeep. An unnamed queue's targets may have lapsed while nobody renewed them."""
        self._join_upkeep(worker)
        now = time.time()
        if not worker.offer.name and not 0 <= now - worker.registered_at < worker.lease / 3:
            self.commit(worker, partial(_renew_targets, worker))
            worker.registered_at = now

    def _join_upkeep(self, worker: Worker) -> None:
        self._check_open(worker)
        if self._is_active(worker):
            return
        with self._joining:
            self._check_open(worker)
            self._set_active([*self._others(worker), worker])
            self._upkeep.soon(self._look)

    def _deactivate(self, worker: Worker) -> None:
        with self._joining:
            self._set_active(self._others(worker))
        with self._waiting:
            for task_id, waits in self._waits.items():
                for wait in waits:
                    if wait.worker is worker and not wait.future.done():
                        error = StoreError(f"The queue closed before task {task_id} had finished.")
                        wait.future.set_exception(error)

    def _set_active(self, workers: list[Worker]) -> None:
        by_scope: dict[str, tuple[Worker, ...]] = {}
        for worker in workers:
            by_scope[worker.scope] = (*by_scope.get(worker.scope, ()), worker)
        was_idle = not self._active
        if workers:
            self._active = by_scope
            leases, shortest = [worker.lease for worker in workers], self._shortest_lease
            self._shortest_lease, self._longest_lease = min(leases), max(leases)
            if was_idle or self._shortest_lease != shortest:
                self._upkeep.repeat(self._tick, min(TICK, self._shortest_lease / 6))
        elif not was_idle:
            self._upkeep.cancel(self._tick)
            if self._stop_listening:
                self._stop_listening()
            self._active, self._stop_listening, self._last_tick = {}, None, None
            self._upkeep.cancel(self._look)

    def _workers(self) -> list[Worker]:
        return [worker for group in self._active.values() for worker in group]

    def _others(self, worker: Worker) -> list[Worker]:
        return [each for each in self._workers() if each is not worker]

    def _is_active(self, worker: Worker) -> bool:
        return worker in self._active.get(worker.scope, ())

    def _attempts(self) -> list[Attempt]:
        return [attempt for worker in self._workers() for attempt in [*worker.attempts.values()]]

    def _hears_of(self, task: Delegation) -> Worker | None:
        """Whose plugins hear of a change that upkeep made. The task's own queue comes first."""
        workers = self._active.get(task.scope) or self._workers()
        return workers[0] if workers else None

    # Upkeep

    def recover(self, worker: Worker) -> None:
        """Settle now what dead processes left, and what is too old."""
        self._check_open(worker)
        self._renew()  # After a pause, such as a laptop's sleep, this process is not among the dead.
        self._commit(worker, partial(changes.rescue, grace=worker.lease / 2))
        self._prune(worker)

    def _look(self) -> None:
        """Catch up with what other processes have done."""
        with self._waiting:
            awaited = [*self._waits]
        running = [attempt.job.task_id for attempt in self._attempts()]
        for task in self._tables.halted([*awaited, *running]):
            self.notice(task)
        self._serve(self._workers(), None)

    def _serve(self, workers: Iterable[Worker], author: Worker | None) -> None:
        """Screen or claim what waits for these workers. It reads first, so idle ones take no write lock."""
        scopes = [each.scope for each in workers if each.phase is Phase.STARTED and each.offer.targets]
        if not scopes:
            return
        lanes = set()
        for lane, status, slots_taken in self._tables.heads(min(scopes), max(scopes)):
            for worker in self._active.get(lane.scope, ()):
                target = worker.offer.targets.get(lane.target)
                if not (target and worker.phase is Phase.STARTED):
                    continue
                if lane.name == UNSCREENED:
                    self._screen_soon(worker, target)
                elif target.run and status is Status.WAITING and slots_taken < target.capacity:
                    lanes.add(lane)
        if lanes:
            self._commit(author, lambda tables: tables.open(*lanes))

    def _tick(self) -> None:
        """Do what time calls for. It ends with a look, in case a wake-up was lost."""
        try:
            if not self._stop_listening:
                self._stop_listening = self._database.listen(partial(self._upkeep.soon, self._look))
            self._resolve_doubts()
            self._renew()
            self._commit(None, self._rescue)
            self._renew()  # Again, if the clock has just been seen to jump.
            self._enforce_timeouts()
            self._prune(None)
            self._look()
        except StoreError:
            self._be_lenient(self._longest_lease)
            raise
        self._database.check_history()  # So that the log says why nothing is claimed from a restored store.

    def _renew(self) -> None:
        """Extend all of this process's leases in one commit, if a third of the shortest has gone."""
        now = time.time()
        if 0 <= now - self._renewed_at < self._shortest_lease / 3:
            return

        def renew(tables: OpenTables) -> list[Attempt]:
            lost = []
            for worker in sorted(self._workers(), key=lambda each: each.scope):
                _renew_targets(worker, tables)
                attempts = [*worker.attempts.values()]
                claimed = [*worker.reserved.values(), *(attempt.claimed for attempt in attempts)]
                standing = tables.extend(claimed, worker.lease)
                lost += [attempt for attempt in attempts if attempt.claimed.claim not in standing]
            return lost

        for attempt in self._commit(None, renew):
            if not attempt.has_returned:  # Otherwise storing its outcome has ended the lease.
                self._cancel(attempt, None)
        self._renewed_at = now

    def _rescue(self, tables: OpenTables) -> None:
        gap = 0 if self._last_tick is None else tables.now - self._last_tick
        self._last_tick = tables.now
        if gap < 0:
            self._be_lenient(self._longest_lease)
        elif gap >= self._shortest_lease / 3:
            self._be_lenient(min(3 * gap, self._longest_lease))
        if time.monotonic() >= self._lenient_until:
            changes.rescue(tables, grace=self._shortest_lease / 2)

    def _be_lenient(self, lease: float) -> None:
        """After an outage, a pause or a jump of the clock, the living first get half a lease to renew."""
        self._renewed_at = 0.0
        self._lenient_until = max(self._lenient_until, time.monotonic() + lease / 2)

    def _enforce_timeouts(self) -> None:
        now = time.monotonic()
        overdue = [each for each in self._attempts() if each.deadline <= now and not each.job.cancelled]

        def time_out(tables: OpenTables) -> list[Attempt]:
            return [attempt for attempt in overdue if changes.time_out(tables, attempt.claimed)]

        for attempt in self._commit(None, time_out) if overdue else ():
            error = TimeoutError(f"No result within {attempt.target.timeout} seconds.")
            attempt.worker.errands.run_in_series(_HOOKS, partial(attempt.report, error))

    def _prune(self, author: Worker | None) -> None:
        while self._commit(author, changes.prune):
            self._renew()


def _renew_targets(worker: Worker, tables: OpenTables) -> None:
    """An unnamed queue's targets last only as long as it is seen to be alive."""
    if not worker.offer.name and worker.phase is not Phase.CLOSED:
        tables.register(worker.scope, worker.offer.targets.values(), worker.lease)
