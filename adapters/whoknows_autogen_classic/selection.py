"""whoknows as the `speaker_selection_method` of a `GroupChat`."""

import asyncio
import logging
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Literal, Unpack

from autogen import Agent, AssistantAgent, GroupChat, GroupChatManager, LLMConfig, OpenAIWrapper
from autogen.exception_utils import NoEligibleSpeakerError

from whoknows import Decision, Member, Reason, Reply, TeamOptions, UsageError
from whoknows.adapting import (
    DECISION_KEY,
    FINISH,
    Call,
    Driver,
    Opened,
    Outcome,
    checked_agents,
    id_to_rate,
    routing_team,
    tools_done,
)
from whoknows_autogen_classic import model
from whoknows_autogen_classic.briefing import brief
from whoknows_autogen_classic.chat import (
    AUTOGEN,
    DeadEnd,
    Messages,
    awaits_reply,
    eligible,
    manager_of,
    tool_history,
    transcript,
)

log = logging.getLogger("whoknows")

_MAY_FINISH = "If no role has anything left to do, return FINISH."
_SYNC_AUTO, _ASYNC_AUTO = "_auto_select_speaker", "a_auto_select_speaker"


class SpeakerSelection:
    """What `speaker_selection_method` returns."""

    def __init__(
        self, driver: Driver, config: model.Config | None, use_model: bool, can_finish: bool
    ) -> None:
        self.team = driver.team
        self._driver, self._config, self._can_finish = driver, config, can_finish
        self._asks_chats_model = use_model and not (config or self.team.selector)
        self._client: OpenAIWrapper | None = None

    def __call__(self, last_speaker: Agent, groupchat: GroupChat) -> Agent | Literal["auto"] | None:
        try:
            agents = eligible(last_speaker, groupchat)
        except DeadEnd as why:
            self.team.observe(transcript(groupchat))
            _report(str(why))
            return None
        select = partial(self._select, last_speaker, groupchat, {agent.name: agent for agent in agents})
        # With one agent eligible, "auto" would take it without asking whether to finish.
        if _is_in_event_loop() and len(agents) > 1:
            return _select_later(groupchat, select)
        return select()

    def _select(self, last_speaker: Agent, chat: GroupChat, agents: dict[str, Agent]) -> Agent | None:
        manager = manager_of(chat, last_speaker)
        client = cache(partial(self._client_for, chat, manager))

        def ask(prompt: str, after: Messages | None = None) -> Reply:
            return model.ask(client(), prompt, after=after or ())

        messages = transcript(chat)
        call = Call(
            messages=messages,
            candidates=agents,
            can_finish=self._can_finish and bool(messages) and not awaits_reply(messages[-1]),
            selector=ask if self._config or self._asks_chats_model else None,
            state=chat,
            prompt=model.own_prompt(chat),
            model=model.model_name(
                model.chats_config(chat, manager) if self._asks_chats_model else self._config
            ),
            done=tools_done(list(tool_history(chat))),
        )
        if call.selector or self.team.selector:
            opened = self._driver.open(call)
            outcome = opened.sure or self._ask(opened, chat, ask)
        else:
            outcome = self._driver.choose(call)
        if manager:
            _note(manager, outcome)
        assert outcome.decision
        if outcome.error:
            return _next_in_turn(last_speaker, chat, agents, outcome.decision)
        return _speaker(chat, agents, outcome.decision)

    def _ask(self, opened: Opened, chat: GroupChat, ask: Callable[..., Reply]) -> Outcome:
        """With whoknows's short prompt, or else with what `"auto"` would send."""
        tries = 1 + chat.max_retries_for_selecting_speaker
        if not opened.question or not (opened.call.prompt or self._asks_chats_model):
            return opened.ask(tries=tries)
        choices = opened.question.choices
        agents = [agent for agent in chat.agents if agent.name in choices]
        context = model.own_context(chat, agents)
        lines = [self.team.instructions, chat.select_speaker_prompt(agents) or "Select the next role."]
        if FINISH in choices:
            lines.append(_MAY_FINISH)
        question = "\n".join(filter(None, lines))
        if opened.call.selector:
            return opened.ask(partial(ask, after=context), question, tries)
        # The team's own selector takes only text.
        quoted = [f"{each.get('name', each['role'])}: {each['content']}" for each in context]
        return opened.ask(prompt="\n".join([*quoted, question]), tries=tries)

    def _client_for(self, chat: GroupChat, manager: GroupChatManager | None) -> OpenAIWrapper:
        if not self._config:
            return model.chats_client(chat, manager)
        self._client = self._client or model.client_for(self._config, chat)
        return self._client


