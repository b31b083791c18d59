"""A clock and a store for one test."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta

import pytest
import time_machine


class FakeClock:
    """The wall clock, which tasks age by. It stands still until it is advanced."""

    def __init__(self, shift: Callable[[timedelta], None]) -> None:
        self._shift = shift

    def advance(self, seconds: float = 0, *, minutes: float = 0, hours: float = 0, days: float = 0) -> None:
        """Move on. A queue's `recover()` then settles whatever has grown too old."""
        self._shift(timedelta(seconds=seconds, minutes=minutes, hours=hours, days=days))


@pytest.fixture
def whoknows_clock() -> Iterator[FakeClock]:
    """Stops `time.time` and `datetime.now` in this process, for the length of the test."""
    with time_machine.travel(time.time(), tick=False) as traveller:
        yield FakeClock(traveller.shift)


@pytest.fixture(autouse=True)
def whoknows_store(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> str:
    """The path of an empty store, which is the default during this test and in its child processes.

    Every test gets one unasked, or a test that forgot it would teach the developer's real team.
    """
    store = str(tmp_path_factory.mktemp("whoknows") / "store.db")
    monkeypatch.setenv("WHOKNOWS_STORE", store)
    return store
