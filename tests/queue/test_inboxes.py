import time

import pytest

from whoknows import UsageError
from whoknows.queue import SourceTurn, Target


@pytest.fixture
def open_queue(make_queue):
    inboxes = [Target("editor", None), Target("lawyer", None, cost="metered")]
    return lambda: make_queue(*inboxes, quill=lambda job: f"polished {job.previous}", name="desk")


def test_work_is_taken_once_survives_a_restart_and_goes_down_its_chain(open_queue, turn):
    queue = open_queue()
    task_id = queue.delegate("editor", "Draft", then=[("quill", "Polish")], turn=turn).task_id
    assert (queue.take("editor").task_id, queue.take("editor")) == (task_id, None)
    assert queue.export()["pending"]["default"][0]["status"] == "dispatching"
    queue.close()
    queue = open_queue()
    assert ([task.task_id for task in queue.taken("editor")], queue.is_busy("editor")) == ([task_id], True)
    queue.report(task_id, "draft", inbox="editor")
    assert (queue.wait(task_id).result, queue.taken("editor")) == ("polished draft", [])


def test_only_the_inbox_that_has_the_task_reports_and_only_once(open_queue, turn):
    queue = open_queue()
    task_id = queue.delegate("editor", "Draft", then=[("editor", "Check")], turn=turn).task_id
    for inbox, message in [("lawyer", "not with lawyer"), ("quill", "not an inbox")]:
        with pytest.raises(UsageError, match=message):
            queue.report(task_id, "mine", inbox=inbox)
    for step in ("draft", "checked"):
        queue.report(task_id, step, inbox="editor")
        with pytest.raises(UsageError, match="its status is"):
            queue.report(task_id, "again", inbox="editor")
        queue.take("editor")
    assert queue.get(task_id).result == "checked"


def test_held_and_cancelled_work_cannot_be_taken_or_reported(open_queue, turn):
    queue = open_queue()
    task_id = queue.delegate("lawyer", "Advise", turn=turn).task_id
    assert queue.take("lawyer") is None
    with pytest.raises(UsageError, match="awaiting_approval"):
        queue.report(task_id, "advice", inbox="lawyer")
    queue.approve(task_id)
    queue.cancel(queue.take("lawyer").task_id)
    with pytest.raises(UsageError, match="failed"):
        queue.report(task_id, "advice", inbox="lawyer")
    assert not queue.is_busy("lawyer")


def test_the_delay_is_that_of_the_next_task_in_the_threads_line(make_queue, monkeypatch):
    queue = make_queue(Target("editor", None), Target("clerk", None, per_thread=True))
    for target in ("editor", "clerk"):
        queue.delegate(target, "Draft", turn=SourceTurn("boss", "first"))
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 5)
    assert min(queue.delay("editor"), queue.delay("editor", "second"), queue.delay("clerk", "first")) >= 5
    queue.take("editor")
    assert queue.delay("editor") == queue.delay("clerk", "second") == queue.delay("stranger") == 0
