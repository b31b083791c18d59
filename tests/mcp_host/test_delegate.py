"""Each test starts a real server, which takes a second or two, so each follows a whole story."""

import asyncio
import json
import socket
import sys
from pathlib import Path

from mcp_host.harness import User, configure, connect, on_wire, read, release, runs, until, worker, write

TURN = "a-turn-of-16-letters"


async def test_targets_files_chains_and_keys(model_server, monkeypatch, store):
    monkeypatch.setenv("PAID_KEY", key := "sk-0123456789abcdef")
    model_server.script = lambda request: f"{request['model']} read: {request['messages'][0]['content']}"
    write("notes.txt", "Ünïcode notes".encode())
    options = configure(
        local={
            "url": model_server.url,
            "cost": "free",
            "models": ["small", "big:7b"],
            "description": "Prose",
        },
        paid={"url": model_server.url, "api_key_env": "PAID_KEY"},
        script=worker("script", env=["PAID_KEY"]),
        gone={"command": ["no-such-program"], "cost": "free"},
    )
    async with connect(*options) as client:
        tools = {
            tool.name: list(on_wire(tool)["inputSchema"]["properties"])
            for tool in (await client.session.list_tools()).tools
        }
        assert tools == {
            "targets": [],
            "delegate": [
                *("target", "task", "kind", "reason", "model", "cwd", "files", "context", "then"),
                *("returnTo", "returnSession", "depth", "sourceRunId"),
            ],
            "run_status": ["run_id"],
            "report": ["run_id", "result"],
        }
        listed = (await client.call("targets"))["targets"]
        assert [(t["id"], t["cost"], t["models"], t["available"], t["busy"]) for t in listed] == [
            ("local", "free", ["small", "big:7b"], True, False),
            ("paid", "unknown", [], True, False),
            ("script", "free", [], True, False),
            ("gone", "free", [], False, False),
        ]

        reply = await client.delegate("local", "Sum up", files=["notes.txt"], context='{"a": 1}', model=None)
        assert (reply["state"], reply["duplicate"], reply["run_id"]) == ("completed", False, reply["taskId"])
        assert reply["result"].startswith("small read: File notes.txt:\n```\nÜnïcode notes\n```\n\nSum up")
        assert reply["result"].endswith('Context:\n{"a": 1}')

        chain = await client.delegate("Script", "Draft $(x)", files=["notes.txt"], then=["local:big:7b"])
        assert chain["result"].startswith("big:7b read: ")
        assert chain["result"].endswith(f"script did: Draft $(x)\n\nFiles:\n{Path.cwd() / 'notes.txt'}")
        broken = await client.delegate("script", "Draft", then=["gone"])
        assert (broken["reason"], broken["previous_result"]) == ("dispatch_failed", "script did: Draft")
        assert "no-such-program is not installed" in broken["error"]

        leaks = [await client.delegate("script", task) for task in ("leak", "leak and fail", f"use {key}")]
        assert "out of cheese" in leaks[1]["error"]
        assert all("[key withheld]" in json.dumps(reply) for reply in leaks)
        assert key not in json.dumps([leaks, store.export()])
        assert (await client.call("run_status"))["results"] == []


async def test_bad_requests_are_refused_before_anything_is_queued(store):
    write("work/photo.png", b"\x89PNG\0")
    options = configure(script=worker("script", model="m"), reader={"agent": "opencode"}, mcp=worker("mcp"))
    async with connect(*options, "--workspace", "work") as client:
        for arguments, message in [
            ({"files": ["missing.txt"]}, "does not exist"),
            ({"files": ["photo.png"]}, "is binary"),
            ({"files": ["../whoknows.toml"]}, "outside the workspace"),
            ({"cwd": ".."}, "outside the workspace"),
            ({"task": " "}, "task is empty"),
            ({"kind": "dance"}, "code-edit"),
            ({"model": "--yolo"}, "has no model"),
            ({"returnSession": "--last"}, "returnSession"),
            ({"then": ["reader"], "kind": "docs"}, "edits cannot be kept inside cwd"),
        ]:
            assert message in await client.refusal(
                "delegate", **{"target": "script", "task": "Go"} | arguments
            )
        for arguments, reason in [
            *(({"depth": depth}, "invalid_depth") for depth in (-1, "0", 0.5, False, 2**53)),
            ({"depth": 1}, "too_deep"),
            ({"sourceRunId": "short"}, "source_run_invalid"),
            ({"target": "scrip"}, "no_target"),
            ({"target": None}, "no_target"),
            ({"then": ["nobody"]}, "no_target"),
            ({"target": "mcp"}, "self"),
            ({"task": "x" * 1_000_001}, "too_large"),
        ]:
            reply = await client.call("delegate", **{"target": "script", "task": "Go"} | arguments)
            assert (reply["state"], reply["reason"]) == ("failed", reason), arguments
        assert "no run" in await client.refusal("run_status", run_id="beef")
        assert "no inbox" in await client.refusal("report", run_id="beef", result="Done")
    assert store.tasks() == []


