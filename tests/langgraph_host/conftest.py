import pytest

from langgraph_host.stage import Stage


@pytest.fixture
def stage(model_server):
    return Stage(model_server)
