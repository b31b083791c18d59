"""What must hold of the table, whatever order events come in."""

from hypothesis import given
from hypothesis import strategies as st

from whoknows.queue import Limits, SourceTurn
from whoknows.queue.request import Step, TaskRequest
from whoknows.queue.states import TRANSITIONS, Event, Status, advance, allows, new_task


def test_every_status_has_a_row_and_every_event_a_use():
    assert set(TRANSITIONS) == set(Status)
    assert {event for row in TRANSITIONS.values() for event in row} == set(Event)


@given(st.data())
def test_attempts_are_bounded_and_only_a_person_revives_a_task(data):
    request = TaskRequest((Step("ledger", "a"),) * 50)
    task = new_task("id", "scope", SourceTurn("boss"), request, Limits(attempts=2, age=30), now=0)
    for now in range(40):
        events = [event for event in Event if allows(task, event)]
        if task.state != "queued":
            final = task.state == "completed" or task.reason == "approval_denied"
            assert events == ([] if final else [Event.RETRY])
            if final:
                return
        before, task = task, advance(task, data.draw(st.sampled_from(events)), now)
        assert task.attempts <= 2
        assert (task.reason is None) == (task.state == "completed")
        assert task.status is not Status.DISPATCHING or now < before.expires_at
        assert not task.approved or (task.step == before.step and before.state == "queued")
