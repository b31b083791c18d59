"""The queue's rules on a real store, against a model that is written from the manual alone."""

from contextlib import closing
from dataclasses import dataclass

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from whoknows.queue import Limits, SourceTurn, Target, admission, changes
from whoknows.queue.request import Step, TaskRequest
from whoknows.queue.states import Event, allows, new_task, success
from whoknows.queue.tables import Demand, Lane, Lookups, OpenTables, Tables
from whoknows.store import open_database

LIMITS = Limits(attempts=2, age=100, keep=150, backlog=3, lease=10)
TARGETS = {
    "plain": Target("plain", str),
    "safe": Target("safe", str, capacity=2, retry_safe=True),
    "paid": Target("paid", str, cost="metered"),
}
UNKNOWN = "dispatch_outcome_unknown_after_restart"
index = st.integers(0, 50)


def demand(name):
    return Demand(Lane("q", name, ""), TARGETS[name].capacity, None)


def lookups(name, **details):
    return Lookups(demand(name).lane, demand(name), **details)


@dataclass
class Task:
    route: list[str]
    deadline: float
    status: str = ""
    """As in the store, but a failure goes by its reason."""
    step: int = 0
    attempts: int = 0
    claim: str | None = None
    lease: float = 0

    @property
    def target(self):
        return TARGETS[self.route[self.step]]

    @property
    def is_open(self):
        return self.status in ("awaiting_approval", "waiting", "running")

    def line_up(self):
        self.status, self.attempts = "waiting" if self.target.cost == "free" else "awaiting_approval", 0