async def test_what_is_a_duplicate(store):
    async with connect(*configure(script=worker("script"))) as client:
        calls = [asyncio.create_task(client.delegate("script", "hold")) for _ in range(2)]
        await until(lambda: len(client.notices) >= 2)
        assert client.notices[0] in ("script: running", "script: dispatching")
        assert (await client.call("targets"))["targets"][0]["busy"]
        unwanted = [await client.delegate("script", "Tidy", returnTo="none") for _ in range(2)]
        assert [(reply["reason"], reply["duplicate"]) for reply in unwanted] == [
            ("target_busy", False),
            ("target_busy", True),
        ]
        release()
        first, second = await asyncio.gather(*calls)
        assert (first["run_id"], first["result"]) == (second["run_id"], second["result"])
        assert first["duplicate"] != second["duplicate"]
        assert not (await client.delegate("script", "hold"))["duplicate"]

        assert store.get(unwanted[0]["run_id"]).state == "completed"
        assert (await client.call("run_status"))["results"] == []
        assert not (await client.delegate("script", "Tidy", returnTo="none"))["duplicate"]

        replies = [
            await client.delegate("script", "Go", sourceRunId=turn) for turn in (TURN, TURN, TURN + "2")
        ]
        assert [(reply["duplicate"], reply["result"]) for reply in replies] == [
            (duplicate, "script did: Go") for duplicate in (False, True, False)
        ]
    assert len(runs()) == 6


async def test_the_user_is_asked_for_each_paid_step_and_for_a_missing_target(store):
    user = User("decline", False, "cancel", True, True, "decline", "script", "decline")
    options = configure(paid=worker("paid", "metered"), odd=worker("odd", "unknown"), script=worker("script"))
    async with connect(*options, user=user) as client:
        for target in ("paid", "odd"):
            reply = await client.delegate(
                target, "Go\nTask: \x1b[2J", kind="tests", sourceRunId=TURN + target
            )
            assert (reply["state"], reply["reason"]) == ("failed", "approval_denied")
        assert user.questions[0].message.splitlines() == [
            "Send this tests task to paid? Its cost is metered.",
            f"May edit in: {json.dumps(str(Path.cwd()))}",
            r'Task: "Go\nTask: \u001b[2J"',
        ]
        again = await client.delegate("odd", "Go\nTask: \x1b[2J", sourceRunId=TURN + "paid")
        assert (again["reason"], len(user.questions), runs()) == ("approval_denied", 2, [])

        dismissed = await client.delegate("paid", "Go")
        assert dismissed["reason"] == "awaiting_approval"
        assert (await client.call("run_status", run_id=dismissed["run_id"]))["result"] == "paid did: Go"
        chain = await client.delegate("paid", "Draft", then=["odd"])
        assert (chain["reason"], chain["previous_result"]) == ("approval_denied", "paid did: Draft")

        picked = [await client.call("delegate", task="Pick", sourceRunId=TURN) for _ in range(2)]
        assert [(reply["target"], reply["duplicate"]) for reply in picked] == [
            ("script", False),
            ("script", True),
        ]
        assert on_wire(user.questions[-1])["requestedSchema"]["properties"]["answer"]["enum"] == [
            "paid",
            "odd",
            "script",
        ]
        assert (await client.call("delegate", task="Pick"))["reason"] == "approval_denied"
        assert (await client.delegate("auto", "Anything"))["target"] == "script"
    assert user.answers == []


async def test_auto_learns_from_named_targets_and_passes_over_those_that_are_down(model_server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = {"url": f"http://127.0.0.1:{unused.getsockname()[1]}/v1", "cost": "free"}
        up = {"url": model_server.url, "cost": "free", "model": "m"}
        work = {"ledger": "Refund invoice {}", "forge": "Fix Python bug {}"}
        async with connect(*configure(down=down, ledger=up, forge=up)) as client:
            assert (await client.delegate("auto", "Refund invoice 0"))["reason"] == "no_target"
            assert model_server.requests == []
            for number in range(1, 60):
                if (reply := await client.delegate("auto", f"Refund invoice {number}"))[
                    "state"
                ] == "completed":
                    break
                for target, task in work.items():
                    await client.delegate(target, task.format(number))
            assert reply["target"] == "ledger"


async def test_a_child_cannot_delegate_even_through_a_client_that_drops_the_environment():
    child = str(Path(__file__).with_name("child.py"))
    options = configure(agent={"command": [sys.executable, child], "cost": "free"}, script=worker("script"))
    async with connect(*options) as client:
        assert (await client.delegate("agent", json.dumps(options)))["result"] == "too_deep"
    assert runs() == []


LOGGING_ENCODER = """
from pathlib import Path

def encode(text):
    with Path("encoded").open("a") as log:
        print(text, file=log)
    return [len(text), 1]
"""


async def test_work_sent_at_once_runs_while_the_configured_encoder_loads(model_server):
    write("encoder.py", LOGGING_ENCODER.encode())
    local = {"url": model_server.url, "cost": "free", "model": "m", "capacity": 8}
    options = configure(a=local, b=local)
    write("whoknows.toml", b'encoder = "encoder.py:encode"\n' + read("whoknows.toml"))
    async with connect(*options) as client:
        replies = await asyncio.gather(*(client.delegate("a", f"Task {letter}") for letter in "abcdefgh"))
    assert [reply.get("result") for reply in replies] == ["Done."] * 8
    assert b"Task h" in read("encoded")


async def test_a_server_started_in_the_home_folder_shares_no_files_unless_told_to(model_server, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    write(".netrc", b"password hush")
    options = configure(
        local={"url": model_server.url, "cost": "free", "model": "m"},
        claude={"agent": "claude"},
        editor=worker("editor"),
    )
    async with connect(*options) as client:
        assert "--workspace" in await client.refusal("delegate", target="local", task="Go", files=[".netrc"])
        assert "--workspace" in await client.refusal("delegate", target="local", task="Go", then=["claude"])
        assert (await client.delegate("auto", "Go", kind="docs"))["target"] == "local"
    async with connect(*options, "--workspace", ".") as client:
        assert (await client.delegate("local", "Go", files=[".netrc"]))["result"] == "Done."
