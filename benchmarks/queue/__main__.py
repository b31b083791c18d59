"""Prints the queue's figures beside its peers', as Markdown."""

import argparse
import json
import os
import platform
import random
import secrets
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from importlib.metadata import version
from statistics import median
from typing import Any

from benchmarks.queue import trials
from benchmarks.routing.tables import milliseconds, print_table
from tests.postgres_server import PostgresServer, run_sql

NewStore = Callable[[], str]

PEERS = {
    "SQLite": ["huey", "litequeue", "persist-queue"],
    "PostgreSQL": ["DBOS", "procrastinate", "pgqueuer"],
}
TASKS = {"SQLite": 1600, "PostgreSQL": 480}
WIDTHS = (1, 16)
WAITING = 100_000


def measure(trial: Callable[..., object], *arguments: object) -> Any:
    output = subprocess.check_output(trials.command(trial, *arguments), timeout=240)
    return json.loads(output.splitlines()[-1])


def lifecycle(stores: dict[str, NewStore], rounds: int) -> None:
    for kind, new_store in stores.items():
        names, results = ["whoknows", *PEERS[kind]], defaultdict(list)
        heats = [(name, width) for name in names for width in WIDTHS]
        for _ in range(rounds):
            for name, width in random.sample(heats, len(heats)):
                results[name, width].append(measure(trials.lifecycle, name, new_store(), width, TASKS[kind]))
        rates = {heat: [result["rate"] for result in results[heat]] for heat in heats}
        rows = [
            [
                f"{name} {version(name)}",
                *(_spread(rates[name, width]) for width in WIDTHS),
                " / ".join(f"{median(rates['whoknows', w]) / median(rates[name, w]):.1f}" for w in WIDTHS),
                " / ".join(f"{1000 * median(r['cpu'] for r in results[name, w]):.2f}" for w in WIDTHS),
            ]
            for name in names
        ]
        print_table(
            f"Tasks a second on {kind}: median and range of {rounds} rounds of {TASKS[kind]:,} tasks.",
            ["Queue", "1 producer and worker", "16 of each", "whoknows is × as fast", "Own CPU a task, ms"],
            rows,
        )


def wake_up(stores: dict[str, NewStore], rounds: int) -> None:
    def row(name: str, kind: str) -> list[str]:
        result = measure(trials.wake_up, name, stores[kind]())
        return [
            f"{name}, {kind}",
            *map(milliseconds, (result["median"], result["p99"])),
            f"{result['idle']:.2%}",
        ]

    print_table(
        f"Waking an idle worker in another process, {trials.WAKE_UPS} times.",
        ["Queue", "Median", "99th percentile", "CPU while idle"],
        [
            *(row("whoknows", kind) for kind in stores),
            *([row("huey", "SQLite")] if "SQLite" in stores else []),
        ],
    )


def long_line(stores: dict[str, NewStore], rounds: int) -> None:
    rows = []
    for kind, new_store in stores.items():
        empty, full = measure(trials.long_line, new_store(), new_store(), WAITING)
        for step, label in (("delegate", "Delegate"), ("claim", "Claim and finish")):
            times = empty[step], full[step]
            rows.append([f"{label}, {kind}", *map(milliseconds, times), f"{times[1] / times[0]:.2f}"])
    print_table(
        f"One task's time behind a long line: the median of 5 means of {trials.SAMPLE} tasks.",
        ["Step", "Empty line", f"{WAITING:,} waiting", "Ratio"],
        rows,
    )


def _spread(rates: list[float]) -> str:
    return f"{median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"


def main() -> None:
    parts = {part.__name__: part for part in (lifecycle, wake_up, long_line)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.queue", description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--store", choices=PEERS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, PostgresServer() as server:
        [(postgres,)] = run_sql(server.url(), "SHOW server_version")
        print(
            f"Python {platform.python_version()}, PostgreSQL {postgres.split()[0]}, {os.cpu_count()} cores.\n"
        )
        stores = {"SQLite": lambda: f"{folder}/{secrets.token_hex(4)}.db", "PostgreSQL": server.new_database}
        for part in [parts[options.only]] if options.only else parts.values():
            part({options.store: stores[options.store]} if options.store else stores, options.rounds)


if __name__ == "__main__":
    main()
