"""The stores that are served. A file may be made after the start, deleted, or replaced."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whoknows import StoreError, UsageError
from whoknows.adapting.encoders import EncoderLike
from whoknows.inspection import Inspection
from whoknows.queue import Queue, Receipt, SourceTurn
from whoknows_cli.inspector.web import Fields

_PAUSE = 0.5
_SOURCE = "webhook"


class Order(Fields):
    """What the webhook is sent."""

    queue: str
    to: str
    task: str
    context: str | None = None
    thread: str = "default"
    depth: Any = None
    """The queue judges it, so that a bad one gets the receipt that it gets everywhere."""


class Guests:
    """Delegates as a guest, so that the rules of whichever process has the target bind the work."""

    def __init__(self, store: str) -> None:
        self._store = store
        self._queues: dict[str, Queue] = {}
        """Kept open, since opening a store checks all of it. Only names in use, as a sender picks them."""
        self._kept, self._lock = ExitStack(), threading.Lock()

    def delegate(self, order: Order, key: str) -> Receipt:
        turn = SourceTurn.of(_SOURCE, order.thread, key)

        def send(queue: Queue) -> Receipt:
            return queue.delegate(order.to, order.task, turn=turn, context=order.context, depth=order.depth)

        if queue := self._queues.get(order.queue):
            return send(queue)
        with ExitStack() as opened:
            queue = opened.enter_context(closing(Queue(name=order.queue, store=self._store, guest=True)))
            receipt = send(queue)
            with self._lock:
                if (receipt.state == "queued" or receipt.duplicate) and order.queue not in self._queues:
                    self._queues[order.queue] = queue
                    self._kept.push(opened.pop_all())
            return receipt

    def close(self) -> None:
        self._kept.close()


@dataclass(frozen=True, slots=True)
class Opened:
    inspection: Inspection
    queue: Queue
    guests: Guests


class Store:
    """Looking never makes a store."""

    def __init__(self, location: str, encoder: EncoderLike | None = None) -> None:
        self._encoder = encoder
        self._path = None if "://" in location else Path(location).expanduser().absolute()
        self._location = str(self._path or location)
        self.name = str(self._path or "")
        """Safe to show, which a URL is not."""
        self.was_open = False
        self._identity: object = None
        self._opened: Opened | None = None
        self._closing, self._lock = ExitStack(), threading.Lock()

    def current(self) -> Opened | None:
        """What is at the store's location now, if anything."""
        with self._lock:
            if (identity := self._identify()) != self._identity:
                self._close()
                self._opened = self._open() if identity else None
                self._identity = identity
            return self._opened

    def close(self) -> None:
        with self._lock:
            self._close()

    def _identify(self) -> object:
        if not self._path:
            return self._location
        try:
            stat = self._path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StoreError(f"The store {self.name} cannot be read: {error.strerror}.") from error
        return (stat.st_dev, stat.st_ino) if stat.st_size else None

    def _open(self) -> Opened:
        with ExitStack() as stack:
            opened = Opened(
                stack.enter_context(closing(Inspection(self._location, encoder=self._encoder))),
                # With no targets it runs no work. It settles a dead worker's, or that would show as running.
                stack.enter_context(Queue(store=self._location)),
                stack.enter_context(closing(Guests(self._location))),
            )
            self._closing = stack.pop_all()
        self.name, self.was_open = opened.inspection.name, True
        return opened

    def _close(self) -> None:
        self._identity = self._opened = None
        self._closing.close()


class Stores:
    """Raises `StoreError` if one of the stores is there, but cannot be opened."""

    def __init__(self, locations: Sequence[str], encoder: EncoderLike | None = None) -> None:
        self.all = [Store(location, encoder) for location in locations]
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="whoknows-stores", daemon=True)
        self._watcher.start()
        try:
            for store in self.all:
                store.current()
        except BaseException:
            self.close()
            raise

    def at(self, place: int) -> Opened:
        if not 0 <= place < len(self.all):
            raise UsageError("There is no such store.")
        if opened := self.all[place].current():
            return opened
        raise StoreError(f"There is no store at {self.all[place].name}.")

    def first(self) -> Opened:
        return next(filter(None, (store.current() for store in self.all)), None) or self.at(0)

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        for store in self.all:
            store.close()

    def _watch(self) -> None:
        """Even with no page open, since SQLite's side files must be free for a store made in its place."""
        while not self._closed.wait(_PAUSE):
            for store in self.all:
                with suppress(StoreError):  # The next request is told.
                    store.current()
