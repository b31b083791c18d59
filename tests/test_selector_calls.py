import asyncio
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from model_server import Handler
from whoknows.routing.selector import MOST_HUNG, acall, call


@pytest.fixture
def release():
    yield (event := threading.Event())
    event.set()


async def echo(prompt):
    await asyncio.sleep(0)
    return prompt


@pytest.mark.parametrize("way", [call, lambda *arguments: asyncio.run(acall(*arguments))])
def test_a_timeout_says_whose_it_is(way):
    async def slow(prompt):
        await asyncio.sleep(30)

    def impatient(prompt):
        raise TimeoutError("The client gave up.")

    with pytest.raises(TimeoutError, match=r"within 0\.05 seconds, which is the team's `timeout`"):
        way(slow, "", 0.05, "slow")
    with pytest.raises(TimeoutError, match="The client gave up"):
        way(impatient, "", 30, "slow")


def test_a_blocking_async_selector_stalls_no_other_team(release):
    async def blocking(prompt):
        await asyncio.sleep(0)
        release.wait()

    with pytest.raises(TimeoutError):
        call(blocking, "", 0.5, "blocks")
    assert [call(echo, "ledger", 30, team) for team in ("other", "blocks")] == ["ledger"] * 2


def test_a_selector_that_is_async_in_name_only_runs_calls_at_once():
    together = threading.Barrier(8)

    async def selector(prompt):
        return together.wait(30) if prompt else time.sleep(0.3)  # noqa: ASYNC251

    call(selector, "", 30, "in name only")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: call(selector, "go", 30, "in name only"), range(8))) == set(range(8))


def test_teams_share_an_async_client_with_open_connections(model_server, monkeypatch):
    monkeypatch.setattr(Handler, "protocol_version", "HTTP/1.1")
    client = openai.AsyncOpenAI(base_url=model_server.url, api_key="none", max_retries=0)

    async def selector(prompt):
        return (await client.chat.completions.create(model="m", messages=[])).choices[0].message.content

    assert call(selector, "", 30, "0") == "Done."
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda number: call(selector, "", 30, str(number % 2)), range(24))) == {"Done."}
    call(lambda _: client.close(), "", 30, "0")


@pytest.mark.parametrize("way", [call, lambda *arguments: asyncio.run(acall(*arguments))])
def test_hung_calls_are_bounded_for_each_team_until_they_return(way, release):
    threads = []

    def hung(prompt):
        threads.append(threading.current_thread())
        release.wait()

    for _ in range(3 * MOST_HUNG):
        with pytest.raises(TimeoutError):
            way(hung, "", 0.002, "hangs")
    assert way(str, "ledger", 30, "other") == "ledger"
    release.set()
    for thread in threads:
        thread.join()
    assert (len(threads), way(str, "ledger", 30, "hangs")) == (MOST_HUNG, "ledger")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_an_async_selector():
    call(echo, "", 30, "forks")
    child = multiprocessing.get_context("fork").Process(target=call, args=(echo, "", 30, "forks"))
    child.start()
    child.join()
    assert (child.exitcode, call(echo, "parent", 30, "forks")) == (0, "parent")
