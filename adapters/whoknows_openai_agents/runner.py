"""Every private name of the SDK that is used.

A `Model` is told nothing of its run: not the provider that the run's config names, not its guardrails, and
not whether the server holds the conversation. A wrapper in `agent.model` would get all three wrong. So
whoknows steps in at the two places where the runner chooses a turn's model and its input.
"""

import asyncio
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from agents import Agent, Model, ModelRetryAdvice, RunConfig, RunContextWrapper
from agents.run import ModelInputData
from agents.run_internal import guardrails, run_loop

from whoknows import UsageError

_RUN_LOOP: Any = run_loop
_NEEDED = {
    "get_model": {"agent", "run_config"},
    "maybe_filter_model_input": {"agent", "context_wrapper"},
    "check_pending_input": {"context_wrapper"},
    "get_new_response": {"context_wrapper", "server_conversation_tracker"},
    "run_single_turn_streamed": {"context_wrapper", "server_conversation_tracker"},
}


@dataclass(frozen=True)
class Run:
    """What the runner knows on a turn."""

    context: RunContextWrapper[Any]
    conversation: str | None
    may_be_held: bool
    """Whether the server may hold the conversation. It would then never be sent a skipped call's input."""


@cache
def step_in(
    choose_model: Callable[[Agent[Any], Model, Callable[[], Run]], Model],
    write_input: Callable[[Agent[Any], RunContextWrapper[Any], ModelInputData], ModelInputData],
) -> None:
    """From now on, pass every turn's model and input through these two functions.

    Raises:
        UsageError: The installed SDK has changed a name that this relies on.
    """
    _check_names()
    get_model, filter_input = _RUN_LOOP.get_model, _RUN_LOOP.maybe_filter_model_input

    def get_our_model(agent: Agent[Any], run_config: RunConfig) -> Model:
        caller = sys._getframe(1)
        return choose_model(agent, get_model(agent, run_config), lambda: _run_in(caller.f_locals, run_config))

    async def filter_our_input(**turn: Any) -> ModelInputData:
        return write_input(turn["agent"], turn["context_wrapper"], await filter_input(**turn))

    _RUN_LOOP.get_model, _RUN_LOOP.maybe_filter_model_input = get_our_model, filter_our_input


def _run_in(turn: dict[str, Any], config: RunConfig) -> Run:
    # Where the runner takes in live input, it does not say who holds the conversation.
    may_be_held = turn.get("server_conversation_tracker", "unknown") is not None
    session = getattr(turn.get("session"), "session_id", None)
    return Run(turn["context_wrapper"], session or config.group_id, may_be_held)


async def input_guardrails_passed() -> None:
    """They run beside the first model call. With no call to wait for, a member would act before they trip."""
    gate = guardrails._input_guardrail_tool_gate.get()
    if gate and gate.task:
        await asyncio.shield(gate.task)


def _check_names() -> None:
    def parameters(function: str) -> set[str]:
        return {*inspect.signature(getattr(run_loop, function, lambda: None)).parameters}

    changed = [f"run_loop.{name}" for name, needed in _NEEDED.items() if needed - parameters(name)]
    if not hasattr(guardrails, "_input_guardrail_tool_gate"):
        changed.append("guardrails._input_guardrail_tool_gate")
    if changed:
        raise UsageError(
            f"whoknows relies on {', '.join(changed)} in agents.run_internal, which openai-agents "
            f"{version('openai-agents')} has changed. Upgrade whoknows, or install openai-agents 0.30."
        )


class ModelWrapper(Model):
    """Leaves all but the calls themselves to the model that it wraps."""

    def __init__(self, inner: Model) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def get_default_model_settings(self) -> Any:
        return self.inner.get_default_model_settings()

    def get_live_input_mode(self) -> Any:
        return self.inner.get_live_input_mode()

    def get_retry_advice(self, request: Any) -> ModelRetryAdvice | None:
        return self.inner.get_retry_advice(request)

    def _get_request_settings(self, *settings: Any, **request: Any) -> Any:
        return self.inner._get_request_settings(*settings, **request)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self.inner._cleanup_on_run_end(owner)
