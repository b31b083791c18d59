"""Turns events into spans. Events hold no text, so spans hold none.

Each span is written whole once what it describes is over. None is ever left open, although
a delegation may be ended by another process, or by none.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, Span, SpanKind, StatusCode, TracerProvider

from whoknows import hookimpl
from whoknows.adapting import lock_held_across_forks

Event = Mapping[str, Any]

_FOLLOWED = 20_000
_ATTRIBUTES = {
    "team": "whoknows.team",
    "conversation": "whoknows.conversation",
    "member": "whoknows.member",
    "reason": "whoknows.reason",
    "sure": "whoknows.sure",
    "asked": "whoknows.selector.asked",
    "saved": "whoknows.selector.saved",
    "agreed": "whoknows.selector.agreed",
    "taskId": "whoknows.task.id",
    "state": "whoknows.task.state",
    "step": "whoknows.task.step",
    "attemptCount": "whoknows.task.attempts",
    "queue": "whoknows.queue",
    "source": "whoknows.source",
    "target": "whoknows.target",
}

# An event has 0 for what was not measured, and a span leaves that out.
_COSTS = {
    "inputTokens": "gen_ai.usage.input_tokens",
    "outputTokens": "gen_ai.usage.output_tokens",
    "seconds": "whoknows.selector.seconds",
    "estimatedTokensSaved": "whoknows.selector.estimated_tokens_saved",
    "estimatedSecondsSaved": "whoknows.selector.estimated_seconds_saved",
}


@dataclass(slots=True)
class _Unfinished:
    """What this process has seen of an unfinished delegation."""

    parent: Context = field(default_factory=Context)
    changes: list[Event] = field(default_factory=list)


class Tracing:
    """A plugin for teams and queues that writes a span for each decision and delegation.

    `whoknows.decision` is written under the caller's span once the decision is over, so the selector's own
    span is not its child. An attribute that has no value is left out.

    - `whoknows.team`, and `whoknows.conversation`, which is a digest of the conversation's id.
    - `whoknows.member` and `gen_ai.agent.name`: who was chosen.
    - `whoknows.reason` and `whoknows.sure`: as in the `Decision`.
    - `whoknows.selector.asked`: whether the selector was called.
    - `whoknows.selector.saved`: whether its call was saved or, in shadow mode, would have been.
    - `whoknows.selector.agreed`: on a sure turn that was also put to it, whether it chose the same.
    - `gen_ai.usage.input_tokens`, `gen_ai.usage.output_tokens`, `whoknows.selector.seconds`: its real cost.
    - `whoknows.selector.estimated_tokens_saved`, `whoknows.selector.estimated_seconds_saved`: on a saved
      turn, the mean of this team's real calls.

    `whoknows.delegate` marks the moment at which a new task is stored or refused. Its child
    `whoknows.delegation` runs to the task's end, and has the `gen_ai.operation.name` `invoke_agent`.

    - `whoknows.task.id`, `whoknows.task.state` and `whoknows.reason`: as in the `Receipt`.
    - `whoknows.task.step` and `whoknows.task.attempts`: the step of a chain, and how often it was tried.
    - `whoknows.queue` and `whoknows.source`: the queue's name, and who asked.
    - `whoknows.target` and `gen_ai.agent.name`: who does the work.
    - `error.type`: the reason, if the task was refused or failed.

    Args:
        tracer_provider: Used in place of OpenTelemetry's global one.
    """

    def __init__(self, tracer_provider: TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("whoknows", tracer_provider=tracer_provider)
        self._unfinished: LRUCache[str, _Unfinished] = LRUCache(_FOLLOWED)
        self._lock = lock_held_across_forks()

    @hookimpl
    def whoknows_event(self, name: str, data: Event) -> None:
        if name == "decision":
            start = _nanoseconds(data["openedAt"])
            self._tracer.start_span("whoknows.decision", attributes=_attributes(data), start_time=start).end()
        elif name == "delegation.status" and data["status"] == "refused":
            self._trace_request(data)
        elif name == "delegation.status":
            self._follow(data)

    def _follow(self, change: Event) -> None:
        # The first event comes in the caller's own context. Later ones come from any thread.
        request = self._trace_request(change) if change["revision"] == 1 else None
        with self._lock:
            seen = self._unfinished.setdefault(change["taskId"], _Unfinished())
            seen.changes.append(change)
            if request:
                link = NonRecordingSpan(request.get_span_context())  # It holds only the ids.
                seen.parent = trace.set_span_in_context(link, Context())
            if change["state"] == "queued":
                return
            del self._unfinished[change["taskId"]]
        self._trace_outcome(seen, change)

    def _trace_request(self, receipt: Event) -> Span:
        span = self._tracer.start_span(
            "whoknows.delegate", kind=SpanKind.PRODUCER, attributes=_attributes(receipt)
        )
        _end(span, receipt)
        return span

    def _trace_outcome(self, seen: _Unfinished, outcome: Event) -> None:
        span = self._tracer.start_span(
            "whoknows.delegation",
            seen.parent,
            SpanKind.CONSUMER,
            _attributes(outcome) | {"gen_ai.operation.name": "invoke_agent"},
            start_time=_nanoseconds(outcome["createdAt"]),
        )
        for change in sorted(seen.changes, key=lambda each: each["revision"]):
            span.add_event(change["status"], _attributes(change), _nanoseconds(change["updatedAt"]))
        _end(span, outcome, _nanoseconds(outcome["updatedAt"]))


def _end(span: Span, task: Event, at: int | None = None) -> None:
    if task["state"] == "failed":
        span.set_attribute("error.type", task["reason"])
        span.set_status(StatusCode.ERROR, task["reason"])
    span.end(at)


def _attributes(event: Event) -> dict[str, Any]:
    attributes = {name: event[key] for key, name in _ATTRIBUTES.items() if event.get(key) is not None}
    attributes |= {name: event[key] for key, name in _COSTS.items() if event.get(key)}
    if agent := event.get("member") or event.get("target"):
        attributes["gen_ai.agent.name"] = agent
    return attributes


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
