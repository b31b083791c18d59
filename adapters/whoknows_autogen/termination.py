"""Ends a chat that is going nowhere."""

import asyncio

from autogen_agentchat.base import TerminatedException, TerminationCondition
from autogen_agentchat.messages import StopMessage

from whoknows import UsageError
from whoknows.adapting import why_stalled
from whoknows_autogen.internals import RunningChat, Thread
from whoknows_autogen.selector import SelectorFunc


class NoProgressTermination(TerminationCondition):
    """Stops when members only repeat themselves, say nothing or refuse, or when a plugin ends the chat.

    It also shows the team each turn as it ends, and so the last one, which a selector never sees.
    Like any termination condition, one instance serves one chat.

    Args:
        selector: What `selector_func` returned for that chat.

    Raises:
        UsageError: `selector` is something else.
    """

    def __init__(self, selector: SelectorFunc) -> None:
        if not isinstance(selector, SelectorFunc):
            raise UsageError("Pass NoProgressTermination what whoknows_autogen.selector_func returned.")
        self._selector, self._terminated = selector, False

    @property
    def terminated(self) -> bool:
        """Whether it has ended the chat since it was last reset."""
        return self._terminated

    async def __call__(self, messages: Thread) -> StopMessage | None:
        if self._terminated:
            raise TerminatedException("The chat has already been stopped for making no progress.")
        running = RunningChat.around()
        thread = running.thread if running else ()
        if not thread or not messages or thread[-1] is not messages[-1]:
            return None  # A task has arrived, and no member has spoken since the chat was made or loaded.
        team, chat = self._selector.team, self._selector.sources.chat(thread)

        def review() -> str | None:
            team.observe(chat)
            if why := why_stalled(team, chat):
                return f"No progress: {why}."
            ruling = team.ruling(chat)
            return f"Finished: {ruling.notes[-1]}." if ruling and not ruling.member else None

        why = await asyncio.to_thread(review)
        self._terminated = why is not None
        return StopMessage(content=why, source="whoknows") if why else None

    async def reset(self) -> None:
        """Make it ready for another run."""
        self._terminated = False
