"""whoknows as the `selection_func` of a `GroupChatBuilder`."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, Unpack
from weakref import WeakKeyDictionary

from agent_framework import Executor, Message, SupportsAgentRun, SupportsChatGetResponse
from agent_framework_orchestrations import GroupChatState

from whoknows import Decision, Member, Reason, Team, TeamOptions, Translated, UsageError, WhoknowsError
from whoknows_agent_framework.briefing import brief

log = logging.getLogger("whoknows")


class SelectionFunc:
    """What `selection_func` returns."""

    def __init__(
        self, team: Team, participants: Mapping[str, object], selector: Callable[[str], Any] | None
    ) -> None:
        self.team, self._participants, self._selector = team, participants, selector
        self._decided: WeakKeyDictionary[Message, Decision] = WeakKeyDictionary()
        """By the message that it follows: a decision of `finished`, for the selection that comes next."""

    async def __call__(self, state: GroupChatState) -> str:
        if not hasattr(state, "conversation"):
            raise UsageError("As a termination_condition, pass `select.finished` and not `select` itself.")
        decision = self._decided.pop(state.conversation[-1], None) if state.conversation else None
        if not decision or decision.member not in state.participants:
            decision = await self._route(state.conversation, state.participants, can_finish=False)
        if decision.member is None:
            raise WhoknowsError(f"No member may speak next, and a selection cannot end a chat: {decision}")
        brief(self._participants.get(decision.member), decision.briefing, state.conversation)
        return decision.member

    async def finished(self, conversation: list[Message]) -> bool:
        """A `termination_condition`: true when nothing is left to do, or the chat makes no progress."""
        if not conversation or conversation[-1].role != "assistant":
            return False
        decision = await self._route(conversation, self._participants, can_finish=True)
        if decision.member:
            self._decided[conversation[-1]] = decision
        elif decision.reason is Reason.NO_PROGRESS:
            log.warning("The team %s stopped: %s.", self.team.name, decision.notes[-1])
        return decision.member is None

    async def _route(self, conversation: list[Message], names: Collection[str], can_finish: bool) -> Decision:
        chat = Translated(conversation, _translate)
        return await self.team.aroute(chat, candidates=names, can_finish=can_finish, selector=self._selector)


def selection_func(
    participants: Iterable[SupportsAgentRun | Executor],
    *,
    client: SupportsChatGetResponse[Any] | None = None,
    use_model: bool = True,
    **options: Unpack[TeamOptions],
) -> SelectionFunc:
    """Choose the speakers of a group chat. One function may serve many chats at once.

    Args:
        participants: The chat's agents and executors.
        client: Asked, with a short prompt, on unsure turns. Without it, the ready team's selector is.
        use_model: Set it to False to ask no model at all. An unsure turn then goes to the best bid.
        options: The team's `name`, `store`, `descriptions` and the like, or a ready `team`.
    """
    if not isinstance(participants, Iterable):
        raise UsageError(f"Pass a list of agents or executors; got one {type(participants).__name__}.")
    # A failing selector only falls back on a guess, so this mistake would never be seen.
    if client is not None and not hasattr(client, "get_response"):
        raise UsageError(
            f"The `client` must be a chat client, as for an agent; got a {type(client).__name__}."
        )
    ready = options.get("team")
    if use_model != bool(client or (ready and ready.selector)):
        raise UsageError("Pass either a `client` (or a team with a selector), or use_model=False.")
    participants = list(participants)
    roster = [_member(participant) for participant in participants]
    team = Team.for_host(roster, **options)
    by_name = {member.name: each for member, each in zip(roster, participants, strict=True)}
    return SelectionFunc(team, by_name, partial(_ask, client) if client else None)


def _member(participant: SupportsAgentRun | Executor) -> Member:
    name = participant.id if isinstance(participant, Executor) else getattr(participant, "name", None)
    if not name:
        raise UsageError("Each participant must be an executor, or an agent with a name.")
    tools = getattr(participant, "default_options", {}).get("tools", ())
    description = getattr(participant, "description", None) or ""
    return Member(name, description, tools=[tool.name for tool in tools if hasattr(tool, "name")])


def _translate(message: Message) -> dict[str, Any]:
    """The orchestrator has already taken out tool calls and their results."""
    return {
        "id": message.message_id,
        "role": message.role,
        "name": message.author_name,
        "content": message.text,
    }


async def _ask(client: SupportsChatGetResponse[Any], prompt: str) -> str:
    return (await client.get_response([Message("user", [prompt])])).text
