"""whoknows as the `speaker_selection_method` of a `GroupChat`."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack

from autogen import Agent, AssistantAgent, ConversableAgent, GroupChat, LLMConfig, OpenAIWrapper

from whoknows import Member, Reason, Team, TeamOptions, UsageError
from whoknows_autogen_classic.briefing import brief, end_turn
from whoknows_autogen_classic.rules import DeadEnd, eligible
from whoknows_autogen_classic.transcript import awaits_reply, transcript


@dataclass(frozen=True, slots=True)
class SpeakerSelection:
    """What `speaker_selection_method` returns."""

    team: Team
    selector: Callable[[str], Any] | None
    leaves_to_autogen: bool
    can_finish: bool

    def __call__(self, last_speaker: Agent, groupchat: GroupChat) -> Agent | Literal["auto"] | None:
        end_turn()
        messages = transcript(groupchat)
        try:
            agents = {agent.name: agent for agent in eligible(last_speaker, groupchat)}
        except DeadEnd as why:
            self.team.observe(messages)
            _report(str(why))
            return None
        if self.leaves_to_autogen:
            if not (decision := self.team.suggest(messages, candidates=agents)):
                return "auto"
        else:
            can_finish = self.can_finish and bool(messages) and not awaits_reply(messages[-1])
            decision = self.team.route(
                messages, candidates=agents, can_finish=can_finish, selector=self.selector
            )
        if decision.reason is Reason.NOBODY:
            _report(f"everyone who may follow {last_speaker.name} is vetoed")
        elif decision.reason is Reason.NO_PROGRESS:
            _report(decision.notes[-1])
        elif decision.member and decision.briefing:
            brief(agents[decision.member], decision.briefing, groupchat)
        return agents[decision.member] if decision.member else None


def speaker_selection_method(
    agents: Iterable[Agent],
    *,
    llm_config: LLMConfig | dict[str, Any] | None = None,
    use_model: bool = True,
    can_finish: bool = False,
    **options: Unpack[TeamOptions],
) -> SpeakerSelection:
    """Choose the speakers of a `GroupChat`, within its rules. One function may serve many chats at once.

    Args:
        agents: The chat's agents.
        llm_config: Asked, with a short prompt, on unsure turns. Without it, AutoGen's own selector is.
        use_model: Set it to False to ask no model at all. An unsure turn then goes to the best bid.
        can_finish: Whether to end the chat when nothing is left to do, or it makes no progress.
        options: The team's `name`, `store`, `descriptions` and the like, or a ready `team`.
    """
    if not isinstance(agents, Iterable):
        raise UsageError(f"Pass a list of classic AutoGen agents; got one {type(agents).__name__}.")
    if isinstance(llm_config, str):
        raise UsageError("The llm_config is an LLMConfig or a dict, as for an agent, and not a model's name.")
    team = Team.for_host(map(_member, agents), **options)
    client = ConversableAgent("selector", llm_config=llm_config).client if llm_config else None
    selector = partial(_ask, client) if client else team.selector
    if not use_model and (selector or team.shadow):
        raise UsageError("With use_model=False there can be no llm_config, selector or shadow mode.")
    leaves_to_autogen = use_model and not selector
    if leaves_to_autogen and (can_finish or team.can_veto):
        raise UsageError("AutoGen's own selector can neither finish nor obey a veto hook. Pass llm_config.")
    return SpeakerSelection(team, selector, leaves_to_autogen, can_finish)


def _member(agent: Agent) -> Member:
    if not isinstance(agent, Agent):
        raise UsageError(f"Pass a list of classic AutoGen agents; got {type(agent)} in it.")
    description = "" if agent.description == AssistantAgent.DEFAULT_DESCRIPTION else agent.description
    return Member(agent.name, description, tools=list(getattr(agent, "function_map", ())))


def _ask(client: OpenAIWrapper, prompt: str) -> object:
    response = client.create(messages=[{"role": "user", "content": prompt}])
    reply = client.extract_text_or_completion_object(response)[0]
    return reply.get("content") if isinstance(reply, dict) else reply


def _report(why: str) -> None:
    """AutoGen says only that no speaker was selected. An exception would lose the chat's result."""
    warnings.warn(f"The group chat is at a dead end: {why}.", RuntimeWarning, stacklevel=2)
