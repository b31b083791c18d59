"""Has the selector's model write example requests, once, so that a new team starts with some knowledge.

Workers share the batches by claims in the store. A claim is short, and is renewed while its call runs. So a
worker can wait for the others' batches, and take over those of one that was killed.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from anyio import from_thread, to_thread

from whoknows.directory.decision import Cost, text_of
from whoknows.errors import UsageError
from whoknows.routing.batches import Batch, batches
from whoknows.routing.examples_file import NotSaved, read_examples, save_examples
from whoknows.routing.replica import Replica
from whoknows.routing.selector import Selector, acall, call
from whoknows.store.examples import Examples, ExampleStore

log = logging.getLogger("whoknows")

AT_ONCE = 8  # calls
CLAIM = 5.0  # seconds
TURN_PATIENCE = 20.0
"""Seconds for which a turn's warm-up goes on once it has met a rate limit."""
PAUSE_AFTER_FAILURE = 300.0
FIRST_PAUSE = 1.0
WINDOW = 60.0
"""Providers count calls by the minute, so a limit that lasts longer is not one to wait for."""

# A selector may use any client, and each has its own classes of error. All name the status or the cause.
_RATE_LIMIT = re.compile(
    r"\b(?:429|503|529)\b|rate.?limit|too many requests|throttl|overloaded", re.IGNORECASE
)

Progress = Callable[[int, int], object]
Ask = Callable[[Selector, str, float, str], Awaitable[object]]


@dataclass(frozen=True, slots=True)
class WarmUp:
    """What `Team.warm_up` did."""

    examples: int
    """How many the team has now."""
    calls: int
    """Those that a rate limit turned away are not counted."""
    failed: tuple[str, ...]
    """The members whose batch was lost, or "instructions" or "nobody". The next warm-up tries again."""
    input_tokens: int
    """Tokens are counted only where the selector returned a `Reply`."""
    output_tokens: int
    seconds: float
    missing: tuple[str, ...] = ()
    """As `failed`, but all that still have no examples, such as those that a file lacks."""


def warm_up(
    replica: Replica, selector: Selector | None, timeout: float, file: Path | None, progress: Progress | None
) -> WarmUp:
    """On a loop of its own, since the caller's thread may be running one."""
    with from_thread.start_blocking_portal() as portal:
        return portal.call(awarm_up, replica, selector, timeout, file, progress, _call_as_sync_code)


async def awarm_up(
    replica: Replica,
    selector: Selector | None,
    timeout: float,  # noqa: ASYNC109 - it is for each call
    file: Path | None,
    progress: Progress | None,
    ask: Ask = acall,
) -> WarmUp:
    """Write the batches that are missing, however long a rate limit makes that take."""
    return await _Run(replica, selector, timeout, file, ask, _Pace()).run(progress)


