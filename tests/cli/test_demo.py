from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import httpx
from typer.testing import CliRunner

from whoknows_cli import app


def demo(*arguments):
    return CliRunner().invoke(app, ["demo", *arguments], catch_exceptions=False)


def test_the_demo_shows_a_team_overtaking_its_selector():
    output = demo().stdout
    rows = [[*map(int, line.split()[1:])] for line in output.splitlines() if line[:1].isdigit()]
    stock_calls, our_calls, stock_wrong, our_wrong = zip(*rows, strict=True)
    assert list(stock_calls) == [40 + wrong for wrong in stock_wrong]
    assert our_calls[-1] < min(our_calls[0], stock_calls[-1] / 2)
    assert sum(our_wrong[1:]) < sum(stock_wrong[1:]) * 0.75
    assert "scripted" in output and "ledger: Invoices" in output
    assert not Path(".whoknows").exists()


def test_the_demo_runs_on_a_server_and_sends_it_no_secret(model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: secret")
    model_server.script = lambda request: "ledger DONE"
    output = demo("--requests", "5", "--base-url", model_server.url, "--model", "small").stdout
    assert "scripted" not in output
    assert "secret" not in "".join(model_server.sent_headers)
    assert len(model_server.calls_to("small")) == 1 + 4 * 5
    assert "NO_SUCH_KEY is not set" in demo("--api-key-env", "NO_SUCH_KEY").stderr


def test_a_server_that_fails_is_a_plain_error(model_server):
    model_server.script = lambda request: 404
    outcome = demo("--base-url", model_server.url, "--model", "small")
    assert (outcome.exit_code, "small did not answer" in outcome.stderr) == (1, True)


def test_the_demo_serves_a_live_page_until_it_is_stopped(monkeypatch):
    opened, seen = Future(), []

    def look_and_stop(_):
        origin, token = opened.result().split("/#token=")
        headers = {"Authorization": f"Bearer {token}"}
        seen.extend(httpx.get(f"{origin}/api/stores", headers=headers, timeout=60, trust_env=False).json())
        raise KeyboardInterrupt

    monkeypatch.setattr("webbrowser.open", opened.set_result)
    monkeypatch.setattr("whoknows_cli.commands.inspect.time", SimpleNamespace(sleep=look_and_stop))
    assert demo("--requests", "5", "--inspect").exit_code == 0
    [store] = seen
    assert store["teams"] == ["help desk"] and not Path(store["name"]).exists()
