"""A command for the tests: it logs its task, holds while the task's gate is shut, and answers."""

import os
import sys
import time
from pathlib import Path

name, *arguments = sys.argv[1:]
task = sys.stdin.buffer.read().decode()
with Path("runs.log").open("a") as log:
    print(name, os.getpid(), *arguments, file=log)
while task.startswith("hold") and not Path("open").exists():
    time.sleep(0.02)
if task.startswith("leak"):
    print(os.environ["PAID_KEY"], file=sys.stderr if "fail" in task else sys.stdout)
if "fail" in task:
    sys.exit("out of cheese")
sys.stdout.buffer.write(f"{name} did: {task}".encode())
