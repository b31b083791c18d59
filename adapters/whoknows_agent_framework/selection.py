"""whoknows as the `selection_func` of a `GroupChatBuilder`."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, Unpack
from weakref import WeakKeyDictionary

from agent_framework import AgentExecutor, Executor, Message, SupportsAgentRun, SupportsChatGetResponse
from agent_framework_orchestrations import GroupChatState

from whoknows import Decision, Member, Reason, Reply, TeamOptions, Translated, UsageError
from whoknows.adapting import Call, Driver, checked_agents, next_speaker, routing_team
from whoknows_agent_framework.runs import done_in, prepare

log = logging.getLogger("whoknows")


class SelectionFunc:
    """What `selection_func` returns."""

    def __init__(
        self, driver: Driver, agents: Mapping[str, object], client: SupportsChatGetResponse[Any] | None
    ) -> None:
        self.team = driver.team
        self._driver, self._agents, self._client = driver, agents, client
        # An executor is picked by its id, and speaks under the name of its agent.
        authors = {getattr(agent, "name", None) or name: name for name, agent in agents.items()}
        self._members = authors | {name: name for name in agents}
        self._decided: WeakKeyDictionary[Message, Decision] = WeakKeyDictionary()
        """By the message that it follows: a decision of `finished`, for the selection that comes next."""

    async def __call__(self, state: GroupChatState) -> str:
        if not hasattr(state, "conversation"):
            raise UsageError("As a termination_condition, pass `select.finished` and not `select` itself.")
        decision = self._decided.pop(state.conversation[-1], None) if state.conversation else None
        if not decision or decision.member not in state.participants:
            decision = await self._route(state.conversation, state.participants, can_finish=False)
        speaker = next_speaker(decision)
        prepare(self._agents.get(speaker), decision, state.conversation)
        return speaker

    async def finished(self, conversation: list[Message]) -> bool:
        """A `termination_condition`: true when nothing is left to do, or the chat makes no progress.

        It is not told of `max_rounds`, so a chat that reaches that limit has counted one turn that it does
        not take.
        """
        if not conversation or conversation[-1].role != "assistant":
            return False
        decision = await self._route(conversation, self._agents, can_finish=True)
        if decision.member:
            self._decided[conversation[-1]] = decision
        elif decision.reason is Reason.NO_PROGRESS:
            log.warning("The team %s stopped: %s.", self.team.name, decision.notes[-1])
        return decision.member is None

    async def _route(self, conversation: list[Message], names: Collection[str], can_finish: bool) -> Decision:
        call = Call(
            messages=Translated(conversation, self._translate),
            candidates=names,
            can_finish=can_finish,
            selector=partial(_ask, self._client) if self._client else None,
            state=conversation,
            model=_model_name(self._client) if self._client else "",
            done=done_in(conversation),
        )
        outcome = await self._driver.achoose(call)
        if outcome.error:  # The framework's own orchestrator agent raises too.
            raise outcome.error
        assert outcome.decision
        return outcome.decision

    def _translate(self, message: Message) -> dict[str, Any]:
        """The orchestrator has already taken out tool calls and their results."""
        attachments = [{"type": part.type} for part in message.contents if part.type != "text"]
        return {
            "id": message.message_id,
            "role": message.role,
            "name": self._members.get(message.author_name or "", message.author_name),
            "content": [message.text, *attachments],
        }


def selection_func(
    participants: Iterable[SupportsAgentRun | Executor],
    *,
    client: SupportsChatGetResponse[Any] | None = None,
    use_model: bool = True,
    when: Callable[[list[Message]], object] | None = None,
    **options: Unpack[TeamOptions],
) -> SelectionFunc:
    """Choose the speakers of a group chat.

    The framework drops tool calls before a selection function sees the chat, so they teach nothing, though
    the tools that succeeded are noted. A turn that resumes from a checkpoint has no briefing or decision id.
    Nor has the response an id if one `Message` object opens two chats at once that pick the same agent. If
    plugins veto every participant, the run raises `WhoknowsError`.

    Args:
        participants: The chat's agents and executors.
        client: Asked, with a short prompt, on unsure turns. Without it, the ready team's selector is.
        use_model: Set it to False to ask no model at all. An unsure turn then goes to the best bid.
        when: Takes the conversation. Where it returns false, the model is asked.
        options: The team's `name`, `store`, `tolerance` and the like, or a ready `team`.

    Returns:
        The chat's `selection_func`, which may serve many chats at once. Its `team` is the `Team`.
        On an unsure turn it raises what the model raised, or `SelectorError` if the model names nobody.

    Raises:
        UsageError: There is no model to ask, an argument is of the wrong kind, or an option cannot work.
    """
    roster = checked_agents(participants, object, "agents or executors")
    if client is not None and not hasattr(client, "get_response"):
        raise UsageError(
            f"The `client` must be a chat client, as for an agent; got a {type(client).__name__}."
        )
    members = [_member(participant) for participant in roster]
    team = routing_team(members, has_model=bool(client), use_model=use_model, **options)
    if use_model and not (client or team.selector):
        raise UsageError("Pass either a `client` (or a team with a selector), or use_model=False.")
    agents = {member.name: _agent(each) for member, each in zip(members, roster, strict=True)}
    return SelectionFunc(Driver(team, when=when), agents, client)


def _agent(participant: object) -> object:
    return participant.agent if isinstance(participant, AgentExecutor) else participant


def _member(participant: SupportsAgentRun | Executor) -> Member:
    name = participant.id if isinstance(participant, Executor) else getattr(participant, "name", None)
    if not name:
        raise UsageError("Each participant must be an executor, or an agent with a name.")
    agent = _agent(participant)
    tools = getattr(agent, "default_options", {}).get("tools", ())
    description = getattr(agent, "description", None) or ""
    return Member(name, description, tools=[tool.name for tool in tools if hasattr(tool, "name")])


def _model_name(client: SupportsChatGetResponse[Any]) -> str:
    """A client that does not tell its model is known by its class."""
    return getattr(client, "model", None) or type(client).__name__


async def _ask(client: SupportsChatGetResponse[Any], prompt: str) -> Reply:
    response = await client.get_response([Message("user", [prompt])])
    usage = response.usage_details or {}
    return Reply(response.text, usage.get("input_token_count") or 0, usage.get("output_token_count") or 0)
