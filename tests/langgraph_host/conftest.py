import shutil

import pytest

from langgraph_host.stage import DESCRIPTIONS, REQUESTS, Stage
from whoknows import Conditions, Team


@pytest.fixture
def stage(model_server):
    return Stage(model_server)


@pytest.fixture(scope="session")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    with Team(DESCRIPTIONS, name="office", store=folder / "team.db") as team:
        for number in range(30):
            for name, request in REQUESTS.items():
                chat = [{"id": f"{name} {number}", "role": "user", "content": request.format(number)}]
                team.route(chat, can_finish=True, selector=lambda _, name=name: name)
                chat.append({"role": "assistant", "name": name, "content": f"{name} is done."})
                answered = Conditions(done=frozenset({name}))
                team.route(chat, can_finish=True, conditions=answered, selector=lambda _: "FINISH")
    return folder


@pytest.fixture
def warm(learned):
    """The options of a team that knows who takes each of `REQUESTS`, and that one answer is enough."""
    shutil.copytree(learned, "warm")
    return {"name": "office", "store": "warm/team.db", "descriptions": DESCRIPTIONS}
