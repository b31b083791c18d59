"""A scripted router that follows a given route however it is asked, and ways to save and read its log."""

import json
import math
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from typer.testing import CliRunner

from chat import MEMBERS
from model_server import tool_calls
from whoknows_cli import app
from whoknows_cli.logs import find_turns, read_chats

SPECIALISTS = {name: text for name, text in MEMBERS.items() if name != "boss"}
REPLY = "That is taken care of."
SUMMARY = "Glad to help."
NEW = 15


class Traffic:
    """Scripts a model server. The model `router` routes, and every other is a member's."""

    def __init__(self, server):
        self._route, server.script = [], self._answer
        self.calls = []
        """How often the router was called on each request."""

    def play(self, work):
        """Give each request in turn, with its member or members set as the route."""
        for self._request, route in work:
            self._route = [route] if isinstance(route, str) else [*route]
            self.calls.append(0)
            yield self._request

    def _answer(self, request):
        if request["model"] != "router":
            self._route = [name for name in self._route if name != request["model"]]
            return REPLY
        self.calls[-1] += 1
        member = self._route[0] if self._route else None
        if tools := [tool["function"] for tool in request.get("tools", ())]:
            return tool_calls(self._call(member, tools)) if member else SUMMARY
        if "next_speaker" in str(request.get("response_format")):
            return json.dumps({"terminate": not member, "reason": "It fits.", "next_speaker": member})
        return member or "FINISH"

    def _call(self, member, tools):
        task = f"Please do this: {self._request}"
        shared = {
            "delegate_work_to_coworker": {"task": task, "context": "", "coworker": member},
            "task": {"description": task, "subagent_type": member},
            "transfer_to_agent": {"agent_name": member},
        }
        for tool in tools:
            if tool["name"] in shared:
                return tool["name"], shared[tool["name"]]
            if member in tool["name"]:
                return tool["name"], dict.fromkeys(tool.get("parameters", {}).get("properties", ()), task)
        raise LookupError(f"No tool leads to {member}.")


@pytest.fixture
def tracing(monkeypatch):
    """A tracer provider, whose `finished()` gives the spans as the console exporter prints them."""
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.exporter = exporter
    provider.finished = lambda: [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
    return provider


def saved(*records, indent=None):
    def jsonable(value):
        return value.model_dump() if hasattr(value, "model_dump") else str(value)

    Path("log.json").write_text(
        "\n".join(json.dumps(each, indent=indent, default=jsonable) for each in records)
    )
    return "log.json"


def read(source, *arguments):
    return find_turns(read_chats([str(source)]), *arguments)


def turns(log):
    """Each turn as the text that it follows, and the pick."""
    return [
        (conversation.messages[turn.seen - 1]["content"], turn.pick)
        for conversation in log.conversations
        for turn in conversation.turns
    ]


def names(log):
    return [member.name for member in log.conversations[0].members]


def replay(source, *options, members=SPECIALISTS):
    Path("members.json").write_text(json.dumps(members))
    given = ["--members", "members.json"] if members else []
    outcome = CliRunner().invoke(app, ["replay", source, *given, "--json", *options], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.stderr
    return json.loads(outcome.stdout)


def refusal(source, *options):
    outcome = CliRunner().invoke(app, ["replay", source, *options], catch_exceptions=False)
    assert outcome.exit_code == 1, outcome.stdout
    return outcome.stderr


async def assert_estimate_holds(server, host, work, members=SPECIALISTS, most_calls=math.inf, prompt=""):
    """Replay a stock host's log. Then give whoknows the same work, and the warmed store new work.

    `host(url, texts, store)` serves the texts and returns its log. With no store it is the stock host.
    Of the router's calls on a request, `most_calls` are counted.
    `prompt` is None if the host composes its own.
    """

    async def serve(work, store):
        traffic = Traffic(server)
        log = await host(server.url, traffic.play(work), store)
        return log, [min(count, most_calls) for count in traffic.calls]

    logged, new = work[:-NEW], work[-NEW:]
    log, stock = await serve(logged, None)
    report = replay(log, "--learn", "--store", "warm.db", "--prompt", prompt or "", members=members)
    assert (report["turns"] + report["other_calls"], report["left_out"]) == (sum(stock), {})
    _, cold = await serve(logged, "cold.db")
    _, warm = await serve(new, "warm.db")

    estimate, live = report["saved"] / report["turns"], (sum(stock) - sum(cold)) / report["turns"]
    print(f"Of {report['turns']} turns, {estimate:.1%} were estimated to be saved and {live:.1%} were.")
    assert live > 0.3
    assert estimate == pytest.approx(live, abs=0.05)
    never_saved = NEW * report["other_calls"] // len(logged)
    asked_cold, asked_warm = sum(cold[:NEW]) - never_saved, sum(warm) - never_saved
    print(
        f"On its first {NEW} requests a new team asked {asked_cold} times, and the warmed one {asked_warm}."
    )
    if prompt is None:  # The log's picks may be older than a rule in that prompt, so they are checked.
        assert warm[:3] == stock[:3]
    else:
        assert asked_warm <= asked_cold / 2
