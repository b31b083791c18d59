"""Reads OpenTelemetry's spans, LangSmith's runs and Langfuse's observations as one kind of span."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from whoknows_cli.logs.chats import label
from whoknows_cli.logs.messages import fields_of, unpack

Kind = Literal["model", "tool", "agent"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation", "chat", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
}
_LANGFUSE = "langfuse.observation."


@dataclass(frozen=True, slots=True)
class Span:
    trace: str
    id: str
    parent: str | None
    start: float
    name: str
    kind: Kind | None
    attributes: Mapping[str, Any]
    """With LangChain's metadata among them."""
    input: Any
    output: Any

    def updated(self, later: "Span") -> "Span":
        """LangSmith's client sends a run when it starts, and what has changed when it ends."""
        changed = {name: value for name in self.__slots__ if (value := getattr(later, name))}
        return replace(self, **changed)


def read_spans(record: dict[str, Any]) -> list[Span] | None:
    """The spans in a record, or None if it is not from a trace."""
    if "resourceSpans" in record:
        scopes = (scope for each in record["resourceSpans"] for scope in each.get("scopeSpans", ()))
        return [_otel(span) for scope in scopes for span in scope.get("spans", ())]
    if "attributes" in record and record.keys() & {"context", "spanId", "span_id"}:
        return [_otel(record)]
    if record and record.keys() <= {"post", "patch"}:
        return [span for runs in record.values() for run in runs for span in _langsmith(run)]
    if "id" in record and record.keys() & {"run_type", "dotted_order", "outputs"}:
        return list(_langsmith(record))
    if "observations" in record or is_langfuse(record):
        return list(_langfuse(record))
    return None


def is_langfuse(keys: Collection[str]) -> bool:
    """Whether these are the fields of a Langfuse trace or observation."""
    names = set(keys)
    is_observation = bool(names & {"traceId", "trace_id"} and names & {"startTime", "start_time"})
    return is_observation or names >= {"id", "timestamp", "input", "output"}


def _otel(span: dict[str, Any]) -> Span:
    """As OTLP's JSON has it, or as the SDK's console exporter prints it."""
    ids, given = span | fields_of(span.get("context")), _attributes(span.get("attributes"))
    # OpenInference keeps LangChain's metadata in one attribute, and Langfuse in one for each key.
    metadata = fields_of(given.get("metadata")) | {
        key.removeprefix(f"{_LANGFUSE}metadata."): unpack(value)
        for key, value in given.items()
        if key.startswith(f"{_LANGFUSE}metadata.")
    }
    return Span(
        trace=label(ids, "traceId", "trace_id") or "",
        id=label(ids, "spanId", "span_id") or "",
        parent=label(ids, "parentSpanId", "parent_span_id", "parent_id"),
        start=_seconds(span.get("startTimeUnixNano") or span.get("start_time")),
        name=label(span, "name") or "",
        kind=_kind(given, "openinference.span.kind", "gen_ai.operation.name", f"{_LANGFUSE}type"),
        attributes=metadata | given,
        input=given.get("input.value") or given.get(f"{_LANGFUSE}input"),
        output=given.get("output.value") or given.get(f"{_LANGFUSE}output"),
    )


def _langsmith(run: dict[str, Any]) -> Iterator[Span]:
    span = Span(
        trace=label(run, "trace_id") or "",
        id=str(run["id"]),
        parent=label(run, "parent_run_id"),
        start=_seconds(run.get("start_time")),
        name=label(run, "name") or "",
        kind=_kind(run, "run_type"),
        attributes=fields_of(fields_of(run.get("extra")).get("metadata") or run.get("metadata")),
        input=run.get("inputs"),
        output=run.get("outputs"),
    )
    yield span
    for child in run.get("child_runs") or ():
        yield from _langsmith({"trace_id": span.trace, "parent_run_id": span.id} | child)


def _langfuse(record: dict[str, Any]) -> Iterator[Span]:
    """A trace counts as the parent of its topmost observations."""
    row = fields_of(record.get("trace")) or record
    identity, metadata = str(row["id"]), fields_of(row.get("metadata"))
    trace = label(row, "traceId", "trace_id") or identity
    parent = label(row, "parentObservationId", "parent_observation_id") or trace
    session = {"session.id": label(row, "sessionId", "session_id")}
    yield Span(
        trace=trace,
        id=identity,
        parent=None if identity == trace else parent,
        start=_seconds(row.get("startTime") or row.get("start_time") or row.get("timestamp")),
        name=label(row, "name") or "",
        kind=_kind(row, "type"),
        attributes=session
        if identity == trace
        else session | metadata | fields_of(metadata.get("attributes")),
        input=row.get("input"),
        output=row.get("output"),
    )
    for observation in unpack(record.get("observations")) or ():
        if isinstance(observation, dict):  # A list of traces has only their observations' ids.
            yield from _langfuse({"traceId": trace} | observation)


def _kind(fields: Mapping[str, Any], *keys: str) -> Kind | None:
    return _KINDS.get((label(fields, *keys) or "").lower())


def _attributes(given: object) -> dict[str, Any]:
    if isinstance(given, list):
        return {each["key"]: _otlp_value(each.get("value", {})) for each in given}
    return fields_of(given)


def _otlp_value(value: dict[str, Any]) -> object:
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values", []))
    if "arrayValue" in value:
        return [_otlp_value(each) for each in value["arrayValue"].get("values", [])]
    return next(iter(value.values()), None)


def _seconds(moment: Any) -> float:
    """Only for ordering the spans of one file, so a number's unit does not matter."""
    if not isinstance(moment, str) or not moment or moment.isdigit():
        return float(moment or 0)
    parsed = datetime.fromisoformat(moment)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
