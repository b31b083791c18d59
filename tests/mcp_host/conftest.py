from contextlib import closing

import pytest

from whoknows.queue import Queue


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for variable in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # An empty home has no text model, and n-grams will do.
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    return home


@pytest.fixture
def store():
    """The servers' store, as `whoknows queue` sees it."""
    with closing(Queue(store="mcp.db")) as queue:
        yield queue
