"""The producers and workers that get killed. Each writes what it does to a log that outlives it."""

import os
import random
import secrets
import threading
import time

from whoknows.queue import Limits, Queue, SourceTurn, Target

LIMITS = Limits(lease=3)
CAPACITY = 2


def note(log, *words):
    """One appending write, so all processes' lines are whole and in the order of events."""
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, " ".join(map(str, words)).encode() + b"\n")
    os.close(descriptor)


def targets(log):
    def run(job):
        token = secrets.token_hex(8)
        line = f"{job.target}/{job.turn.thread}" if job.target == "each" else job.target
        note(log, "start", os.getpid(), token, line, job.task_id, job.step)
        time.sleep(random.uniform(0, 0.01))
        note(log, "end", os.getpid(), token)
        return token

    # A dead worker's slots stay taken for a lease. New threads' lines keep the others busy meanwhile.
    return [
        Target("each", run, capacity=CAPACITY, per_thread=True),
        Target("shared", run, capacity=CAPACITY, submit=lambda job: time.sleep(0.001)),
    ]


def worker(store, log, name, seed, ready):
    random.seed(seed)
    Queue(targets(log), name="q", store=store, limits=LIMITS).start()
    ready.send(None)
    threading.Event().wait()


def producer(store, log, name, seed, ready):
    """Producers with the same `name` ask for the same things, and compete for the results."""
    random.seed(seed)
    queue, turn = Queue(name="q", store=store, limits=LIMITS), SourceTurn.of("boss", name, name)
    ready.send(None)
    while True:
        number = random.randrange(30)
        then = [("shared", "again")] if number == 0 else []
        receipt = queue.delegate("each", str(number), turn=turn, then=then, ticket=str(number))
        if receipt.state == "queued" or receipt.duplicate:
            note(log, "acknowledged", os.getpid(), receipt.task_id)
        for task in queue.uncollected("boss", name):
            if queue.collect(task.task_id):
                note(log, "collected", os.getpid(), task.task_id)
        time.sleep(random.uniform(0, 0.04))
