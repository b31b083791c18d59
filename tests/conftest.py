import functools
import gc
import os
import ssl

import pytest

from model_server import ModelServer
from no_telemetry import NO_TELEMETRY

# Set before any framework is imported, and inherited by the processes that tests start.
os.environ.update(NO_TELEMETRY)
pytest.register_assert_rewrite("conformance.cases")

# The tests make thousands of model clients, and each would spend 25 ms on reading the same certificates.
ssl.create_default_context = functools.cache(ssl.create_default_context)

collect_ignore = ["sdks"]  # They run from an environment of their own: `.venv/sdks/bin/pytest tests/sdks`.


def pytest_collection_finish():
    """The frameworks are imported by now, and the garbage collector need not walk through them again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, so each has its own default store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WHOKNOWS_STORE", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / ".data"))


@pytest.fixture
def model_server():
    with ModelServer() as server:
        yield server
