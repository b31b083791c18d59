"""Requests from the recorded streams, and a scripted model that knows who should answer each."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.routing.data import Conversation, Roster, load, load_requests
from tests.model_server import tool_calls
from tests.no_telemetry import NO_TELEMETRY

os.environ.update(NO_TELEMETRY)

ROUTER = "router"
"""The name of the router's model. Each worker's model has the worker's name."""

# The same from every worker, so that it holds no hint of who is right.
REPLY = ("I have looked into your request and taken care of it, and the details are below. " * 5)[:400]


class Request(NamedTuple):
    text: str
    owners: tuple[str, ...]
    """The members who should answer, in order."""
    reply: str = REPLY
    context: str = ""
    """What was said since the subject came up."""

    @property
    def task(self) -> str:
        """What a lead writes for a member who cannot read the conversation."""
        return self.context + self.text


Dialogue = Sequence[Request]


def read_clinc(folder: Path) -> tuple[Roster, list[Request]]:
    """The members' descriptions, and the requests in order, without any text that came before."""
    roster, requests = load_requests(folder, "clinc")
    return roster, list({each.text: Request(each.text, (each.owner,)) for each in requests}.values())


def read_dialogues(folder: Path, stream: str) -> tuple[Roster, list[Dialogue]]:
    """The members' descriptions, and each conversation's requests. One of clinc's has a single request."""
    if stream == "clinc":
        roster, requests = read_clinc(folder)
        return roster, [[request] for request in requests]
    conversations = load(folder, stream)
    return conversations[0].members, [list(_requests(each)) for each in conversations]


def _requests(conversation: Conversation) -> Iterator[Request]:
    owner, context = None, ""
    for asked, answered in zip(conversation.messages[::2], conversation.messages[1::2], strict=True):
        if answered["name"] != owner:
            owner, context = answered["name"], ""
        yield Request(asked["content"], (owner,), answered["content"], context)
        context += f"{asked['content']}\n{answered['content']}\n"


class Call(NamedTuple):
    """One call to any model."""

    model: str
    characters_in: int
    characters_out: int
    at: float
    """When it arrived, in the process's CPU seconds."""


@dataclass
class Outcome:
    """What one request took."""

    request: Request
    began_at: float = field(default_factory=time.process_time)
    workers: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)

    @property
    def waiting(self) -> list[str]:
        return [owner for owner in self.request.owners if owner not in self.workers]

    @property
    def router_calls(self) -> int:
        return sum(call.model == ROUTER for call in self.calls)


class Script:
    """Plays every model. Whichever can route names the next owner, whatever it is shown."""

    def __init__(self) -> None:
        self.outcomes: list[Outcome] = []

    def begin(self, request: Request) -> str:
        self.outcomes.append(Outcome(request))
        return request.text

    def __call__(self, call: Mapping[str, Any]) -> object:
        at, outcome = time.process_time(), self.outcomes[-1]
        reply = _route(call, outcome) if call["model"] == ROUTER else _work(call, outcome)
        written = reply if isinstance(reply, str) else [each["function"] for each in reply["tool_calls"]]
        outcome.calls.append(Call(call["model"], _size_of_call(call), _size(written), at))
        return reply


def _work(call: Mapping[str, Any], outcome: Outcome) -> Any:
    """A worker answers, unless the request is another's and it can hand over."""
    is_another_members = outcome.waiting and call["model"] not in outcome.request.owners
    if is_another_members and (handover := _handover(call, outcome)):
        return handover
    outcome.workers.append(call["model"])
    return outcome.request.reply


def _route(call: Mapping[str, Any], outcome: Outcome) -> Any:
    if not outcome.waiting:
        return outcome.request.reply if call.get("tools") else "FINISH"
    owner = outcome.waiting[0]
    if call.get("response_format"):  # Agent Framework's orchestrator
        return json.dumps({"terminate": False, "reason": "", "next_speaker": owner, "final_message": None})
    return _handover(call, outcome) or owner


def _handover(call: Mapping[str, Any], outcome: Outcome) -> Any:
    """The call that gives the request to its next owner, with whichever host's tool is on offer."""
    owner, task = outcome.waiting[0], outcome.request.task
    tools = {tool["function"]["name"].lower(): tool["function"] for tool in call.get("tools") or ()}
    forms = {
        f"transfer_to_{owner.lower()}": {},
        "transfer_to_agent": {"agent_name": owner},
        "delegate_work_to_coworker": {"task": task, "context": "", "coworker": owner},
        "task": {"description": task, "subagent_type": owner},
        "final_result": {"response": owner},
    }
    for name, arguments in forms.items():
        if name in tools:
            return tool_calls((tools[name]["name"], arguments))
    if subagent := tools.get(owner.lower()):
        argument = "input" if '"input"' in json.dumps(subagent) else "request"
        return tool_calls((owner, {argument: task}))
    return None


def _size_of_call(call: Mapping[str, Any]) -> int:
    """The characters of its messages, tool calls and schemas."""
    parts = [message.get(key) for message in call["messages"] for key in ("content", "tool_calls")]
    return sum(map(_size, (*parts, call.get("tools"), call.get("response_format"))))


def _size(part: object) -> int:
    return len(part if isinstance(part, str) else json.dumps(part)) if part else 0
