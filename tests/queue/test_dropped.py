"""A worker's program may start its queue, and keep no reference to it."""

import subprocess
import sys

PROGRAM = """
import gc
from pathlib import Path
from queue import SimpleQueue

from whoknows.queue import Queue, SourceTurn, Target

ran = SimpleQueue()
Queue([Target("editor", lambda job: ran.put(job.task) or "done")], name="desk", store="store.db").start()
gc.collect()
for number in range(20):
    assert Path("store.db-wal").exists(), "The store was closed, so each look at it has to open it again."
    with Queue(name="desk", store="store.db") as sender:
        sender.wait(sender.delegate("editor", str(number), turn=SourceTurn("writer")).task_id)
    assert ran.get(timeout=30) == str(number)
"""


def test_a_started_queue_that_was_dropped_keeps_working_and_keeps_its_store_open(tmp_path):
    # In a process of its own, since nothing can close that queue.
    ended = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
