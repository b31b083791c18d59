"""A delegation tool for AutoGen agents, on the durable queue."""

import asyncio
import copy
import secrets
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Unpack

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import ChatAgent
from autogen_agentchat.messages import BaseChatMessage
from autogen_core import CancellationToken, MessageHandlerContext
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.tools import BaseTool

from whoknows.delegation import TOOL_NAME, Arguments, Delegator, Options
from whoknows.queue import Job, SourceTurn
from whoknows_autogen.members import Participant, listed, member_of


class DelegationFailed(Exception):
    """AutoGen shows the message to the model, as a tool result that is marked as an error."""


class DelegationTool(BaseTool[Arguments, Any]):
    def __init__(self, delegator: Delegator) -> None:
        super().__init__(Arguments, str, TOOL_NAME, delegator.describe())
        self.delegator = delegator
        self._followed: ContextVar[SourceTurn | None] = ContextVar("whoknows_turn", default=None)
        self._in_flight: dict[CancellationToken, list[SourceTurn]] = {}

    def follow(self, agent: ChatAgent) -> None:
        """Take each of `agent`'s turns as one source turn, however many rounds of tool calls it has.

        AutoGen tells a tool nothing of turns. Without this, one reply's tool calls stand in for a
        turn, which is exact for an agent with the default `max_tool_iterations` of 1.
        """
        take_turn = agent.on_messages_stream

        async def on_messages_stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
            self._followed.set(_new_turn(agent.name))
            try:
                async for event in take_turn(*args, **kwargs):
                    yield event
            finally:
                self._followed.set(None)

        agent.on_messages_stream = on_messages_stream  # type: ignore[method-assign]

    async def run(self, args: Arguments, cancellation_token: CancellationToken) -> str:
        try:
            with self._turn(cancellation_token) as turn:
                answer = await self.delegator.aask(
                    args.task, turn=turn, context=args.context, coworker=args.coworker
                )
        except asyncio.CancelledError:
            if not cancellation_token.is_cancelled():
                raise
            # An AssistantAgent waits for ever for the result of a tool call that ends as cancelled.
            raise DelegationFailed("The run was cancelled. (code: cancelled)") from None
        if answer.receipt.state == "failed":
            raise DelegationFailed(f"{answer.text} (code: {answer.receipt.reason})")
        return answer.text

    @contextmanager
    def _turn(self, run: CancellationToken) -> Iterator[SourceTurn]:
        """The followed turn, or else the one that this run's other calls in flight belong to."""
        calls, fresh = self._in_flight.setdefault(run, []), _new_turn()
        turn = self._followed.get() or next((turn for turn in calls if turn.source == fresh.source), fresh)
        calls.append(turn)
        try:
            yield turn
        finally:
            calls.remove(turn)
            if not calls:
                del self._in_flight[run]


def delegation_tool(agents: Iterable[Participant], **options: Unpack[Options]) -> DelegationTool:
    """A tool that gives a task to one of `agents`, each an agent or a team, and returns the answer."""
    roster = listed(agents)
    by_name = {agent.name: agent for agent in roster}

    async def run(job: Job) -> str:
        token = CancellationToken()
        try:
            result = await _stand_in(by_name[job.target]).run(
                task=job.prompt, cancellation_token=token, output_task_messages=False
            )
        except BaseException:
            token.cancel()  # A team's members run in tasks of their own.
            raise
        replies = [message for message in result.messages if isinstance(message, BaseChatMessage)]
        return replies[-1].to_text()

    return DelegationTool(Delegator.for_host(map(member_of, roster), run, **options))


def _stand_in(agent: Participant) -> Participant:
    """An assistant's double with an empty transcript.

    The assistant itself may be in the middle of a turn, even one that waits for this work. And what
    one conversation delegates must not show up in another's prompt.
    """
    if not isinstance(agent, AssistantAgent):
        return agent
    double = copy.copy(agent)
    double._model_context = UnboundedChatCompletionContext()
    vars(double).pop("on_messages_stream", None)  # What `follow` put there calls the original.
    return double


def _new_turn(source: str | None = None) -> SourceTurn:
    try:
        # Inside a team this is "<agent>_<team id>".
        speaker, _, team = MessageHandlerContext.agent_id().type.rpartition("_")
    except RuntimeError:
        speaker, team = "", ""
    return SourceTurn(source or speaker or "(agent)", team or secrets.token_hex(8))
