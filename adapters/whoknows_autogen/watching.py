"""Learns from a `SelectorGroupChat`'s own selection, and changes nothing about it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from typing import Any, Unpack

from autogen_core.models import ChatCompletionClient, CreateResult

from whoknows import Reply, Team, TeamOptions, UsageError
from whoknows.adapting import Driver, Pick, conditions_after, watching_team
from whoknows_autogen.calls import read_call, result_of, without_repeat
from whoknows_autogen.internals import Participant, RunningChat, Thread
from whoknows_autogen.model import reply_of
from whoknows_autogen.transcript import Sources, listed, member_of


class WatchingFunc(partial[Awaitable[str | None]]):
    """What `watch` returns."""

    team: Team


def watch(
    agents: Iterable[Participant],
    selector_func: Callable[[Thread], str | Awaitable[str | None] | None] | None = None,
    *,
    when: Callable[[Thread], object] | None = None,
    **options: Unpack[TeamOptions],
) -> WatchingFunc:
    """Learn from a chat's own choice of speakers, and count the calls that whoknows would save.

    Every model request and every message is as it would be without whoknows. If watching fails, that is
    logged and the chat goes on.

    Args:
        agents: The chat's participants.
        selector_func: The chat's present one, if it has one. It still comes first.
        when: As for `selector_func`. Where it returns false, nothing is learned or counted as saved.
        options: The team's `name`, `store`, `tolerance` and the like, or a ready `team` in shadow mode.

    Returns:
        The chat's `selector_func`, which may serve many chats at once. See its `team.savings()`.

    Raises:
        UsageError: An argument is of the wrong kind, or an option is unknown or cannot work.
    """
    roster = listed(agents)
    if selector_func is not None and not callable(selector_func):
        raise UsageError("The selector_func must be a function from the messages so far to a name or None.")
    sources = Sources.of(roster)
    driver = Driver(watching_team(map(member_of, roster), **options), when=when, watch=True)

    async def select(thread: Thread) -> str | None:
        ruled = await result_of(selector_func, thread) if selector_func else None
        chat = None
        with driver.guard():
            chat = RunningChat.selecting(thread)
        if ruled is None:
            return await _follow(driver, sources, chat) if chat else None
        with driver.guard():
            call = await read_call(thread, sources, None, None, [ruled])
            done = conditions_after(call.done or ())  # No prompt or model had a say in this pick.
            await asyncio.to_thread(driver.team.teach, call.messages, ruled, conditions=done)
        return str(ruled)

    function = WatchingFunc(select)
    function.team = driver.team
    return function


async def _follow(driver: Driver, sources: Sources, chat: RunningChat) -> str:
    """AutoGen's selection runs from here, since a selector that stands aside never hears whom it chose."""
    allowed = None
    if chat.candidate_func:
        allowed = await result_of(chat.candidate_func, chat.thread) or []
    opened = None
    with driver.guard():
        barred = None if chat.allows_repeats else chat.previous_speaker
        eligible = without_repeat(allowed or chat.names, barred)
        opened = await driver.aopen(await read_call(chat.thread, sources, chat, chat.model_client, eligible))
    client = _Overheard(chat.model_client)
    speaker = await chat.select_as_stock(client, allowed)
    if opened and opened.question and client.replies:
        # When the model names nobody, AutoGen falls back on a speaker of its own, who is no pick.
        is_named = opened.question.read(client.replies[-1]) == speaker
        await opened.alearn(Pick(speaker if is_named else None, client.replies))
    return speaker


class _Overheard:
    """A model client whose replies are kept."""

    def __init__(self, client: ChatCompletionClient) -> None:
        self._client, self.model_info = client, client.model_info
        self.replies: list[Reply] = []

    async def create(self, **request: Any) -> CreateResult:
        result = await self._client.create(**request)
        self.replies.append(reply_of(result))
        return result

    async def create_stream(self, **request: Any) -> AsyncIterator[str | CreateResult]:
        async for chunk in self._client.create_stream(**request):
            if isinstance(chunk, CreateResult):
                self.replies.append(reply_of(chunk))
            yield chunk
