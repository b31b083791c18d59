"""Lets a step be written once, and run both with and without an event loop.

A step is a generator. Wherever it would wait, it yields the two ways to make that call, and gets back the
result or the error.
"""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any, TypeVar, cast

__all__ = ["Steps", "arun", "blocking", "call", "run"]

T = TypeVar("T")

Steps = Generator[tuple[Callable[[], Any], Callable[[], Awaitable[Any]]], Any, T]


def call(sync: Callable[..., T], twin: Callable[..., Awaitable[T]], /, *args: Any, **named: Any) -> Steps[T]:
    """Wait for `sync`, or on an event loop for its async `twin`."""
    return cast(T, (yield partial(sync, *args, **named), partial(twin, *args, **named)))


def blocking(work: Callable[..., T], /, *args: Any, **named: Any) -> Steps[T]:
    """For work that has no async form. On an event loop it gets a thread."""
    return call(work, partial(asyncio.to_thread, work), *args, **named)


def run(steps: Steps[T]) -> T:
    """Take `steps` without an event loop."""
    resume: Callable[[], Any] = partial(next, steps)
    with closing(steps):
        while True:
            try:
                sync, _ = resume()
            except StopIteration as end:
                return cast(T, end.value)
            try:
                resume = partial(steps.send, sync())
            except Exception as error:
                resume = partial(steps.throw, error)


async def arun(steps: Steps[T]) -> T:
    """Take `steps` on the running event loop."""
    resume: Callable[[], Any] = partial(next, steps)
    with closing(steps):
        while True:
            try:
                _, twin = resume()
            except StopIteration as end:
                return cast(T, end.value)
            try:
                resume = partial(steps.send, await twin())
            except Exception as error:
                resume = partial(steps.throw, error)
