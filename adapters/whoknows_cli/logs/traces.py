"""Reads a trace: that of a LangGraph run, of an AutoGen chat, or of agents that call models."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import Any

from whoknows_cli.logs.chats import Chat, Message, label
from whoknows_cli.logs.frameworks import autogen_chat
from whoknows_cli.logs.messages import fields_of, is_message, read_messages, unpack, with_plain_results
from whoknows_cli.logs.runs import START, Run, Step, additions
from whoknows_cli.logs.spans import Span

_THREAD = ("thread_id", "session.id", "gen_ai.conversation.id", "session_id", "conversation_id")
_ADK = "gcp.vertex.agent.llm_"
_FLATTENED = re.compile(r"llm\.(input|output)_messages\.(\d+)\.message\.(?:(\w+)\.(\d+)\.)?(?:.+\.)?(\w+)")
_NO_TEXT = (
    "traces with no messages of a graph or of named agents. "
    "Most tracers record messages only when told to, as by OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
)


class Trace:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: span.start)
        self._by_id = {span.id: span for span in self.spans}
        self.thread = next(filter(None, (label(span.attributes, *_THREAD) for span in self.spans)), None)

    def above(self, span: Span) -> list[Span]:
        """Its parent, and so on up."""
        line: dict[str, Span] = {}
        while span.parent in self._by_id and span.parent not in line:
            span = self._by_id[str(span.parent)]
            line[span.id] = span
        return list(line.values())

    def agent_of(self, span: Span) -> str | None:
        agents = (each for each in self.above(span) if each.kind == "agent")
        return next((label(a.attributes, "gen_ai.agent.name", "agent.name") or a.name for a in agents), None)

    def tool_of(self, span: Span) -> str | None:
        """The outermost tool that it ran in."""
        tools = (each for each in reversed(self.above(span)) if each.kind == "tool")
        return next((label(t.attributes, "gen_ai.tool.name", "tool.name") or t.name for t in tools), None)


def traces_of(spans: Iterable[Span]) -> list[Trace]:
    """Oldest first."""
    merged: dict[str, Span] = {}
    for span in spans:
        merged[span.id] = merged[span.id].updated(span) if span.id in merged else span
    traces: dict[str, list[Span]] = {}
    for span in sorted(merged.values(), key=lambda span: span.start):
        traces.setdefault(span.trace or span.id, []).append(span)
    return [Trace(each) for each in traces.values()]


def read_trace(trace: Trace) -> Chat | Run | None:
    """None for a trace in which nothing ran, such as that of making an agent."""
    for span in trace.spans:
        if "participant_names" in span.attributes and span.output:  # OpenInference's, of an AutoGen team.
            agents: dict[str, Any] = {name: {} for name in unpack(span.attributes["participant_names"])}
            return replace(
                autogen_chat(fields_of(span.output)["messages"], span.name, agents), id=trace.thread
            )
    if read := _graph(trace) or _agents(trace):
        return read
    return Chat((), if_empty=_NO_TEXT) if any(span.kind or span.output for span in trace.spans) else None


def _graph(trace: Trace) -> Chat | Run | None:
    """What a step added to the state shows in the input of the next, or in the graph's output."""
    nodes = [span for span in trace.spans if _is_outer_node(span, trace)]
    outer = trace.above(nodes[0]) if nodes else [span for span in trace.spans if not span.parent]
    if not (final := next(filter(None, (_state(span.output) for span in outer)), None)):
        return None
    if not nodes:
        return Chat(final, trace.thread, is_snapshot=True)
    steps = [list(group) for _, group in groupby(nodes, lambda span: span.attributes.get("langgraph_step"))]
    states = [*(_state(step[0].input) for step in steps), final]
    seen: set[object] = set()
    # Earlier requests have traces of their own, which also say who answered them.
    additions(states[0][:-1], seen)
    names = [(START,), *(tuple(sorted({span.name for span in step})) for step in steps)]
    return Run(
        tuple(Step(each, additions(state, seen)) for each, state in zip(names, states, strict=True)),
        trace.thread or final[0].id,
        _subagents(trace),
    )


