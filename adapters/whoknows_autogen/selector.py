"""whoknows as the `selector_func` of a `SelectorGroupChat`."""

import logging
import weakref
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Unpack

from autogen_agentchat.messages import BaseChatMessage
from autogen_core.models import ChatCompletionClient

from whoknows import Decision, Team, TeamOptions, UsageError
from whoknows.adapting import Driver, Opened, Outcome, id_to_rate, next_speaker, routing_team
from whoknows_autogen.briefing import brief
from whoknows_autogen.calls import has_own_prompt, read_call, result_of, without_repeat
from whoknows_autogen.internals import CandidateFunc, Participant, RunningChat, Thread
from whoknows_autogen.model import ask_who_speaks
from whoknows_autogen.transcript import Sources, listed, member_of

log = logging.getLogger("whoknows")


class SelectorFunc(partial[Awaitable[str]]):
    """What `selector_func` returns. It is a partial because AutoGen does not await a callable object."""

    team: Team
    sources: Sources
    _decision_ids: dict[str, str]

    def decision_id(self, message: object) -> str | None:
        """For `team.rate`: the id of the decision that gave the turn to the author of `message`.

        Args:
            message: One of a run's messages, as the run returned or streamed it.

        Returns:
            The id. None for the task, where only one agent could speak, and where the model named nobody.
        """
        return self._decision_ids.get(getattr(message, "id", ""))


def selector_func(
    agents: Iterable[Participant],
    *,
    model_client: ChatCompletionClient | None = None,
    use_model: bool = True,
    allow_repeated_speaker: bool | None = None,
    candidate_func: CandidateFunc | None = None,
    when: Callable[[Thread], object] | None = None,
    **options: Unpack[TeamOptions],
) -> SelectorFunc:
    """Choose the speakers of a `SelectorGroupChat`, within its own settings.

    AutoGen has no public way to read those settings. If a release moves one, the run raises a `WhoknowsError`
    that names it. A chat is read as follows:

    - Its id is that of its first message, so `reset()` starts a new one and `load_state()` carries one on.
    - Tool calls count for their agent, or against it if all failed. A `HandoffMessage` is a hand-off.
    - A nested team is one member, so agents in different members need different names.
    - The inner chat of an agent or team that is used as a tool is skipped.
    - A `UserProxyAgent` is a member whose messages are a user's.
    - A message that you put in the chat's `model_context` counts as part of the prompt.

    Args:
        agents: The chat's participants.
        model_client: Asked on unsure turns, with a short prompt unless the chat has a `selector_prompt`
            or a `model_context` of its own. Without it, the chat's model is asked with the chat's prompt.
        use_model: Set it to False to ask no model at all. An unsure turn then goes to the best bid.
        allow_repeated_speaker: Overrides the chat's.
        candidate_func: Limits who may speak, as well as the chat's does.
        when: Takes the messages so far. Where it returns false, the model is asked.
        options: The team's `name`, `store`, `tolerance` and the like, or a ready `team`.

    Returns:
        The chat's `selector_func`, which may serve many chats at once. Its `team` is the `Team`.
        On an unsure turn it raises what the model raised.

    Raises:
        UsageError: An argument is of the wrong kind, or an option is unknown or cannot work.
    """
    roster = listed(agents)
    if model_client is not None and not hasattr(model_client, "create"):
        raise UsageError(
            f"The model_client must be a ChatCompletionClient; got a {type(model_client).__name__}."
        )
    if candidate_func is not None and not callable(candidate_func):
        raise UsageError("The candidate_func must be a function from the messages so far to a list of names.")
    sources = Sources.of(roster)
    team = routing_team(map(member_of, roster), has_model=bool(model_client), use_model=use_model, **options)
    selection = _Selection(
        driver=Driver(team, when=when),
        sources=sources,
        names=[agent.name for agent in roster],
        model_client=model_client,
        asks_chats_model=use_model and not (model_client or team.selector),
        allows_repeats=allow_repeated_speaker,
        candidate_func=candidate_func,
    )
    function = SelectorFunc(selection.select)
    function.team, function.sources, function._decision_ids = team, sources, selection.decision_ids
    return function


