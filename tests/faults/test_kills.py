"""Eight processes on one store, killed at random with no chance to tidy up."""

import multiprocessing
import random
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from faults import actors


def kill_at_random(store, log, kills, chance):
    # A fork server has the imports done, so a life is spent working.
    methods = multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if "forkserver" in methods else "spawn")
    context.set_forkserver_preload(["whoknows.queue", "whoknows.store.sqlite", "whoknows.store.postgres"])
    roles, alive = [actors.producer, actors.worker] * 4, {}

    def start(place, moment):
        hear, ready = context.Pipe(duplex=False)
        arguments = (store, log, f"thread{moment // 4}", chance.random(), ready)
        process = context.Process(target=roles[place], args=arguments, daemon=True)
        process.start()
        alive[place] = process, hear

    def kill(place):
        process, _ = alive.pop(place)
        actors.note(log, "killed", process.pid)
        process.kill()
        process.join()
        return process.exitcode

    try:
        for place in range(len(roles)):
            start(place, 0)
        for moment in range(kills):
            place = chance.randrange(len(roles))
            if chance.random() < 0.9:  # The rest may die while they open the store.
                assert alive[place][1].poll(60)
            time.sleep(chance.uniform(0, 0.1))
            assert kill(place) not in (0, 1), "It died of its own accord."
            start(place, moment)
    finally:
        for place in list(alive):
            kill(place)


def most_at_once(events):
    running, dead, most = {}, set(), 0
    for kind, process, *details in events:
        if kind == "killed":
            dead.add(process)
            running = {token: run for token, run in running.items() if run[0] != process}
        elif kind == "start" and process not in dead:
            running[details[0]] = process, details[1]
            most = max(most, *Counter(line for _, line in running.values()).values())
        elif kind == "end":
            running.pop(details[0], None)
    return most


@pytest.mark.timeout(1800)
def test_no_acknowledged_task_is_lost_stuck_or_run_twice(store, open_queue, size, seed):
    log, kills = str(Path("log").absolute()), size(40, 1000)
    store = store if "://" in store else str(Path(store).absolute())
    survivor = open_queue(*actors.targets(log), lease=actors.LIMITS.lease)
    kill_at_random(store, log, kills, random.Random(seed))
    survivor.start()
    tasks = {task.task_id: survivor.wait(task.task_id, 120) for task in survivor.tasks(limit=None)}

    events = [line.split() for line in Path(log).read_text().splitlines()]
    of_kind = defaultdict(list)
    for kind, _, *details in events:
        of_kind[kind].append(details)
    runs = {(task_id, int(step)): token for token, _, task_id, step in of_kind["start"]}
    collected = [task_id for (task_id,) in of_kind["collected"]]
    outcomes = Counter(str(task.reason or task.state) for task in tasks.values())
    print(f"{kills} kills, {len(tasks)} tasks, {len(collected)} collected: {dict(outcomes)}")

    assert {task_id for (task_id,) in of_kind["acknowledged"]} <= tasks.keys()
    assert outcomes.keys() <= {"completed", "dispatch_outcome_unknown_after_restart"}
    assert len(runs) == len(of_kind["start"])
    assert all(task.result == runs[key, task.step] for key, task in tasks.items() if task.result)
    assert 0 < most_at_once(events) <= actors.CAPACITY
    assert len(collected) == len(set(collected))
    assert outcomes["completed"]
