import os

import pytest

from model_server import ModelServer
from no_telemetry import NO_TELEMETRY

# Set before any framework is imported, and inherited by the processes that tests start.
os.environ.update(NO_TELEMETRY)
pytest.register_assert_rewrite("conformance.cases")

collect_ignore = ["sdks"]  # They run from an environment of their own: `.venv/sdks/bin/pytest tests/sdks`.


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
