import os

import pytest

from model_server import ModelServer

# Set before any framework is imported, and inherited by the processes that tests start.
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_TRACKING="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    OTEL_SDK_DISABLED="true",
    AGENT_FRAMEWORK_USER_AGENT_DISABLED="true",
)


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
