"""Steps into the chosen agent's run, which a selection function cannot otherwise reach.

The agent gets its briefing, as instructions that no history keeps, and some input. Its response gets the id
of the decision, and its messages get the tools that succeeded, which the orchestrator would hide.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar
from weakref import ReferenceType, WeakKeyDictionary, ref

from agent_framework import (
    AgentContext,
    AgentMiddleware,
    AgentResponse,
    AgentResponseUpdate,
    AgentSession,
    BaseAgent,
    Message,
)

from whoknows import Decision
from whoknows.adapting import DECISION_KEY, Briefings, id_to_rate, lock_held_across_forks, tools_done

Output = TypeVar("Output", AgentResponse[Any], AgentResponseUpdate)

_GO_ON = "Please continue."
_DONE_KEY = "whoknows_done"

_lock = lock_held_across_forks()


def prepare(agent: object, decision: Decision, conversation: Sequence[Message]) -> None:
    """Have `decision` go with the run in which `agent` next answers `conversation`."""
    turn = _turn(conversation, agent)
    if not isinstance(agent, BaseAgent) or not turn:
        return
    with _lock:
        others = list(agent.middleware or ())
        ours = next((each for each in others if isinstance(each, _ChosenRuns)), None)
        if not ours:
            ours = _ChosenRuns()
            # First, so that the briefing is taken even if other middleware fails the run.
            agent.middleware = [ours, *others]
    ours.briefings.leave(turn, agent.id, decision.briefing)
    ours.decision_ids.leave(turn, agent.id, id_to_rate(decision) or "")


def done_in(conversation: Sequence[Message]) -> set[str]:
    """The tools that have succeeded: in the chat's turns, or in the messages that it was started with."""
    done = set(tools_done(list(_tool_results(conversation))))
    for message in conversation:
        done.update(message.additional_properties.get(_DONE_KEY, ()))
    return done


class _ChosenRuns(AgentMiddleware):
    """One agent's. It changes only the runs that whoknows chose the agent for."""

    def __init__(self) -> None:
        self.briefings, self.decision_ids = Briefings(), Briefings()
        self._last_turns: WeakKeyDictionary[AgentSession, ReferenceType[Message]] = WeakKeyDictionary()

    async def process(self, context: AgentContext, call_next: Callable[[], Awaitable[None]]) -> None:
        agent, session = context.agent, context.session
        # An agent that speaks twice running is sent nothing new.
        turn = session and (_turn(context.messages, agent) or self._last_turns.get(session))
        briefing = self.briefings.take(turn, agent.id, object()) if turn else None
        if not session or not turn or briefing is None:
            await call_next()
            return
        self._last_turns[session] = turn
        # Some providers refuse a request that is empty, or that ends with the model's own words.
        context.messages = context.messages or [Message("user", [_GO_ON])]
        if briefing:
            options = dict(context.options or {})
            instructions = "\n".join(filter(None, [options.get("instructions"), briefing]))
            context.options = options | {"instructions": instructions}
        mark = partial(_mark, self.decision_ids.take(turn, agent.id, object()))
        if context.stream:
            context.stream_transform_hooks.append(mark)
            context.stream_result_hooks.append(mark)
        await call_next()
        if isinstance(context.result, AgentResponse):
            mark(context.result)


def _mark(decision_id: str | None, output: Output) -> Output:
    if decision_id:
        output.additional_properties = {**(output.additional_properties or {}), DECISION_KEY: decision_id}
    if isinstance(output, AgentResponse) and (done := tools_done(list(_tool_results(output.messages)))):
        for message in output.messages:
            message.additional_properties[_DONE_KEY] = sorted(done)
    return output


def _tool_results(messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
    tools: dict[str | None, str | None] = {}
    for message in messages:
        for part in message.contents:
            if part.type == "function_call":
                tools[part.call_id] = part.name
            elif part.type == "function_result":
                name, failed = tools.get(part.call_id), part.exception is not None
                yield {"role": "tool", "tool": name, "content": part.result, "is_error": failed}


def _turn(messages: Sequence[Message], agent: object) -> ReferenceType[Message] | None:
    """The last message that somebody else wrote, which the selection and the agent are both handed."""
    name = getattr(agent, "name", None)
    return next((ref(each) for each in reversed(messages) if not name or each.author_name != name), None)
