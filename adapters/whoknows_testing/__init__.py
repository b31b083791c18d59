"""Helpers for testing code that uses whoknows. In `conftest.py`: `pytest_plugins = ["whoknows_testing"]`."""

from importlib.util import find_spec

if not (find_spec("pytest") and find_spec("time_machine")):
    raise ModuleNotFoundError(
        "whoknows_testing needs pytest and time-machine. Install whoknows with its extra: [testing]."
    )

from whoknows.adapting import NoEncoder
from whoknows_testing.fixtures import FakeClock, whoknows_clock, whoknows_store
from whoknows_testing.routing import assert_routes
from whoknows_testing.selector import ScriptedSelector

__all__ = ["FakeClock", "NoEncoder", "ScriptedSelector", "assert_routes", "whoknows_clock", "whoknows_store"]
