"""OpenTelemetry spans for decisions and delegations: pass `plugins=[Tracing()]`."""

from importlib.util import find_spec

if not (find_spec("opentelemetry") and find_spec("opentelemetry.trace")):
    raise ModuleNotFoundError("whoknows_otel needs OpenTelemetry. Install whoknows with its extra: [otel].")

from whoknows_otel.tracing import Tracing

__all__ = ["Tracing"]
