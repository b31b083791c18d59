"""whoknows as the `selector_func` of a `SelectorGroupChat`."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, Unpack

from autogen_core.models import ChatCompletionClient, UserMessage
from cachetools import LRUCache

from whoknows import Team, TeamOptions, UsageError, WhoknowsError
from whoknows_autogen.briefing import brief, end_turn
from whoknows_autogen.fallback import restrict
from whoknows_autogen.members import Participant, listed, member_of
from whoknows_autogen.running import LIVE_CHATS, calling_manager, running_chat
from whoknows_autogen.transcript import Sources, Thread

CandidateFunc = Callable[[Thread], Sequence[str] | Awaitable[Sequence[str]]]


class SelectorFunc(partial[Awaitable[str | None]]):
    """What `selector_func` returns. It is a partial because AutoGen does not await a callable object."""

    team: Team
    sources: Sources
    threads: LRUCache[str, Thread]
    """The live thread of each running chat, for the termination condition, which is shown only its end."""


def selector_func(
    agents: Iterable[Participant],
    *,
    model_client: ChatCompletionClient | None = None,
    use_model: bool = True,
    allow_repeated_speaker: bool = False,
    candidate_func: CandidateFunc | None = None,
    **options: Unpack[TeamOptions],
) -> SelectorFunc:
    """Choose the speakers of a `SelectorGroupChat`. One function may serve many chats at once.

    Args:
        agents: The chat's participants.
        model_client: Asked, with a short prompt, on unsure turns. Without it, AutoGen's own selector is.
        use_model: Set it to False to ask no model at all. An unsure turn then goes to the best bid.
        allow_repeated_speaker: As on the chat, which does not show it to a selector.
        candidate_func: Likewise.
        options: The team's `name`, `store`, `descriptions` and the like, or a ready `team`.
    """
    agents = listed(agents)
    # A failing selector only falls back on a guess, so this mistake would never be seen.
    if model_client is not None and not hasattr(model_client, "create"):
        raise UsageError(
            f"The model_client must be a ChatCompletionClient; got a {type(model_client).__name__}."
        )
    if candidate_func is not None and not callable(candidate_func):
        raise UsageError("The candidate_func must be a function from the messages so far to a list of names.")
    team = Team.for_host(map(member_of, agents), **options)
    selector = partial(_ask, model_client) if model_client else team.selector
    if not use_model and (selector or team.shadow):
        raise UsageError("With use_model=False there can be no model_client, selector or shadow mode.")
    leaves_to_autogen = use_model and not selector
    if leaves_to_autogen and team.can_veto:
        raise UsageError(
            "A veto hook cannot bind AutoGen's own selector. Pass model_client to selector_func."
        )
    sources, names = Sources.of(agents), [agent.name for agent in agents]
    threads: LRUCache[str, Thread] = LRUCache(LIVE_CHATS)

    async def select(thread: Thread) -> str | None:
        end_turn()
        if chat_id := running_chat():
            threads[chat_id] = thread
        allowed = candidate_func(thread) if candidate_func else names
        eligible = [*(await allowed if inspect.isawaitable(allowed) else allowed)]
        last = sources.members.get(thread[-1].source) if thread else None
        # As in AutoGen, a sole candidate may speak again.
        banned = None if allow_repeated_speaker or set(eligible) == {last} else last
        eligible = [each for each in eligible if each != banned]

        chat = sources.chat(thread)
        if leaves_to_autogen:
            decision = await asyncio.to_thread(team.suggest, chat, candidates=eligible)
        else:
            decision = await team.aroute(chat, candidates=eligible, selector=selector)
        if decision is None:
            if manager := calling_manager():
                restrict(manager, eligible, banned)
            return None
        if decision.member is None:
            raise WhoknowsError(f"No member may speak next, and a selector cannot end a chat: {decision}")
        if decision.briefing:
            await brief(decision.member, decision.briefing)
        return decision.member

    function = SelectorFunc(select)
    function.team, function.sources, function.threads = team, sources, threads
    return function


async def _ask(model_client: ChatCompletionClient, prompt: str) -> Any:
    return (await model_client.create([UserMessage(content=prompt, source="user")])).content
