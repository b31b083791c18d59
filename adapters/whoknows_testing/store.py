"""A store for one test."""

import pytest


@pytest.fixture(autouse=True)
def whoknows_store(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> str:
    """The path of an empty store, which is the default during this test and in its child processes.

    Every test gets one unasked, or a test that forgot it would teach the developer's real team.
    """
    store = str(tmp_path_factory.mktemp("whoknows") / "store.db")
    monkeypatch.setenv("WHOKNOWS_STORE", store)
    return store