class Machine(RuleBasedStateMachine):
    def __init__(self, database):
        super().__init__()
        self.database, self.now = database, 0.0
        self.tasks, self.claims, self.just_claimed = {}, [], []
        database.write(lambda tx: tx.execute("DELETE FROM delegations"))
        self.commit(lambda tables: tables.register("q", TARGETS.values(), None))

    def commit(self, work, lookups=(), then_claim=False):
        """As the runner does: all lookups come first, and the claims last."""

        def transact(transaction):
            tables = OpenTables(transaction, lookups)
            tables.now = self.now
            result = work(tables)
            tables.take_effects()
            for name in TARGETS if then_claim else ():
                changes.claim(tables, demand(name), TARGETS[name], LIMITS.lease)
            tables.finish()
            return result, [task for task in tables.take_effects()[0] if task.status == "running"]

        result, self.just_claimed = self.database.write(transact)
        return result

    def end(self, task, status):
        task.status, task.deadline = status, self.now + LIMITS.keep

    def put_back(self, task):
        if task.attempts < LIMITS.attempts:
            task.status = "waiting"
        else:
            self.end(task, "retry_limit_exceeded")

    def expire(self, task):
        if task.deadline <= self.now:
            self.end(
                task, "approval_unavailable" if task.status == "awaiting_approval" else "max_age_exceeded"
            )
        return not task.is_open

    @initialize()
    def begin_with_work(self):
        self.delegate([(0, ["plain", "paid"]), (1, ["safe"]), (2, ["paid"])], then_claim=True)

    @rule(
        requests=st.lists(
            st.tuples(st.integers(0, 15), st.lists(st.sampled_from(list(TARGETS)), min_size=1, max_size=2)),
            min_size=1,
            max_size=4,
        ),
        then_claim=st.booleans(),
    )
    def delegate(self, requests, then_claim):
        """Several in one commit, as concurrent callers' are."""
        new, expected = [], []
        for number, route in requests:
            request = TaskRequest(tuple(Step(to, "work") for to in route))
            new.append(new_task(str(number), "q", SourceTurn("boss"), request, LIMITS, self.now))
            task = Task(route, self.now + LIMITS.age)
            task.line_up()
            line = [t for t in self.tasks.values() if (t.target, t.status) == (task.target, task.status)]
            is_duplicate = str(number) in self.tasks
            is_refused = not is_duplicate and len(line) >= LIMITS.backlog
            if not is_refused:
                self.tasks.setdefault(str(number), task)
            expected.append((is_duplicate, is_refused))
        receipts = self.commit(
            lambda tables: [admission.admit(tables, task, LIMITS.backlog) for task in new],
            [lookups(task.target, request=(task.task_id, task.run_id)) for task in new],
            then_claim,
        )
        assert [(receipt.duplicate, receipt.reason == "too_many") for receipt in receipts] == expected
        if then_claim:
            self.check_claims()

    @rule()
    def claim(self):
        self.commit(lambda tables: None, then_claim=True)
        self.check_claims()

    def check_claims(self):
        self.claims += self.just_claimed
        for name, target in TARGETS.items():
            claimed = [task for task in self.just_claimed if task.target == name]
            own = {task_id: task for task_id, task in self.tasks.items() if task.target.name == name}
            for task_id, task in own.items():
                has_room = sum(bool(other.claim) for other in own.values()) < target.capacity
                if task.status == "waiting" and has_room and not self.expire(task):
                    assert claimed[0].task_id == task_id
                    task.status, task.claim = "running", claimed.pop(0).claim
                    task.attempts, task.lease = task.attempts + 1, self.now + LIMITS.lease
            assert claimed == []

    @precondition(lambda self: self.claims)
    @rule(
        which=index,
        outcome=st.sampled_from([None, None, Event.FAIL, Event.REQUEUE]),
        cancelled=st.none() | index,
        then_claim=st.booleans(),
    )
    def a_worker_reports(self, which, outcome, cancelled, then_claim):
        """Any recent worker may, however late, and more than once. A cancellation may share its commit."""
        claimed = self.claims[-1 - which % min(len(self.claims), 4)]
        doomed = list(self.tasks)[cancelled % len(self.tasks)] if cancelled and self.tasks else None

        def work(tables):
            if doomed and allows(task := tables.get(doomed), Event.CANCEL):
                changes.apply(tables, task, Event.CANCEL)
            changes.finish(tables, claimed, outcome or success(claimed), "ok", None)

        self.commit(work, [lookups(claimed.target, ending=claimed.task_id)], then_claim)
        if doomed and self.tasks[doomed].is_open:
            self.end(self.tasks[doomed], "cancelled")
        self.report(claimed, outcome)
        if then_claim:
            self.check_claims()

    def report(self, claimed, outcome):
        task = self.tasks.get(claimed.task_id)
        if task is None or task.claim != claimed.claim:
            return
        task.claim = None
        if task.status != "running":
            return
        if outcome is Event.REQUEUE:
            self.put_back(task)
        elif outcome is Event.FAIL:
            self.end(task, "dispatch_failed")
        elif task.step + 1 == len(task.route):
            self.end(task, "completed")
        elif not self.expire(task):
            task.step += 1
            task.line_up()

    @precondition(lambda self: self.tasks)
    @rule(which=index, event=st.sampled_from([Event.APPROVE, Event.DENY, Event.CANCEL, Event.RETRY]))
    def a_person_decides(self, which, event):
        task_id, task = list(self.tasks.items())[which % len(self.tasks)]
        if event is Event.RETRY and task.claim:
            return  # The queue refuses this before it consults the table.

        def decide(tables):
            if allows(stored := tables.get(task_id), event):
                changes.apply(tables, stored, event)
            for retried in admission.reserve(tables, "q", stored.target, LIMITS.lease):
                admission.let_in(tables, (retried, None), TARGETS[stored.target], LIMITS)

        self.commit(decide)
        is_held = task.status == "awaiting_approval"
        if event is Event.APPROVE and is_held and not self.expire(task):
            task.status = "waiting"
        elif event is Event.DENY and is_held:
            self.end(task, "approval_denied")
        elif event is Event.CANCEL and task.is_open:
            self.end(task, "cancelled")
        elif (
            event is Event.RETRY and not task.is_open and task.status not in ("completed", "approval_denied")
        ):
            task.deadline = self.now + LIMITS.age
            task.line_up()

    @rule(seconds=st.sampled_from([1, 10, 60]), sweep=st.booleans())
    def time_passes(self, seconds, sweep):
        self.now += seconds
        if not sweep:
            return
        self.commit(lambda tables: (changes.rescue(tables), changes.prune(tables)))
        for task_id, task in list(self.tasks.items()):
            if task.claim and task.lease <= self.now:
                task.claim = None
                if task.status == "running":
                    self.put_back(task) if task.target.retry_safe else self.end(task, UNKNOWN)
            if task.is_open:
                self.expire(task)
            elif task.deadline <= self.now and not task.claim:
                del self.tasks[task_id]

    @invariant()
    def the_store_agrees(self):
        stored = {
            t.task_id: (t.reason if t.state == "failed" else t.status, t.step, t.attempts, t.claim)
            for t in Tables(self.database.read).newest(None)
        }
        assert stored == {key: (t.status, t.step, t.attempts, t.claim) for key, t in self.tasks.items()}


@pytest.mark.timeout(1800)
def test_the_queue_behaves_as_its_model(store, size, seed):
    settings = hypothesis.settings(
        max_examples=size(15, 500),
        stateful_step_count=50,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    with closing(open_database(store)) as database:
        run_state_machine_as_test(hypothesis.seed(seed)(lambda: Machine(database)), settings=settings)
