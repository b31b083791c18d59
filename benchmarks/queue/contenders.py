"""Each queue behind one interface, through its public API and with every acknowledged write synced.

Each uses its own worker where it has one. Those that poll do so every 10 ms, far more often than
by default. Imports are late, so that a round loads only its own contender.
"""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

POLL = 0.01

Work = Callable[[str], str]


class Contender(ABC):
    @abstractmethod
    def __init__(self, store: str, work: Work, workers: int) -> None:
        """Open `store`, and start `workers` that call `work` with each task's text. There may be none."""

    @abstractmethod
    def put(self, text: str) -> None: ...

    @abstractmethod
    def has_finished(self, count: int) -> bool:
        """Whether the store says that all `count` tasks are done."""

    def produce(self, shares: Sequence[Sequence[str]]) -> None:
        """One producer for each share, which waits for each task to be acknowledged."""
        with ThreadPoolExecutor(len(shares)) as pool:
            list(pool.map(lambda share: [self.put(text) for text in share], shares))


class Whoknows(Contender):
    def __init__(self, store: str, work: Work, workers: int) -> None:
        from whoknows.queue import Queue, SourceTurn, Target

        targets = [Target("worker", lambda job: work(job.task), capacity=workers)] if workers else []
        self._queue, self._turn = Queue(targets, name="benchmark", store=store).start(), SourceTurn

    def put(self, text: str) -> None:
        receipt = self._queue.delegate("worker", text, turn=self._turn("producer"))
        assert receipt.state == "queued"

    def has_finished(self, count: int) -> bool:
        return not self._queue.tasks(status="running", limit=1)


class Huey(Contender):
    def __init__(self, store: str, work: Work, workers: int) -> None:
        from huey import SqliteHuey

        self._huey = SqliteHuey(filename=store, fsync=True, timeout=60)
        self._task = self._huey.task(name="work")(lambda text: work(text))
        if workers:
            self._huey.create_consumer(
                workers=workers, periodic=False, initial_delay=POLL, max_delay=POLL, backoff=1
            ).start()

    def put(self, text: str) -> None:
        self._task(text)

    def has_finished(self, count: int) -> bool:
        return bool(self._huey.result_count() == count)


class Litequeue(Contender):
    def __init__(self, store: str, work: Work, workers: int) -> None:
        from litequeue import LiteQueue

        self._queue = queue = LiteQueue(store)
        queue.conn.execute("PRAGMA synchronous = FULL")

        def serve() -> None:
            if message := queue.pop():
                work(message.data)
                queue.done(message.message_id, claim_id=message.claim_id)
            else:
                time.sleep(POLL)

        _for_ever(serve, workers)

    def put(self, text: str) -> None:
        self._queue.put(text)

    def has_finished(self, count: int) -> bool:
        return bool(self._queue.done_count() == count)


class PersistQueue(Contender):
    def __init__(self, store: str, work: Work, workers: int) -> None:
        from persistqueue import SQLiteAckQueue

        self._queue = queue = SQLiteAckQueue(store, multithreading=True, timeout=60)

        def serve() -> None:
            item = queue.get(raw=True)
            work(item["data"])
            queue.ack(id=item["pqid"])

        _for_ever(serve, workers)

    def put(self, text: str) -> None:
        self._queue.put(text)

    def has_finished(self, count: int) -> bool:
        return bool(self._queue.acked_count() == count)


class Dbos(Contender):
    def __init__(self, store: str, work: Work, workers: int) -> None:
        from dbos import DBOS

        DBOS(
            config={
                "name": "benchmark",
                "system_database_url": store,
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )
        self._dbos, self._workflow = DBOS, DBOS.workflow(name="work")(lambda text: work(text))
        DBOS.launch()
        # With a limit on concurrency it starts only that many a poll, so it is given none.
        self._queue = DBOS.register_queue("benchmark", polling_interval_sec=POLL)

    def put(self, text: str) -> None:
        self._queue.enqueue(self._workflow, text)

    def has_finished(self, count: int) -> bool:
        return not self._dbos.list_workflows(status=["ENQUEUED", "PENDING"], limit=1)


class AsyncContender(Contender):
    """Its producers and workers are tasks in one event loop."""

    def __init__(self, store: str, work: Work, workers: int) -> None:
        self._loop = asyncio.new_event_loop()
        _for_ever(self._loop.run_forever, 1)
        self._run(self.open(store, work, workers))

    @abstractmethod
    async def open(self, store: str, work: Work, workers: int) -> None: ...

    @abstractmethod
    async def aput(self, text: str) -> None: ...

    def put(self, text: str) -> None:
        self._run(self.aput(text))

    def produce(self, shares: Sequence[Sequence[str]]) -> None:
        async def producer(share: Sequence[str]) -> None:
            for text in share:
                await self.aput(text)

        for running in [asyncio.run_coroutine_threadsafe(producer(share), self._loop) for share in shares]:
            running.result()

    def _run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


class Procrastinate(AsyncContender):
    async def open(self, store: str, work: Work, workers: int) -> None:
        from procrastinate import App, PsycopgConnector

        self._app = app = App(connector=PsycopgConnector(conninfo=store, min_size=4, max_size=16))

        async def run(text: str) -> None:
            work(text)

        self._task = app.task(name="work")(run)
        await app.open_async()
        await app.schema_manager.apply_schema_async()
        self._worker = asyncio.create_task(
            app.run_worker_async(
                concurrency=workers, fetch_job_polling_interval=POLL, install_signal_handlers=False
            )
        )

    async def aput(self, text: str) -> None:
        await self._task.defer_async(text=text)

    def has_finished(self, count: int) -> bool:
        return not self._run(self._app.job_manager.list_jobs_async(status="doing"))


class Pgqueuer(AsyncContender):
    async def open(self, store: str, work: Work, workers: int) -> None:
        import asyncpg
        from pgqueuer import AsyncpgPoolDriver, Queries, QueueManager

        # By default the pool spends a round trip on resetting a connection after each use.
        pool = await asyncpg.create_pool(store, min_size=4, max_size=16, reset=lambda _: asyncio.sleep(0))
        self._queries = Queries(AsyncpgPoolDriver(pool))
        await self._queries.install()
        manager = QueueManager(self._queries)

        @manager.entrypoint("work")
        async def run(job: Any) -> None:
            work(job.payload.decode())

        # Its own batches and concurrency, which are faster than one task at a time.
        self._worker = asyncio.create_task(manager.run())

    async def aput(self, text: str) -> None:
        await self._queries.enqueue("work", text.encode())

    def has_finished(self, count: int) -> bool:
        return not self._run(self._queries.queue_size())


def _for_ever(step: Callable[[], object], threads: int) -> None:
    def loop() -> None:
        while True:
            step()

    for _ in range(threads):
        threading.Thread(target=loop, daemon=True).start()


CONTENDERS: dict[str, type[Contender]] = {
    "whoknows": Whoknows,
    "huey": Huey,
    "litequeue": Litequeue,
    "persist-queue": PersistQueue,
    "DBOS": Dbos,
    "procrastinate": Procrastinate,
    "pgqueuer": Pgqueuer,
}