def _subagents(trace: Trace) -> dict[str, str]:
    """The tools in which a model was called. LangChain and the Agents SDK know a subagent by its tool."""
    found: dict[str, str] = {}
    for span in trace.spans:
        if span.kind in ("agent", "model") and (tool := trace.tool_of(span)):
            found.setdefault(tool, label(span.attributes, "gen_ai.agent.name") or tool)
    return found


def _is_outer_node(span: Span, trace: Trace) -> bool:
    is_node = span.name == span.attributes.get("langgraph_node") != START
    return is_node and not any("langgraph_node" in each.attributes for each in trace.above(span))


def _state(value: object) -> tuple[Message, ...]:
    listed = fields_of(value).get("messages")
    return read_messages(listed) if isinstance(listed, list) else ()


def _agents(trace: Trace) -> Chat | Run | None:
    """The request, and then what each model call returned, under the name of the agent that made it."""
    exchanges = {span.id: _exchange(span) for span in trace.spans}
    answered = {identity for identity, (_, output) in exchanges.items() if output}
    # Two instrumentations may record the same call, one inside the other.
    calls = [span for span in trace.spans if span.id in answered and span.parent not in answered]
    outer = [(trace.agent_of(span), *exchanges[span.id]) for span in calls if not trace.tool_of(span)]
    chair = _orchestrator(trace)
    inputs = (given for agent, given, _ in outer if agent and agent != chair)
    requests = [each for each in next(inputs, ()) if each.role == "user"]
    if not requests:
        return None
    said: list[Message] = [replace(requests[-1], name=None)]
    for agent, given, output in outer:
        if said[-1].calls:
            said += reversed(list(takewhile(lambda each: each.role == "tool", reversed(given))))
        said += [replace(each, name=agent) for each in output if agent or each.calls]
    request, *work = with_plain_results(said)
    if chair:
        messages = request, *(each for each in work if each.name != chair)
        return Chat(messages, trace.thread, picks="speakers", finish=work[-1].name == chair)
    # A call before any agent's is that of a router. Without one, the program chose where to start.
    first = Step(() if outer[0][0] else (START,), (request,))
    steps = (Step((each.name,) if each.name else (), (each,)) for each in work)
    return Run((first, *steps), trace.thread, _subagents(trace))


def _orchestrator(trace: Trace) -> str | None:
    """The executor that picks the speakers, if this is a group chat of Agent Framework."""
    for span in trace.spans:
        if str(span.attributes.get("executor.type")).endswith("GroupChatOrchestrator"):
            return label(span.attributes, "executor.id")
    return None


def _exchange(span: Span) -> tuple[Sequence[Message], Sequence[Message]]:
    """What a model was sent, and what it returned. Both are empty for any other span."""
    given = span.attributes
    if response := fields_of(given.get(f"{_ADK}response")).get("content"):  # ADK's first format.
        return read_messages(fields_of(given[f"{_ADK}request"]).get("contents", ())), read_messages(
            [response]
        )
    if span.kind != "model":
        return (), ()
    if "gen_ai.output.messages" in given:
        sides = [unpack(given.get(f"gen_ai.{side}.messages", ())) for side in ("input", "output")]
    elif "openinference.span.kind" in given:
        sides = [list(_unflattened(given, side)) for side in ("input", "output")]
    elif isinstance(sent := unpack(span.input), list) and is_message(reply := unpack(span.output)):
        sides = [sent, [reply]]  # A generation of Langfuse.
    else:
        return (), ()
    return read_messages(sides[0]), read_messages(sides[1])


def _unflattened(attributes: Mapping[str, Any], side: str) -> Iterator[dict[str, Any]]:
    """OpenInference has an attribute for each field, such as `llm.input_messages.0.message.role`."""
    messages: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if (match := _FLATTENED.fullmatch(key)) and match[1] == side:
            _, number, listed, place, name = match.groups()
            fields = messages.setdefault(int(number), {})
            if listed:
                fields = fields.setdefault(listed, {}).setdefault(place, {})
            fields[name] = value
    for _, message in sorted(messages.items()):
        parts, calls = (list(message.get(key, {}).values()) for key in ("contents", "tool_calls"))
        yield message | {"content": parts or message.get("content"), "tool_calls": calls}
