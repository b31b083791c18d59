"""A delegation tool for AutoGen agents, on the durable queue."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, Unpack

from autogen_agentchat.base import ChatAgent, Team
from autogen_agentchat.messages import BaseChatMessage
from autogen_core import CancellationToken
from autogen_core.tools import BaseTool

from whoknows.delegation import TOOL_NAME, Arguments, Delegator, Options
from whoknows.queue import Job, SourceTurn
from whoknows_autogen.internals import Participant, handling_agent, with_empty_context
from whoknows_autogen.transcript import listed, member_of


class DelegationFailed(Exception):
    """AutoGen shows the message to the model, as a tool result that is marked as an error."""


class DelegationTool(BaseTool[Arguments, Any]):
    """What `delegation_tool` returns. Its `delegator` has the `team` and the `queue`."""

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
                    args.task, turn=turn, context=args.context, coworker=args.coworker, brief=True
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
        calls = self._in_flight.setdefault(run, [])
        fresh = _new_turn()
        same_callers = (turn for turn in calls if turn.source == fresh.source)
        turn = self._followed.get() or next(same_callers, fresh)
        calls.append(turn)
        try:
            yield turn
        finally:
            calls.remove(turn)
            if not calls:
                del self._in_flight[run]


def delegation_tool(agents: Iterable[Participant], **options: Unpack[Options]) -> DelegationTool:
    """Make a tool that gives a task to a coworker, through the queue, and returns its answer.

    Args:
        agents: The coworkers, each an agent or a team.
        options: Those of the team and the queue, such as `name`, `store`, `terms`, `when` and `task`.

    Returns:
        A tool for an `AssistantAgent`'s `tools`.

    Raises:
        UsageError: `agents` are not AutoGen's, or an option is unknown or cannot work.
    """
    roster = listed(agents)
    by_name = {agent.name: agent for agent in roster}

    async def run(job: Job) -> str:
        token = CancellationToken()
        async with _afresh(by_name[job.target]) as coworker:
            try:
                result = await coworker.run(
                    task=job.prompt, cancellation_token=token, output_task_messages=False
                )
            except BaseException:
                token.cancel()  # A team's members run in tasks of their own.
                raise
        replies = [message for message in result.messages if isinstance(message, BaseChatMessage)]
        return replies[-1].to_text()

    return DelegationTool(Delegator.for_host(map(member_of, roster), run, **options))


@asynccontextmanager
async def _afresh(coworker: Participant) -> AsyncIterator[Participant]:
    """The coworker with an empty transcript, since what one conversation delegates must not reach another.

    An agent is copied, because it may be in the middle of a turn, even one that waits for this work.
    A team cannot be, so its state is put aside.
    """
    if not isinstance(coworker, Team):
        if (double := with_empty_context(coworker)) is not coworker:
            vars(double).pop("on_messages_stream", None)  # What `follow` put there calls the original.
        yield double
        return
    state = await coworker.save_state()
    await coworker.reset()
    try:
        yield coworker
    finally:
        await coworker.reset()
        await coworker.load_state(state)


def _new_turn(source: str | None = None) -> SourceTurn:
    address = handling_agent()
    # Inside a team the type is "<agent>_<team id>".
    speaker, _, team = (address.type if address else "").rpartition("_")
    return SourceTurn(source or speaker or "(agent)", team or secrets.token_hex(8))
