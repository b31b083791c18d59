"""Reads what AutoGen, CrewAI and Google's ADK save."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from whoknows import Member, UsageError
from whoknows.delegation import Arguments
from whoknows_cli.logs.chats import Call, Chat, Message, label
from whoknows_cli.logs.members import spelling
from whoknows_cli.logs.messages import read_messages

_RENAMED = {"ToolCallMessage": "ToolCallRequestEvent", "ToolCallResultMessage": "ToolCallExecutionEvent"}
# By how the names of their classes, and those of their states, begin.
_WITHOUT_SELECTOR = {
    "RoundRobin": "round robins, whose order is fixed",
    "Swarm": "swarms, whose members hand over by themselves",
    "Graph": "graph flows, whose edges decide who speaks",
    "MagenticOne": "Magentic-One chats, whose orchestrator also plans and instructs",
}
_DELEGATION_IN_TEXT = re.compile(r'^Action Input:.*?"coworker"\s*:\s*"([^"]+)"', re.MULTILINE | re.DOTALL)


def is_autogen_message(raw: object) -> bool:
    return isinstance(raw, dict) and "source" in raw and "content" in raw and "role" not in raw


def autogen_state(states: Mapping[str, Any]) -> Chat:
    """The `agent_states` of a group chat's `save_state()`, from any release since 0.4."""
    states = {key.partition("/")[0]: state for key, state in states.items()}  # Once followed by a team's id.
    agents = {name: state for name, state in states.items() if "agent_state" in state}
    for state in states.values():
        if "message_thread" in state:
            return autogen_chat(state["message_thread"], state.get("type", ""), agents)
    raise UsageError("it is not the state of a group chat: it has no message_thread.")


def autogen_chat(thread: Sequence[Any], kind: str = "", agents: Mapping[str, Any] | None = None) -> Chat:
    """The messages of a group chat of that `kind`, with its agents' states by name if those are known."""
    from whoknows_autogen import saved_chat

    for start, reason in _WITHOUT_SELECTOR.items():
        if kind.startswith(start):
            return Chat((), if_empty=f"{reason}, so that no selector was asked")
    states = {**(agents or {}), "": {"message_thread": [_upgraded(each) for each in thread]}}
    speakers = set(agents or (each["source"] for each in thread if each["source"] != "user"))
    translated = saved_chat({"agent_states": states}, speakers)
    messages = read_messages(
        each | {"tool_calls": list(map(vars, each.get("tool_calls", ())))} for each in translated
    )
    if not all("id" in each for each in thread):  # The loader has made some up.
        messages = tuple(replace(each, id=None) for each in messages)
    participants = tuple(map(Member, agents or ()))
    return Chat(messages, is_snapshot=True, participants=participants, picks="speakers", repeats=False)


def _upgraded(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Before 0.4.9 some messages had other names, and fewer fields."""
    item = {"content": "", **saved}
    kind = item.get("type", "TextMessage" if isinstance(item["content"], str) else "")
    item["type"] = _RENAMED.get(kind, kind)
    if item["type"] == "ToolCallExecutionEvent":
        return item | {"content": [{"name": ""} | result for result in item["content"]]}
    if item["type"] == "ToolCallSummaryMessage":
        return {"tool_calls": [], "results": []} | item
    return item


def crew_task(task: Mapping[str, Any]) -> Chat:
    """A `TaskOutput`, as one reply of its agent that makes all of its delegations."""
    request, agent = str(task["description"]), label(task, "agent")
    messages = read_messages(task.get("messages") or ())
    # An agent's messages may begin with those of its earlier tasks.
    starts = [at for at, each in enumerate(messages) if each.role == "user" and request in each.text]
    work = [each for each in messages[max(starts, default=0) :] if each.role == "assistant"]
    given = [call.arguments for each in work for call in each.calls if "coworker" in call.arguments]
    # A model without tool calls of its own writes them as text.
    given += [{"coworker": name} for each in work for name in _DELEGATION_IN_TEXT.findall(each.text)]
    delegations = [Arguments.model_validate({"task": request, **each}) for each in given]
    told = "\n".join(f"{each.task}\n{each.context or ''}" for each in delegations)
    coworkers = {spelling(each.coworker): each.coworker for each in delegations if each.coworker}
    calls = tuple(Call("delegate", {"coworker": name, "task": told}) for name in coworkers.values())
    answer = str(task["raw"])
    if not calls:
        return Chat(
            (Message("user", request), Message("assistant", answer, agent)), picks="calls", whole=True
        )
    messages = (
        Message("user", request),
        Message("assistant", name=agent, calls=calls),
        Message("tool", answer),
    )
    return Chat(messages, picks="calls", router=agent, whole=True)


def adk_session(events: Iterable[Mapping[str, Any]], identity: str | None) -> Chat:
    """The events of a `Session`. A streamed reply ends with one that has all of it."""
    messages: list[Message] = []
    for event in events:
        if not event.get("partial") and (content := event.get("content")) and content.get("parts"):
            author = None if event["author"] == "user" else event["author"]
            said = {"role": "assistant" if author else "user", "name": author, "parts": content["parts"]}
            messages += read_messages([said])
    return Chat(tuple(messages), identity, is_snapshot=True, picks="calls")