@dataclass(frozen=True, slots=True, kw_only=True)
class _Selection:
    driver: Driver
    sources: Sources
    names: list[str]
    model_client: ChatCompletionClient | None
    asks_chats_model: bool
    allows_repeats: bool | None
    candidate_func: CandidateFunc | None
    decision_ids: dict[str, str] = field(default_factory=dict)
    """By message id, while the message lives. Ids in its `metadata` would make equal runs unequal."""

    async def select(self, thread: Thread) -> str:
        chat = RunningChat.selecting(thread)
        allowed = await self._allowed(thread, chat)
        eligible = without_repeat(allowed, self._barred_repeat(thread, chat))
        client = chat.model_client if chat and self.asks_chats_model else self.model_client
        call = await read_call(thread, self.sources, chat, client, eligible)
        if chat and (client or self.driver.team.selector):
            opened = await self.driver.aopen(call)
            outcome = opened.sure or await self._ask(opened, chat, client, eligible)
        else:
            outcome = await self.driver.achoose(call)
        assert outcome.decision
        if chat:
            decision_id = None if outcome.error else id_to_rate(outcome.decision)
            chat.on_reply = partial(self._note, decision_id) if decision_id else None
        if outcome.error:
            return self._go_on_as_stock(thread, allowed, eligible, outcome.decision)
        speaker = next_speaker(outcome.decision)
        if chat and outcome.decision.briefing:
            await brief(chat, speaker, outcome.decision.briefing)
        return speaker

    async def _allowed(self, thread: Thread, chat: RunningChat | None) -> list[str]:
        """Whom the candidate functions let speak. AutoGen does not apply its own to a function's pick."""
        present = chat.names if chat else self.names
        allowed = [name for name in present if name in self.names]
        # A program may pass one function to the chat and to us. It is called once.
        functions = [chat.candidate_func] if chat and chat.candidate_func else []
        if self.candidate_func and self.candidate_func not in functions:
            functions.append(self.candidate_func)
        for function in functions:
            given = list(await result_of(function, thread) or ())
            if not given or not set(given) <= set(present):
                raise UsageError(f"The candidate_func must return one or more of {present}; got {given}.")
            allowed = [name for name in given if name in allowed]
        return allowed

    def _barred_repeat(self, thread: Thread, chat: RunningChat | None) -> str | None:
        """The member who spoke last, unless it may speak again."""
        may_repeat = self.allows_repeats
        if may_repeat is None:
            may_repeat = bool(chat and chat.allows_repeats)
        return None if may_repeat or not thread else self.sources.members.get(thread[-1].source)

    async def _ask(
        self, opened: Opened, chat: RunningChat, client: ChatCompletionClient | None, eligible: list[str]
    ) -> Outcome:
        prompt = None
        if opened.question and (self.asks_chats_model or has_own_prompt(chat, opened.call)):
            prompt = await chat.prompt([name for name in eligible if name in opened.question.choices])
            if instructions := self.driver.team.instructions:
                prompt += f"\n{instructions}"
        selector = partial(ask_who_speaks, client, chat, prompt is not None) if client else None
        return await opened.aask(selector, prompt, chat.tries)

    def _go_on_as_stock(
        self, thread: Thread, allowed: list[str], eligible: list[str], asked: Decision
    ) -> str:
        """If its model names nobody, AutoGen takes the previous speaker, or else the first candidate."""
        speakers = (self.sources.members.get(item.source) for item in reversed(thread))
        previous = next(filter(None, speakers), "")
        vetoed = asked.turn.vetoed if asked.turn else frozenset()
        speaker = next(name for name in (previous, *eligible) if name in allowed and name not in vetoed)
        log.warning("The selector named nobody, so %s speaks, as in AutoGen's own selection.", speaker)
        return speaker

    def _note(self, decision_id: str, message: BaseChatMessage) -> None:
        self.decision_ids[message.id] = decision_id
        weakref.finalize(message, self.decision_ids.pop, message.id, None)
