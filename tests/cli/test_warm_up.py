import json
import os
import pty
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from chat import MEMBERS, requests
from model_server import REFUSAL
from stores import postgres, postgres_url  # noqa: F401
from whoknows import Team
from whoknows.adapting import NoEncoder
from whoknows_cli import app

KEY = "sk-scripted-1234567890"
RULE = "Refunds above 1,000 go to boss."
NEW = "--members", "members.json", "--name", "support", "--encoder", "none"


def writer(request):
    prompt = request["messages"][0]["content"]
    if "Reply with a JSON object" in prompt:
        return json.dumps({"boss": ["Refund 5,000 euros"]})
    member = re.search(r"should go to (\w+)", prompt)
    own = [text for text, owner in requests(72) if member and owner == member[1]]
    return json.dumps(own[:5] or ["Who is on call?" if member else "Tell me a joke"])


@pytest.fixture(autouse=True)
def model(model_server, monkeypatch):
    """The options that name the model."""
    Path("members.json").write_text(json.dumps(MEMBERS))
    monkeypatch.setattr("whoknows.routing.warm_up.FIRST_PAUSE", 0.01)
    monkeypatch.setenv("MODEL_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-another-server")
    model_server.script = writer
    return "--base-url", model_server.url, "--model", "scripted"


def warm_up(*arguments):
    return CliRunner().invoke(app, ["warm-up", *arguments], catch_exceptions=False)


def test_examples_are_written_once_and_can_be_edited_and_loaded_elsewhere(model, model_server):
    first = warm_up("examples.json", *model, *NEW, "--instructions", RULE, "--api-key-env", "MODEL_KEY")
    assert first.stdout.splitlines() == [
        "support has 18 examples, also in examples.json.",
        "Model calls: 6. Tokens: 6 in, 6 out. Lost batches: 0.",
    ]
    assert all(RULE in str(each) for each in model_server.requests)
    assert all(f"Bearer {KEY}" in each for each in model_server.sent_headers)
    assert "Model calls: 0." in warm_up("examples.json", *model).stdout

    Path("members.json").write_text(json.dumps(MEMBERS | {"quill": "Writes essays"}))
    assert "Model calls: 1." in warm_up(*model, "--members", "members.json").stdout
    assert "sk-" not in model_server.sent_headers[-1]
    with Team.reopen("support") as team:  # The program's own settings stand until it changes them.
        assert (team.instructions, team.members[2].description) == (RULE, MEMBERS["quill"])

    edited = json.loads(Path("examples.json").read_text())
    edited["members"]["boss"]["examples"] += ["Approve my holiday", "Approve the holiday rota"]
    Path("examples.json").write_text(json.dumps(edited))
    Path("members.json").write_text(json.dumps(MEMBERS))
    loaded = warm_up("examples.json", *NEW, "--instructions", RULE, "--store", "other.db")
    assert "has 20 examples" in loaded.stdout and len(model_server.requests) == 7
    with Team(MEMBERS, name="support", instructions=RULE, store="other.db", encoder=NoEncoder()) as team:
        assert team.route([{"role": "user", "content": "Approve my holiday"}]).member == "boss"
    assert not loaded.stderr
    outdated = warm_up("examples.json", *NEW, "--instructions", "Be brief.", "--store", "third.db")
    assert "no examples yet for instructions" in outdated.stderr and "other instructions" in outdated.stderr


def test_a_busy_server_is_asked_again_and_a_bad_reply_loses_only_its_batch(
    model,
    model_server,
    monkeypatch,
    postgres_url,  # noqa: F811
):
    monkeypatch.setenv("WHOKNOWS_STORE", postgres_url)  # As yet empty.
    busy = [429, 503]
    model_server.script = lambda request: (
        REFUSAL
        if "go to forge" in str(request)
        else busy.pop()
        if busy and "go to quill" in str(request)
        else writer(request)
    )
    partly = warm_up(*model, *NEW)
    assert partly.exit_code == 1 and "Lost batches: 1." in partly.stdout and "for forge." in partly.stderr
    model_server.script = writer
    assert "Model calls: 1." in warm_up(*model).stdout


def test_failures_name_their_cause_and_never_the_key(model, model_server):
    def failure(*arguments):
        result = warm_up(*arguments)
        assert result.exit_code == 1 and KEY not in result.output
        return result.stderr

    assert "--members" in failure(*model) and not Path(".whoknows").exists()
    assert "--base-url and --model" in failure("missing.json", *NEW)
    assert "not the key itself" in failure(*model, *NEW, "--api-key-env", KEY)
    assert "Keep keys out" in failure("--base-url", f"{model_server.url}?key={KEY}", "--model", "m", *NEW)
    assert "UNSET_KEY is not set" in failure(*model, *NEW, "--api-key-env", "UNSET_KEY")
    model_server.script = lambda request: (401, {"message": f"Incorrect key: {KEY}"})
    assert "status 401" in failure(*model, *NEW, "--api-key-env", "MODEL_KEY")
    released = threading.Event()
    model_server.script = lambda request: released.wait() and "[]"
    assert "--timeout" in failure(*model, "--timeout", "0.1")
    released.set()
    Team(MEMBERS, name="sales").close()
    assert "['sales', 'support']" in failure(*model)


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["mcp", "openai", "psutil"]))
from whoknows_cli.__main__ import main
main()
"""


def test_a_terminal_shows_a_progress_bar_and_no_extra_is_needed(model):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", WITHOUT_EXTRAS, "warm-up", *model, *NEW]
    shown = b""
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        with suppress(OSError):  # Linux's way to say that the other end has closed.
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert process.returncode == 0 and b"Writing examples" in shown and b"5/5" in shown
