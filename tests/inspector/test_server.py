"""The guards, the queue's endpoints, the webhook and the command, over real HTTP."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from whoknows import hookimpl
from whoknows.queue import Limits, Queue, SourceTurn, Target
from whoknows_cli import app
from whoknows_cli.inspector import server, tasks, teams

ORDER = {"queue": "support", "to": "ledger", "task": "Refund invoice 7"}
STRICT = """
import time, whoknows

@whoknows.hookimpl
def whoknows_approve():
    time.sleep(0.2)
    return False
"""


def hook(client, key="order-7", **changes):
    return client.post("/delegations", json=ORDER | changes, headers={"Idempotency-Key": key})


def test_nothing_but_the_empty_page_is_given_without_the_token(connect):
    client = connect()
    del client.headers["Authorization"]
    paths = ["/delegations", *(f"/api{route.path}" for route in (*teams.routes([]), *tasks.routes([])))]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}):
        assert {client.post(path, headers=headers).status_code for path in paths} == {401}
    assert client.get("/api/tasks").status_code == 401
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]


def test_an_answer_is_not_held_back_for_an_acknowledgement(stack):
    listener = stack.enter_context(server._listen(0))
    stack.enter_context(socket.create_connection(listener.getsockname()))
    accepted = stack.enter_context(listener.accept()[0])
    assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_another_host_or_origin_is_refused_even_with_the_token(connect):
    client = connect()
    for headers, status in [
        ({"Host": "rebound.example"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # as through a tunnel
    ]:
        assert client.get("/api/stores", headers=headers).status_code == status


def test_only_a_held_task_can_be_read_and_an_answer_covers_the_step_that_was(connect, make_queue):
    queue, client = make_queue(), connect()
    steps = [("lawyer", "secret two \ud83d"), ("lawyer", "secret three")]
    task_id = queue.delegate("ledger", "secret one", turn=SourceTurn("boss"), then=steps).task_id
    queue.wait(task_id, stop_for_approval=True)
    which = {"store": 0, "task": task_id}
    assert "secret" not in client.get("/api/tasks").text + client.get("/api/task", params=which).text
    read = client.get("/api/task/text", params=which).json()
    assert (read["texts"]["task"], read["texts"]["previous"]) == (steps[0][1], "Result of secret one")

    as_read = which | {"revision": read["revision"]}
    assert client.post("/api/task/approve", json=as_read).is_success
    assert queue.wait(task_id, stop_for_approval=True).step == 2
    for answer in ("approve", "deny"):
        assert "has changed" in client.post(f"/api/task/{answer}", json=as_read).json()["error"]
    now = which | {"revision": queue.get(task_id).revision}
    assert client.post("/api/task/deny", json=now).json()["reason"] == "approval_denied"
    refused = client.get("/api/task/text", params=which)
    assert (refused.status_code, "secret" in refused.text) == (400, False)


def test_each_store_is_named_without_its_password_and_none_is_made(
    connect, make_queue, postgres, postgres_url
):
    make_queue(postgres_url).delegate("lawyer", "Sign", turn=SourceTurn("boss"))
    client = connect("store.db", postgres_url)
    missing, served = client.get("/api/stores").json()
    assert missing == {
        "name": str(Path.cwd() / "store.db"),
        "state": "missing",
        "teams": [],
        "held": 0,
        "pauses": [],
    }
    assert served["held"] == 1 and served["name"] == postgres_url.replace(
        f"whoknows:{postgres.password}@", ""
    )
    assert (client.get("/api/tasks").status_code, hook(client).status_code) == (503, 202)
    assert not Path("store.db").exists()


def test_a_webhook_runs_once_for_each_key(connect, make_queue, store):
    queue, client = make_queue(store), connect(store)
    first = hook(client, context="Paid twice")
    task_id = first.json()["taskId"]
    receipt = {"state": "queued", "taskId": task_id, "duplicate": False, "reason": "accepted"}
    assert (first.status_code, first.json()) == (202, receipt)
    assert queue.wait(task_id).result == "Result of Refund invoice 7\n\nContext:\nPaid twice"
    retry = hook(client, context="Paid twice")
    assert (retry.status_code, retry.json()) == (
        200,
        {"state": "completed", "taskId": task_id, "duplicate": True},
    )
    assert hook(client, "order-8", context="Paid twice").json()["taskId"] != task_id


def test_a_webhook_gets_the_queues_own_refusals_and_approvals(connect, make_queue):
    make_queue()
    client = connect()
    for changes, status, reason in [
        ({"to": "lawyer"}, 202, "awaiting_approval"),
        ({"to": "nobody"}, 422, "no_target"),
        ({"queue": "other"}, 422, "no_target"),
        ({"depth": 1}, 422, "too_deep"),
        ({"depth": "0"}, 422, "invalid_depth"),
        ({"task": "x" * 1_000_001}, 413, "too_large"),
    ]:
        response = hook(client, **changes)
        assert (response.status_code, response.json()["reason"]) == (status, reason)


def test_a_webhook_is_bound_by_the_hosts_limits_vetoes_and_approvers(connect, store):
    class Rules:
        @hookimpl
        def whoknows_veto(self, member):
            return member == "away"

        @hookimpl
        def whoknows_approve(self, job):
            return job.task == "Sign"

    targets = [Target(name, lambda job: "Done") for name in ("ledger", "away")]
    targets.append(Target("lawyer", lambda job: "Signed", cost="metered"))
    with Queue(targets, name="support", store=store, limits=Limits(size=50), plugins=[Rules()]) as queue:
        client = connect(store)
        for changes, outcome in [
            ({}, "Done"),
            ({"task": "x" * 51}, "too_large"),
            ({"to": "away"}, "no_target"),
            ({"to": "lawyer", "task": "Sign"}, "Signed"),
            ({"to": "lawyer", "task": "Sue"}, "approval_denied"),
        ]:
            task = queue.wait(hook(client, **changes).json()["taskId"])
            assert (task.result or task.reason) == outcome
            assert hook(client, **changes).json() == task.receipt(duplicate=True).to_json()


def test_a_webhook_cannot_undo_a_denial(connect, make_queue):
    queue, client = make_queue(), connect()
    denied = queue.deny(hook(client, to="lawyer").json()["taskId"])
    for to, status in [("lawyer", 200), ("ledger", 422)]:
        response = hook(client, to=to)
        assert (response.status_code, response.json()["reason"]) == (status, "approval_denied")
    approval = {"store": 0, "task": denied.task_id, "revision": denied.revision}
    assert client.post("/api/task/approve", json=approval).status_code == 400
    assert hook(client, "another-key", to="lawyer").json()["reason"] == "awaiting_approval"


def test_a_bad_request_is_told_why(connect, make_queue):
    queue, client = make_queue(), connect()
    key = {"Idempotency-Key": "k"}
    for response, cause in [
        (client.post("/delegations", json=ORDER), "Idempotency-Key"),
        (client.post("/delegations", content="{", headers=key), "Invalid JSON"),
        (client.post("/delegations", content="[" * 10_000, headers=key), "Invalid JSON"),
        (hook(client, task=7), "task: Input should be a valid string"),
        (hook(client, task=" "), "The task is empty"),
        (hook(client, approved=True), "approved: Extra inputs"),
        (hook(client, queue="\tprivate"), "A queue's name"),
        (client.get("/api/tasks?limit=0"), "limit:"),
        (client.get("/api/tasks?until=nan"), "until:"),
        (client.get("/api/overview?store=-1&team=support"), "no such store"),
        (client.get("/api/overview?team=support"), "not in the store"),
        (client.post("/api/task/cancel", json={"store": 0, "task": "abcd"}), "No task"),
    ]:
        assert response.status_code == 400 and cause in response.json()["error"]
    assert hook(client, task="x" * 8 * 2**20).text == "Content Too Large"
    assert queue.tasks() == []
    with_mark = json.dumps(ORDER).encode("utf-8-sig")
    assert client.post("/delegations", content=with_mark, headers=key).status_code == 202


def test_the_command_finds_the_default_store_and_heeds_an_installed_approver(tmp_path):
    Path("strict-1.dist-info").mkdir()
    Path("strict-1.dist-info/METADATA").write_text("Name: strict\n")
    Path("strict-1.dist-info/entry_points.txt").write_text("[whoknows]\nstrict = strict\n")
    Path("strict.py").write_text(STRICT)
    command = [sys.executable, "-m", "whoknows_cli", "inspect", "--port", "0"]
    home = {"XDG_DATA_HOME": str(tmp_path), "HOME": str(tmp_path)}
    with (
        Queue([Target("ledger", str, cost="metered")], name="support") as queue,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | home) as process,
    ):
        try:
            origin, token = process.stdout.readline().split()[1].split("/#token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=origin, headers=headers, timeout=60, trust_env=False) as client:
                assert queue.wait(hook(client).json()["taskId"]).reason == "approval_denied"
        finally:
            process.terminate()
    assert origin.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(("token", "cause"), [("short", "The token must be"), (None, "cannot be used")])
def test_the_command_says_why_it_cannot_start(make_team, token, cause):
    make_team()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ["inspect", "--store", "store.db", "--port", str(taken.getsockname()[1])]
        outcome = CliRunner().invoke(app, arguments, env={"WHOKNOWS_TOKEN": token}, catch_exceptions=False)
    assert (outcome.exit_code, cause in outcome.stderr) == (1, True)
