from concurrent.futures import ThreadPoolExecutor

from whoknows.queue import SourceTurn


def ask(queue, to="ledger", source="boss"):
    return queue.delegate(to, "Refund 7", turn=SourceTurn(source), ticket="refund-7")


def test_a_ticket_makes_duplicates_across_turns_until_the_outcome_is_collected(make_queue, gate):
    queue = make_queue(ledger=gate, name="support")
    first = ask(queue)
    assert (queue.collect(first.task_id), queue.uncollected("boss", "default")) == (None, [])
    assert queue.is_busy("ledger")
    gate.open()
    queue.wait(first.task_id)
    assert not queue.is_busy("ledger")
    for again in (ask(queue), ask(queue, to=lambda: 1 / 0)):
        assert (again.task_id, again.duplicate) == (first.task_id, True)
    assert not ask(queue, source="quill").duplicate
    assert queue.collect(first.task_id).result == "did Refund 7"
    assert not ask(queue).duplicate


def test_queues_on_one_store_admit_and_collect_a_ticket_once(make_queue):
    queues = [make_queue(ledger=lambda job: "done", name="support") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        [task_id] = {receipt.task_id for receipt in pool.map(ask, queues)}
        queues[0].wait(task_id)
        assert [task.task_id for task in queues[1].uncollected("boss", "default")] == [task_id]
        assert sum(task is not None for task in pool.map(lambda queue: queue.collect(task_id), queues)) == 1
    assert queues[2].uncollected("boss", "default") == []


def test_a_retried_task_can_be_collected_again(make_queue):
    queue = make_queue(ledger=lambda job: 1 / 0, name="support")
    task_id = queue.wait(ask(queue).task_id).task_id
    assert queue.collect(task_id)
    queue.wait(queue.retry(task_id).task_id)
    assert queue.collect(task_id)


def test_a_source_can_read_a_few_of_its_outcomes(make_queue):
    queue, turn = make_queue(ledger=lambda job: "done", name="support"), SourceTurn("boss")
    ids = [queue.wait(queue.delegate("ledger", n, turn=turn, ticket=n).task_id).task_id for n in "abcd"]
    assert [task.task_id for task in queue.uncollected("boss", "default", skip={ids[0]}, limit=2)] == ids[1:3]
