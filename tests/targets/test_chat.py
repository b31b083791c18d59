import json
import socket
import threading
from pathlib import Path

import pytest

from model_server import Handler
from whoknows_cli.model_server import is_this_machine
from whoknows_cli.targets import Settings, TaskOptions, chat, check_availability


@pytest.fixture
def server(model_server):
    """The scripted server, with a list of models and a record of each request's headers."""

    class Listing(Handler):
        def do_GET(self):
            self.send(
                200, json.dumps({"data": [{"id": name} for name in ("an-embedder", "first", "second")]})
            )

        def send(self, status, body):
            model_server.headers = str(self.headers)
            body = body.replace('"prompt_tokens": 1,', '"prompt_tokens": 2048,')
            super().send(status, body.replace('"stop"', '"length"') if "long" in body else body)

    model_server.RequestHandlerClass = Listing
    return model_server


async def test_a_server_says_which_models_it_has(server):
    assert (await check_availability(Settings(url=server.url))).models[1:] == ["first", "second"]
    assert (await check_availability(Settings(url=server.url, model="mine"))).models == ["mine"]
    assert (
        "NO_SUCH_KEY is not set"
        in (await check_availability(Settings(url=server.url, api_key_env="NO_SUCH_KEY"))).problem
    )


def test_a_reply_that_is_a_list_of_parts_is_read_without_its_reasoning(bench, server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
    server.script = lambda _: {"content": [thinking, {"type": "text", "text": "It is 4."}]}
    assert bench.run(url=server.url).result == "It is 4."


def test_only_a_free_server_has_its_model_guessed(bench, server):
    assert bench.run(url=server.url).result == "Done."
    task_id = bench.queue.approve(bench.send(url=server.url, cost="metered")).task_id
    assert bench.queue.wait(task_id).reason == "dispatch_failed"
    assert [request["model"] for request in server.requests] == ["first"]


def test_a_server_gets_its_own_key_and_no_other(bench, server, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "secret-for-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-one\nAuthorization: Bearer secret-two")
    monkeypatch.setenv("MY_KEY", "mine")
    Path("a.md").write_text("```\nKEY=secret-for-openai")
    bench.run(options=TaskOptions(files=("a.md",)), url=server.url)
    assert "secret" not in server.headers
    assert (
        server.requests[0]["messages"][0]["content"]
        == "File a.md:\n````\n```\nKEY=[key withheld]\n````\n\nGo"
    )
    bench.run(url=server.url, api_key_env="MY_KEY")
    assert ("Bearer mine" in server.headers, "secret" in server.headers) == (True, False)


@pytest.mark.parametrize(
    ("host", "is_local"),
    [
        *((host, True) for host in ("localhost", "a.localhost", "127.0.1.1", "::1", "0.0.0.0")),
        ("a.example", False),
    ],
)
def test_every_name_for_this_machine_is_kept_from_a_proxy(host, is_local):
    assert is_this_machine(host) is is_local


async def test_an_address_that_the_client_refuses_is_that_targets_problem():
    assert "cannot be used" in (await check_availability(Settings(url="http://127.0.0.999/v1"))).problem


@pytest.mark.parametrize(
    ("reply", "reason", "requests"),
    [
        (429, "retry_limit_exceeded", 3),
        (500, "dispatch_failed", 1),
        ({"content": None}, "dispatch_failed", 1),
    ],
)
def test_only_work_that_was_turned_away_is_sent_again(bench, server, reply, reason, requests):
    server.script = lambda request: reply
    assert (bench.run(url=server.url).reason, len(server.requests)) == (reason, requests)


def test_a_server_that_is_down_is_tried_again(bench):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        task = bench.run(url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1", model="m")
    assert (task.reason, bench.errors[0].startswith("Nothing answers")) == ("retry_limit_exceeded", True)


def test_a_cut_off_answer_says_so_and_half_a_character_does_no_harm(bench, server):
    server.script = lambda request: "A long \ud83d"
    assert bench.run(url=server.url).result.startswith("A long ?\n\n[The model reached its length limit")


def test_a_cancelled_request_frees_the_target(bench, server):
    asked, released = threading.Event(), threading.Event()
    server.script = lambda request: (
        "Done." if asked.is_set() else (asked.set(), released.wait(30), "Late")[-1]
    )
    task_id = bench.send(url=server.url)
    assert asked.wait(30)
    bench.queue.cancel(task_id)
    assert bench.run(url=server.url).result == "Done."
    released.set()


def test_an_answer_says_if_the_server_dropped_part_of_the_request(bench, server):
    results = [bench.run("word " * count, url=server.url).result for count in (2000, 5000)]
    assert results == ["Done.", "Done." + chat.PARTLY_READ]
