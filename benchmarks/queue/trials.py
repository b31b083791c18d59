"""The measurements. Each runs in a new process: `python -m benchmarks.queue.trials NAME ARGUMENTS`."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count
from statistics import median, quantiles
from typing import Any

from benchmarks.queue.contenders import CONTENDERS

TEXT = "x" * 500
WARM_UP = 32
IDLE_SECONDS = 3
WAKE_UPS = 150
SAMPLE = 200


def command(trial: Callable[..., object], *arguments: object) -> list[str]:
    return [sys.executable, "-m", "benchmarks.queue.trials", trial.__name__, json.dumps(arguments)]


def lifecycle(name: str, store: str, width: int, tasks: int) -> dict[str, float]:
    """From the first request until the store holds every task as done."""
    numbers, all_started = count(1), threading.Semaphore(0)

    def work(text: str) -> str:
        if next(numbers) in (WARM_UP, WARM_UP + tasks):
            all_started.release()
        return "done"

    def run(first: int, last: int) -> None:
        texts = [f"{number} {TEXT}" for number in range(first, last)]
        queue.produce([texts[start::width] for start in range(width)])
        all_started.acquire()
        while not queue.has_finished(last):
            time.sleep(0.002)

    queue = CONTENDERS[name](store, work, width)
    run(0, WARM_UP)
    started, cpu = time.perf_counter(), time.process_time()
    run(WARM_UP, WARM_UP + tasks)
    return {"rate": tasks / (time.perf_counter() - started), "cpu": (time.process_time() - cpu) / tasks}


def wake_up(name: str, store: str) -> dict[str, float]:
    """From the call that adds a task until an idle worker in another process starts it."""
    with subprocess.Popen(
        command(idle_worker, name, store), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as worker:
        assert worker.stdout
        idle_cpu = float(worker.stdout.readline())
        queue, delays = CONTENDERS[name](store, str, 0), []
        for _ in range(WAKE_UPS):
            time.sleep(random.uniform(0.01, 0.03))
            asked = time.time()
            queue.put(TEXT)
            delays.append(float(worker.stdout.readline()) - asked)
        worker.kill()
    return {"median": median(delays), "p99": quantiles(delays, n=100)[-1], "idle": idle_cpu}


def idle_worker(name: str, store: str) -> None:
    def work(text: str) -> str:
        print(time.time(), flush=True)
        return "done"

    CONTENDERS[name](store, work, 1)
    time.sleep(0.5)
    cpu = time.process_time()
    time.sleep(IDLE_SECONDS)
    print((time.process_time() - cpu) / IDLE_SECONDS, flush=True)
    sys.stdin.read()


def long_line(empty: str, full: str, waiting: int) -> list[dict[str, float]]:
    """The mean time to delegate, and to claim and finish, in both stores by turns."""
    from whoknows.queue import Limits, Queue, SourceTurn, Target

    def sample(store: str) -> tuple[float, float]:
        starts, enough = [], threading.Event()

        def work(job: object) -> str:
            starts.append(time.perf_counter())
            if len(starts) == SAMPLE:
                enough.set()
            return "done"

        limits = Limits(backlog=waiting + 2 * SAMPLE)
        with closing(Queue([Target("worker", work)], name="benchmark", store=store, limits=limits)) as queue:
            started = time.perf_counter()
            for _ in range(SAMPLE):
                assert queue.delegate("worker", TEXT, turn=SourceTurn("producer")).state == "queued"
            delegating = time.perf_counter() - started
            queue.start()
            enough.wait()
        return delegating / SAMPLE, (starts[SAMPLE - 1] - starts[0]) / (SAMPLE - 1)

    with closing(Queue(name="benchmark", store=full)) as queue:
        for first in range(0, waiting, 10_000):
            queue.load(_document(range(first, min(first + 10_000, waiting))))
    rounds = [[sample(store) for store in (empty, full)] for _ in range(5)]
    return [
        {"delegate": median(d for d, _ in samples), "claim": median(c for _, c in samples)}
        for samples in zip(*rounds, strict=True)
    ]


def _document(numbers: range) -> dict[str, Any]:
    item = {
        "sourceBotId": "producer",
        "sourceThreadId": "default",
        "sourceRunId": "0" * 32,
        "toBotId": "worker",
        "message": TEXT,
        "depth": 0,
        "attemptCount": 0,
        "status": "queued",
        "createdAt": time.time(),
    }
    pending = [item | {"taskId": random.randbytes(32).hex()} for _ in numbers]
    return {"schema": "openmaus.delegations.v2", "pending": {"default": pending}, "outcomes": {}}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))), flush=True)
    os._exit(0)  # Not every contender's workers can be stopped.
