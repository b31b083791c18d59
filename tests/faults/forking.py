"""Programs that fork. Each runs in a process of its own: `python forking.py NAME STORE`."""

import asyncio
import ctypes
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from whoknows import Team
from whoknows.lazy import lazy
from whoknows.queue import Queue, SourceTurn, Target
from whoknows.store import open_database
from whoknows_testing import NoEncoder

MEMBERS = {"ledger": "Invoices", "forge": "Code"}
FORK = multiprocessing.get_context("fork")
WHO_RAN_IT = Target("ledger", lambda job: f"{job.task} by {os.getpid()}", capacity=4)


def ask(queue, task):
    return queue.wait(queue.delegate("ledger", task, turn=SourceTurn("boss")).task_id, 60).result


def chat(text):
    return [{"role": "user", "content": text}]


def in_children(function, count=1):
    children = [FORK.Process(target=function, daemon=True) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * count


def fork_without_hooks():
    """As a server written in C does."""
    return ctypes.PyDLL(None).fork()


def parent_closes_first(store):
    for name, fork in {"python": os.fork, "c": fork_without_hooks}.items():
        parent = open_database(store)
        parent.read("SELECT count(*) FROM teams")
        (hear, tell), (hear_parent, tell_child) = os.pipe(), os.pipe()
        if not (child := fork()):
            try:
                queue = Queue([Target("editor", None)], name=name, store=store)
                os.write(tell, b".")
                os.read(hear_parent, 1)
                for number in range(50):
                    assert queue.delegate("editor", str(number), turn=SourceTurn("boss")).state == "queued"
            finally:
                os._exit(0)
        os.close(tell)
        os.read(hear, 1)
        parent.close()
        os.write(tell_child, b".")
        os.waitpid(child, 0)
        reader = Queue(store=store)
        assert len(reader.tasks(name=name)) == 50
        reader.close()


def busy_parent(store):
    """Children inherit queues whose threads are in the middle of work, and leave that work alone."""

    def child():
        assert ask(named, "a") == f"a by {os.getppid()}"
        assert ask(unnamed, "b") == f"b by {os.getpid()}"
        assert asyncio.run(unnamed.adelegate("ledger", "c", turn=SourceTurn("boss"))).state == "queued"
        named.close()
        unnamed.close()

    def keep_busy(queue):
        while not done.is_set():
            assert ask(queue, "d") == f"d by {os.getpid()}"

    done = threading.Event()
    with (
        Queue([WHO_RAN_IT], name="q", store=store) as named,
        Queue([WHO_RAN_IT], store=store) as unnamed,
        ThreadPoolExecutor(2) as threads,
    ):
        asyncio.run(unnamed.adelegate("ledger", "e", turn=SourceTurn("boss")))
        busy = [threads.submit(keep_busy, queue) for queue in (named, unnamed)]
        try:
            in_children(child, 6)
        finally:
            done.set()
        for each in busy:
            each.result()
        assert not named.tasks(status="failed")


def inherited_team(store):
    async def selector(prompt):
        return "forge"

    def child():
        text = f"A matter for worker {os.getpid()}"
        assert asyncio.run(team.aroute(chat(text), conversation=text)).member == "forge"
        assert team.route(chat(f"{text}, again"), conversation=f"{text}, again").member == "forge"

    with Team(MEMBERS, name="a", store=store, selector=selector, shadow=True, plugins=[NoEncoder()]) as team:
        assert team.route(chat("The parent's own")).member == "forge"
        in_children(child, 3)
        assert team.savings().turns == 7


def routing_threads(store):
    """Children are forked while other threads are in the middle of turns."""

    def route(text):
        assert team.route(chat(text), conversation=text, selector=lambda _: "forge").member == "forge"

    def keep_routing():
        for number in count():
            route(f"Matter {number} of thread {threading.get_ident()}")
            if done.is_set():
                return

    sys.setswitchinterval(1e-4)
    done = threading.Event()
    with (
        Team(MEMBERS, store=store, shadow=True, plugins=[NoEncoder()]) as team,
        ThreadPoolExecutor(3) as pool,
    ):
        busy = [pool.submit(keep_routing) for _ in range(3)]
        try:
            for _ in range(60 if os.environ.get("WHOKNOWS_FAULTS") == "long" else 6):
                in_children(lambda: route(f"A matter for worker {os.getpid()}"))
        finally:
            done.set()
        for each in busy:
            each.result()


def half_worked_out(store):
    """A child is forked just as another thread is working out a lazy attribute."""

    class Slow:
        @lazy
        def process(self):
            if os.getpid() == parent:
                has_begun.set()
                may_end.wait()
            return os.getpid()

    parent, has_begun, may_end = os.getpid(), threading.Event(), threading.Event()
    threading.Thread(target=lambda: Slow().process, daemon=True).start()
    has_begun.wait()
    in_children(lambda: Slow().process)
    may_end.set()


def application():
    """For `gunicorn --preload`, which makes this once and then forks its workers."""
    team = Team(MEMBERS, name="a", selector=lambda prompt: "forge", shadow=True, plugins=[NoEncoder()])
    queue = Queue([WHO_RAN_IT], name="q").start()
    team.route(chat("Before the fork"))
    ask(queue, "Before the fork")

    def respond(request, start_response):
        text = request["QUERY_STRING"]
        body = f"{team.route(chat(text), conversation=text).member}: {ask(queue.start(), text)}"
        start_response("200 OK", [("Worker", str(os.getpid()))])
        return [body.encode()]

    return respond


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