def speaker_selection_method(
    agents: Iterable[Agent],
    *,
    llm_config: model.Config | None = None,
    use_model: bool = True,
    can_finish: bool = False,
    when: Callable[[GroupChat], object] | None = None,
    **options: Unpack[TeamOptions],
) -> SpeakerSelection:
    """Choose the speakers of a `GroupChat`, within its rules.

    A message is the user's if it opens the chat, comes from outside it, or comes from a `UserProxyAgent` or
    an agent with `human_input_mode="ALWAYS"`. A proxy's tool results, code output and automatic replies are
    not. The chat's last message is read only with `can_finish`. The chat's
    `select_speaker_auto_model_client_cls` is registered for the model that is asked.

    Args:
        agents: The chat's agents.
        llm_config: Asked on unsure turns, with a short prompt unless the chat has templates or transforms
            of its own. Without it, the chat's model is asked with the chat's prompt.
        use_model: Set it to False to ask no model at all. An unsure turn then goes to the best bid.
        can_finish: Whether to end the chat when nothing is left to do, or it makes no progress.
        when: Takes the `GroupChat`. Where it returns false, the model is asked.
        options: The team's `name`, `store`, `tolerance` and the like, or a ready `team`.

    Returns:
        The chat's `speaker_selection_method`, which may serve many chats at once. Its `team` is the `Team`.
        On an unsure turn it raises what the model raised.

    Raises:
        UsageError: An argument is of the wrong kind, or an option is unknown or cannot work.
    """
    members = map(_member, checked_agents(agents, Agent, "classic AutoGen agents"))
    if llm_config and not isinstance(llm_config, LLMConfig | dict):
        raise UsageError("The llm_config is an LLMConfig or a dict, as for an agent, and not a model's name.")
    team = routing_team(members, has_model=bool(llm_config), use_model=use_model, **options)
    return SpeakerSelection(Driver(team, when=when), llm_config, use_model, can_finish)


def decision_id(manager: GroupChatManager, index: int = -1) -> str | None:
    """For `team.rate`: the id of the decision that gave the turn to the author of a message.

    Args:
        manager: The chat's manager, whose `context_variables` hold the ids.
        index: The message's place in the chat's `messages`. By default, the last.

    Returns:
        The id. None for the opening message, where only one agent could speak, and where the model
        named nobody.

    Raises:
        IndexError: The chat has no such message.
    """
    place = range(len(manager.groupchat.messages))[index]
    ids: list[str | None] = manager.context_variables.get(DECISION_KEY) or []
    return ids[place] if place < len(ids) else None


def _note(manager: GroupChatManager, outcome: Outcome) -> None:
    """Keep an id for each of the chat's messages. A message itself cannot hold one, as it goes to models."""
    place = len(manager.groupchat.messages)
    earlier = (manager.context_variables.get(DECISION_KEY) or [])[:place]
    unknown = [None] * (place - len(earlier))
    latest = id_to_rate(outcome.decision) if outcome.member else None
    manager.context_variables.set(DECISION_KEY, [*earlier, *unknown, latest])


def _member(agent: Agent) -> Member:
    description = "" if agent.description == AssistantAgent.DEFAULT_DESCRIPTION else agent.description
    return Member(agent.name, description, tools=list(getattr(agent, "function_map", ())))


def _speaker(chat: GroupChat, agents: dict[str, Agent], decision: Decision) -> Agent | None:
    if decision.reason is Reason.NOBODY:
        _report("everyone who may speak next is vetoed")
    elif decision.reason is Reason.NO_PROGRESS:
        _report(decision.notes[-1])
    elif decision.member and decision.briefing:
        brief(agents[decision.member], decision.briefing, chat)
    return agents[decision.member] if decision.member else None


def _next_in_turn(last_speaker: Agent, chat: GroupChat, agents: dict[str, Agent], asked: Decision) -> Agent:
    """What `"auto"` does if its model names nobody."""
    vetoed = asked.turn.vetoed if asked.turn else frozenset()
    speaker = chat.next_agent(last_speaker, [agent for name, agent in agents.items() if name not in vetoed])
    log.warning("The selector named nobody, so %s speaks, as in AutoGen's own selection.", speaker.name)
    return speaker


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _select_later(chat: GroupChat, select: Callable[[], Agent | None]) -> Literal["auto"]:
    """Keep `select` off the event loop, by having it stand in for this turn's `"auto"` selection.

    AutoGen calls a selection function synchronously, even in an async chat, but does await its own. Both
    of its forms are replaced, because in a notebook a sync chat runs in a loop too.
    """
    for name in (_SYNC_AUTO, _ASYNC_AUTO):
        AUTOGEN.read(chat, name)

    def now(*_: object) -> Agent:
        delattr(chat, _SYNC_AUTO)
        delattr(chat, _ASYNC_AUTO)
        if agent := select():
            return agent
        raise NoEligibleSpeakerError("The chat is finished.")

    async def in_a_thread(*_: object) -> Agent:
        return await asyncio.to_thread(now)

    setattr(chat, _SYNC_AUTO, now)
    setattr(chat, _ASYNC_AUTO, in_a_thread)
    return "auto"


def _report(why: str) -> None:
    """AutoGen says only that no speaker was selected. An exception would lose the chat's result."""
    warnings.warn(f"The group chat is at a dead end: {why}.", RuntimeWarning, stacklevel=2)
