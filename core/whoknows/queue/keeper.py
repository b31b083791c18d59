"""The thread that does what time and other processes call for: leases, deadlines, recovery, wake-ups."""

import logging
import threading
import time

from whoknows.errors import StoreError
from whoknows.queue.dispatcher import Dispatcher
from whoknows.queue.ledger import Ledger
from whoknows.queue.lobby import Lobby
from whoknows.queue.states import UNNAMED

log = logging.getLogger("whoknows")

TICK = 1.0  # Also the longest that a lost wake-up can delay work.


class Keeper:
    def __init__(self, dispatcher: Dispatcher, lobby: Lobby) -> None:
        self._dispatcher, self._lobby = dispatcher, lobby
        self._tick = min(TICK, dispatcher.limits.lease / 6)
        self._wake = threading.Event()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stopped = False
        self._renewed_at = 0.0
        self._last_round: float | None = None
        """On the store's clock."""
        self._lenient_until = 0.0

    def start(self) -> None:
        with self._lock:
            if self._thread is None and not self._stopped:
                self._dispatcher.database.listen(self._wake.set)
                self._thread = threading.Thread(target=self._keep, name="whoknows-keeper", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        self._wake.set()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def renew(self) -> None:
        """Extend this process's leases, if a third of their time has gone."""
        dispatcher, now = self._dispatcher, time.time()
        if 0 <= now - self._renewed_at < dispatcher.limits.lease / 3:
            return

        def extend(ledger: Ledger) -> list[bool]:
            lease = dispatcher.limits.lease
            if dispatcher.scope.startswith(UNNAMED):
                ledger.register(dispatcher.scope, list(dispatcher.targets.values()), lease)
            for task in list(self._lobby.reserved.values()):
                ledger.tables.extend(task, ledger.now, lease)
            return [ledger.tables.extend(attempt.claimed, ledger.now, lease) for attempt in attempts]

        attempts = dispatcher.attempts()
        for attempt, held in zip(attempts, dispatcher.commit(extend), strict=True):
            if not held and not attempt.finished:
                attempt.job.cancel()
        self._renewed_at = now

    def recover(self) -> None:
        # Renew first: after a pause, such as a laptop's sleep, this process is not among the dead.
        self.renew()
        self._dispatcher.commit(Ledger.rescue)
        self._prune()

    def look(self) -> None:
        """Catch up with what other processes have done."""
        dispatcher, scope = self._dispatcher, self._dispatcher.scope
        tables = dispatcher.tables
        running = [attempt.job.task_id for attempt in dispatcher.attempts()]
        for task in tables.halted([*dispatcher.waiters.task_ids(), *running]):
            dispatcher.notice(task)
        if dispatcher.claiming and dispatcher.targets and not scope.startswith(UNNAMED):
            self._lobby.look(dispatcher.targets)
        # Read before writing, so that idle workers do not queue up for the write lock.
        open_lanes = [
            lane
            for target in list(dispatcher.targets.values())
            if dispatcher.claiming and target.run
            for lane in tables.waiting_lanes(scope, target.name)
            if len(tables.slots(lane)) < target.capacity
        ]
        if open_lanes:
            dispatcher.commit(lambda ledger: ledger.lanes.update(open_lanes))

    def _keep(self) -> None:
        next_tick, complaint = time.monotonic(), ""
        while not self._stopped:
            self._wake.clear()
            try:
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + self._tick
                    self._make_round()
                    complaint = ""
                self.look()
            except StoreError as error:
                self._be_lenient()
                if str(error) != complaint:  # Once an outage, not once a second.
                    log.warning("The queue's upkeep failed, and will be tried again. %s", error)
                complaint = str(error)
            except Exception:
                log.exception("The queue's upkeep failed, and will be tried again")
            if not self._stopped:
                self._wake.wait(max(0, next_tick - time.monotonic()))

    def _make_round(self) -> None:
        self._dispatcher.resolve_doubts()
        self.renew()
        self._dispatcher.commit(self._rescue)
        self.renew()  # Again, if the clock has just been seen to jump.
        self._enforce_timeouts()
        self._prune()

    def _rescue(self, ledger: Ledger) -> None:
        lease = self._dispatcher.limits.lease
        if self._last_round is not None and not 0 <= ledger.now - self._last_round < lease / 3:
            self._be_lenient()
        self._last_round = ledger.now
        if time.monotonic() >= self._lenient_until:
            ledger.rescue()

    def _be_lenient(self) -> None:
        """After an outage, a pause or a jump of the clock, the living first get time to renew."""
        self._renewed_at, self._lenient_until = 0.0, time.monotonic() + self._dispatcher.limits.lease / 2

    def _prune(self) -> None:
        while self._dispatcher.commit(Ledger.prune):
            self.renew()

    def _enforce_timeouts(self) -> None:
        for attempt in self._dispatcher.attempts():
            if time.monotonic() >= attempt.deadline and not attempt.job.cancelled:
                attempt.time_out()
