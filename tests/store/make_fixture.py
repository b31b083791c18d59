"""Writes the store that later releases must open. Run it once for each new schema version."""

import json
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import apsw

from whoknows import Team
from whoknows.queue import Limits, Queue, SourceTurn, Target
from whoknows.store.migrations import VERSIONS

CENTURY = 100 * 365 * 86400
MEMBERS = {"ledger": "A colleague", "forge": "A colleague"}
WORK = {"ledger": "Refund invoice {}", "forge": "Fix Python bug {}"}


def learn(store):
    with Team(MEMBERS, name="support", store=store) as team:
        for member, text in WORK.items():
            for number in range(4):
                request = [{"role": "user", "content": text.format(number)}]
                team.teach(request, member, conversation=f"{member}{number}")
        team.route(request)
        team.forget(conversation="one that left nothing")
        return {"turns": team.savings().turns}


def delegate(store, copy_to):
    """A task in every status. The copy is made while one is running, as a crash would leave it."""
    started, copied = threading.Event(), threading.Event()
    targets = [
        Target("ledger", lambda job: f"Refunded ✓ {job.task}"),
        Target("broken", lambda job: None),
        Target("forge", lambda job: str(started.set() or copied.wait())),
        Target("lawyer", str, cost="metered"),
        Target("editor", None),
    ]
    turn = SourceTurn.of("boss", "chat", "first")
    with Queue(targets, name="support", store=store, limits=Limits(age=CENTURY, keep=CENTURY)) as queue:

        def ask(to, task, **details):
            return queue.delegate(to, task, turn=turn, **details).task_id

        queue.wait(ask("ledger", "completed", context="Invoice 7", options={"rush": True}, ticket="seven"))
        queue.wait(ask("broken", "failed"))
        queue.deny(ask("lawyer", "denied"))
        ask("lawyer", "held")
        ask("editor", "taken")
        queue.take("editor")
        ask("forge", "running")
        started.wait()
        queue.wait(ask("ledger", "chain", then=[("lawyer", "second step")]), stop_for_approval=True)
        ask("forge", "waiting")
        with closing(apsw.Connection(store)) as connection:
            connection.execute("DELETE FROM listeners; VACUUM INTO ?", [str(copy_to)])
        document = queue.export()
        copied.set()
    return document


if __name__ == "__main__":
    fixture = Path(__file__).parent / "fixtures" / f"version{len(VERSIONS)}.db"
    fixture.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        expected = learn(f"{folder}/store.db") | {"queue": delegate(f"{folder}/store.db", fixture)}
    fixture.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")
