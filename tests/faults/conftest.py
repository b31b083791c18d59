"""`WHOKNOWS_FAULTS=long` runs the long form, and `WHOKNOWS_SEED` varies the random choices."""

import os
from contextlib import ExitStack, closing

import pytest

from stores import another_address, postgres, postgres_url, store  # noqa: F401
from whoknows.queue import Limits, Queue


@pytest.fixture
def size():
    """Picks between a test's quick and long sizes."""
    return lambda quick, long: long if os.environ.get("WHOKNOWS_FAULTS") == "long" else quick


@pytest.fixture
def seed():
    return int(os.environ.get("WHOKNOWS_SEED", 0))


@pytest.fixture
def open_queue(store):  # noqa: F811
    """Each queue is as in a process of its own, unless it is not `apart`."""

    def open_queue(*targets, store=store, apart=True, **limits):
        store = another_address(store) if apart else store
        return stack.enter_context(closing(Queue(targets, name="q", store=store, limits=Limits(**limits))))

    with ExitStack() as stack:
        yield open_queue
