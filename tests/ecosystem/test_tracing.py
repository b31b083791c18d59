"""Spans, through the real OpenTelemetry SDK."""

import threading
from contextlib import closing

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from chat import MEMBERS, owner, requests, user
from stores import eventually
from whoknows import Reply, Team
from whoknows.queue import Queue, SourceTurn, Target
from whoknows_otel import Tracing
from whoknows_testing import NoEncoder


class Recorder:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.within = self.provider.get_tracer("host").start_as_current_span

    def plugins(self):
        return [Tracing(self.provider), NoEncoder()]

    def named(self, name):
        return eventually(lambda: [span for span in self.exporter.get_finished_spans() if span.name == name])


@pytest.fixture
def spans(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    recorder = Recorder()
    yield recorder
    assert not any("secret" in span.to_json() for span in recorder.exporter.get_finished_spans())


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_decision_is_a_span_of_its_caller_that_covers_the_selector(spans, is_async):
    def selector(prompt):
        with spans.within("model"):
            return "forge"

    with (
        Team(MEMBERS, name="support", selector=selector, plugins=spans.plugins()) as team,
        spans.within("run"),
    ):
        decision = (team.aroute if is_async else team.route)([user("secret")], conversation="secret id")
        assert (await decision if is_async else decision).member == "forge"
    [span], [run], [model] = map(spans.named, ["whoknows.decision", "run", "model"])
    assert span.parent == run.context
    assert span.start_time <= model.start_time <= model.end_time <= span.end_time
    facts = {
        "team": "support",
        "member": "forge",
        "reason": "selector",
        "sure": False,
        "selector.asked": True,
    }
    assert {key: span.attributes[f"whoknows.{key}"] for key in facts} == facts


def test_a_delegation_stays_in_its_callers_trace_while_it_waits(spans):
    release = threading.Event()
    target = Target("ledger", lambda job: f"secret {release.wait()}")
    with Queue([target], name="support", plugins=spans.plugins()) as queue:
        for name in ("first", "second"):
            with spans.within(name):
                turn = SourceTurn("boss", "secret thread")
                receipt = queue.delegate("ledger", "secret", turn=turn)
                assert queue.delegate("ledger", "secret", turn=turn).duplicate
        release.set()
        queue.wait(receipt.task_id)
    [caller], [_, request] = spans.named("second"), spans.named("whoknows.delegate")
    [work] = [span for span in spans.named("whoknows.delegation") if span.parent == request.context]
    assert request.parent == caller.context and work.attributes["whoknows.task.id"] == receipt.task_id
    assert [work.attributes[f"gen_ai.{key}.name"] for key in ("operation", "agent")] == [
        "invoke_agent",
        "ledger",
    ]
    assert request.attributes["whoknows.reason"] == "target_busy"
    assert [event.name for event in work.events] == ["waiting", "dispatching", "running", "completed"]


def test_a_refusal_and_a_failure_are_errors_with_no_text(spans):
    def fail(job):
        raise RuntimeError(job.task)

    with Queue([Target("ledger", fail)], plugins=spans.plugins()) as queue:
        queue.delegate("nobody", "secret", turn=SourceTurn("boss"))
        queue.wait(queue.delegate("ledger", "secret", turn=SourceTurn("boss")).task_id)
    refused, failed = spans.named("whoknows.delegate")[0], spans.named("whoknows.delegation")[0]
    assert [span.attributes["error.type"] for span in (refused, failed)] == ["no_target", "dispatch_failed"]
    assert refused.status.status_code is failed.status.status_code is StatusCode.ERROR


def test_work_ended_elsewhere_is_not_put_in_a_strangers_trace(spans):
    with closing(Queue([Target("ledger", str)], name="support", plugins=spans.plugins())) as queue:
        task_id = queue.delegate("ledger", "secret", turn=SourceTurn("boss")).task_id
    with closing(Queue(plugins=spans.plugins())) as other, spans.within("stranger"):
        other.cancel(task_id)
    [request], [work] = spans.named("whoknows.delegate"), spans.named("whoknows.delegation")
    assert work.parent is None
    assert request.attributes["whoknows.task.id"] == work.attributes["whoknows.task.id"]


def test_a_span_has_the_selectors_real_cost_or_else_an_estimate_of_what_was_saved(spans):
    def selector(prompt):
        return Reply(owner(prompt), input_tokens=120, output_tokens=3)

    with Team(MEMBERS, selector=selector, plugins=spans.plugins()) as team:
        members = [team.route([user(text)]).member for text, _ in requests(60)]
        savings = team.savings()
    decisions = [span.attributes for span in spans.named("whoknows.decision")]
    asked = [each for each in decisions if each["whoknows.selector.asked"]]
    saved = [each for each in decisions if each["whoknows.selector.saved"]]
    assert [each["gen_ai.agent.name"] for each in decisions] == members
    tokens = [(each["gen_ai.usage.input_tokens"], each["gen_ai.usage.output_tokens"]) for each in asked]
    assert (120, 3) in tokens and set(tokens) <= {(120, 3), (240, 6)}  # An unlikely pick is asked for again.
    assert sum(each["whoknows.selector.seconds"] for each in asked) == pytest.approx(savings.seconds)
    assert saved and not any("gen_ai.usage.input_tokens" in each for each in saved)
    assert all(123 <= each["whoknows.selector.estimated_tokens_saved"] < 246 for each in saved)
    assert all(each["whoknows.selector.estimated_seconds_saved"] > 0 for each in saved)