class WarmUpInTurns:
    """The warm-up of `warm_up=True`. A user is waiting, and the turn will need the same model afterwards."""

    def __init__(self, replica: Replica, timeout: float, file: Path | None) -> None:
        self._replica, self._timeout, self._file = replica, timeout, file
        self._most_calls = math.inf
        self._uses_limit_until = -math.inf

    def before_turn(self, selector: Selector | None) -> None:
        if self._take_if_due(selector):
            with from_thread.start_blocking_portal() as portal:
                portal.call(self._run, selector, _call_as_sync_code)

    async def abefore_turn(self, selector: Selector | None) -> None:
        if self._take_if_due(selector):
            await self._run(selector, acall)

    def patient(self, selector: Selector) -> Selector:
        """`selector`, made to wait out a rate limit for as long as the warm-up's calls may be its cause."""
        if time.monotonic() > self._uses_limit_until:
            return selector

        async def ask(prompt: str) -> Any:
            backoff = _Backoff()
            while True:
                try:
                    return await acall(selector, prompt, self._timeout, self._replica.profile.name)
                except Exception as error:
                    pause = backoff.next_pause(error) if _is_rate_limit(error) else None
                    if pause is None or backoff.elapsed + pause >= self._timeout:
                        raise
                await asyncio.sleep(pause)

        return ask

    def _take_if_due(self, selector: Selector | None) -> bool:
        """True once in a process, and again if work was left. Turns that come meanwhile do not wait."""
        replica = self._replica
        if not (selector or self._file) or replica.store_fault or replica.warm_up_at > time.monotonic():
            return False
        replica.warm_up_at = math.inf
        return True

    async def _run(self, selector: Selector | None, ask: Ask) -> None:
        pace = _Pace(TURN_PATIENCE, self._most_calls)
        run = _Run(self._replica, selector, self._timeout, self._file, ask, pace)
        again_in, self._uses_limit_until = PAUSE_AFTER_FAILURE, math.inf
        try:
            await run.run()
        except Exception as error:
            if isinstance(error, UsageError) and not isinstance(error, NotSaved):
                raise
            # A team can route without examples. If its model is down, the turn will say so.
            log.warning("The warm-up failed.", exc_info=True)
        else:
            again_in = WINDOW if run.pending else math.inf
        finally:
            self._replica.warm_up_at = time.monotonic() + again_in
            self._uses_limit_until = time.monotonic() + WINDOW if run.done else -math.inf
        if run.done and pace.recovery:
            self._most_calls = max(pace.calls // 2, 1)  # Later turns leave half of the limit to users.
            await asyncio.sleep(pace.recovery)


class _Pace:
    """How many calls to make at once and when, going by what a rate limit has turned away.

    Args:
        patience: Seconds after the first sign of a limit, beyond which no call is started.
        most_calls: How many may get through in all.
    """

    def __init__(self, patience: float = math.inf, most_calls: float = math.inf) -> None:
        self._patience, self._most_calls = patience, most_calls
        self._at_once, self._deadline = AT_ONCE, math.inf
        self._backoff: _Backoff | None = None
        self.calls = 0
        self.recovery = 0.0
        """The seconds after which the limit should have room for another caller."""

    @property
    def allowed(self) -> int:
        return int(min(self._at_once, self._most_calls - self.calls))

    def pause_after(self, replies: Sequence[object]) -> float | None:
        """The seconds until the next calls, or None if there are to be no more."""
        limits = [reply for reply in replies if _is_rate_limit(reply)]
        through, now = len(replies) - len(limits), time.monotonic()
        self.calls += through
        if through and self._backoff:
            self.recovery = min(max(self.recovery, self._backoff.elapsed), WINDOW)
            self._backoff = None
        if not limits:
            return 0 if self.allowed and now < self._deadline else None
        self._at_once = max(self._at_once // 2, 1)
        self._deadline = min(self._deadline, now + self._patience)
        self._backoff = self._backoff or _Backoff()
        pause = self._backoff.next_pause(limits[0])
        if pause is not None and now + pause >= self._deadline:
            self.recovery = _retry_after(limits[0]) or WINDOW - self._backoff.elapsed
            return None
        return pause


class _Run:
    """One warm-up, from reading the file to saving it."""

    def __init__(
        self,
        replica: Replica,
        selector: Selector | None,
        timeout: float,
        file: Path | None,
        ask: Ask,
        pace: _Pace,
    ) -> None:
        self._replica, self._selector, self._timeout = replica, selector, timeout
        self._file, self._ask, self._pace = file, ask, pace
        self._profile = replica.profile
        self._store = ExampleStore(replica.database, self._profile.name)
        self._replies: list[object] = []
        self.pending: list[Batch] = []
        """Neither written nor lost yet."""
        self.done = 0
        """How many batches this worker and others have written or lost since the start."""

    async def run(self, progress: Progress | None = None) -> WarmUp:
        self._replica.check_writable()
        started = time.monotonic()
        self.pending = wanted = await asyncio.to_thread(self._start)
        while self._selector and self.pending:
            pause = await self._write_some(self._selector)
            self.done = len(wanted) - len(self.pending)
            if progress:
                progress(self.done, len(wanted))
            if pause is None:
                break
            await asyncio.sleep(pause)
        missing = await asyncio.to_thread(self._finish)
        failed = tuple(batch.label for batch in wanted if batch in missing)
        if failed:
            log.warning(
                "The warm-up of %s has no examples yet for %s.", self._profile.name, ", ".join(failed)
            )
        cost = Cost.of(self._replies, started)
        return WarmUp(
            examples=sum(map(len, self._replica.examples.values())),
            calls=self._pace.calls,
            failed=failed,
            input_tokens=cost.input_tokens,
            output_tokens=cost.output_tokens,
            seconds=cost.seconds,
            missing=tuple(batch.label for batch in missing),
        )

    def _start(self) -> list[Batch]:
        """Store the file's examples. Returns the batches for the selector to write."""
        if self._file and self._file.exists():
            written, given = self._store.written(), read_examples(self._file, self._profile)
            self._keep({batch: each for batch, each in given.items() if each != written.get(batch)})
        elif not self._selector:
            raise UsageError("A warm-up needs a selector to write the examples, or a file that has them.")
        return self._unwritten(batches(self._profile)) if self._selector else []

    async def _write_some(self, selector: Selector) -> float | None:
        """Returns the seconds until the next ones, or None to stop."""
        claimed = await asyncio.to_thread(self._claim)
        if not claimed:  # Other workers have the rest.
            return CLAIM / 20 if self.pending else 0
        replies = await self._ask_for(claimed, selector)
        self._replies += replies
        await asyncio.to_thread(self._settle, claimed, replies)
        pause = self._pace.pause_after(replies)
        errors = [reply for reply in self._replies if isinstance(reply, BaseException)]
        is_worth_waiting = pause is not None and any(map(_is_rate_limit, replies))
        if errors == self._replies and not is_worth_waiting:
            raise errors[0]
        return pause

    def _claim(self) -> list[Batch]:
        self.pending = self._unwritten(self.pending)
        free = (batch for batch in self.pending if self._store.claim(batch.id, CLAIM))
        return list(islice(free, self._pace.allowed))

    async def _ask_for(self, claimed: Sequence[Batch], selector: Selector) -> list[object]:
        """A reply or an error for each batch."""
        caller = f"{self._profile.name} warm-up"  # Calls of its own that hang must not bar the team's turns.
        asked = (self._ask(selector, batch.prompt(self._profile), self._timeout, caller) for batch in claimed)
        replies = asyncio.gather(*asked, return_exceptions=True)
        try:
            while not (await asyncio.wait([replies], timeout=CLAIM / 4))[0]:
                await asyncio.to_thread(self._store.renew, [batch.id for batch in claimed], CLAIM)
            return list(replies.result())
        finally:
            replies.cancel()

    def _settle(self, claimed: Sequence[Batch], replies: Sequence[object]) -> None:
        written = {}
        for batch, reply in zip(claimed, replies, strict=True):
            examples = batch.read(text_of(reply) or "", self._profile)
            if examples is None:
                self._store.release(batch.id)
            else:
                written[batch.id] = examples
            if not _is_rate_limit(reply):
                self.pending = [each for each in self.pending if each != batch]
        self._keep(written)

    def _finish(self) -> list[Batch]:
        """Save the file. Returns the batches that are still missing."""
        self._replica.refresh()
        if self._file:
            save_examples(self._file, self._profile, self._store.written())
        return self._unwritten(batches(self._profile))

    def _unwritten(self, among: Sequence[Batch]) -> list[Batch]:
        written = self._store.written()
        return [batch for batch in among if batch.id not in written]

    def _keep(self, examples: dict[str, Examples]) -> None:
        if examples:
            self._replica.change(lambda _: self._store.put(examples), load=False)


async def _call_as_sync_code(selector: Selector, prompt: str, seconds: float, team: str) -> object:
    """An async selector's connections must be opened on the loop that the team's turns will use."""
    return await to_thread.run_sync(call, selector, prompt, seconds, team, abandon_on_cancel=True)


# Rate limits


def _is_rate_limit(reply: object) -> bool:
    return isinstance(reply, Exception) and bool(_RATE_LIMIT.search(f"{type(reply).__name__} {reply}"))


class _Backoff:
    """The pauses of one caller, from the first call that a limit turns away until one gets through."""

    def __init__(self) -> None:
        self._started, self._pause = time.monotonic(), FIRST_PAUSE

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def next_pause(self, error: object) -> float | None:
        """None if the limit has outlasted its window, or the provider says that it will."""
        asked, left = _retry_after(error) or 0, WINDOW - self.elapsed
        if left < 0 or asked > WINDOW:
            return None
        pause = max(asked, min(self._pause, left))
        self._pause *= 2
        return pause


def _retry_after(error: object) -> float | None:
    """The seconds in the Retry-After header of the response that an error holds, if it has one."""
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    try:
        return float(headers.get("Retry-After", ""))
    except ValueError:
        return None
