"""Settles what holds for a whole log, and finds the turns of each of its conversations."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from whoknows import Member
from whoknows_cli.logs.chats import Chat
from whoknows_cli.logs.members import Names, spelling
from whoknows_cli.logs.readings import GroupChat, Remarks, RoutersCalls, Rules, Turn
from whoknows_cli.logs.speakers import find_members, find_router, replies, with_picks, with_roles


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    members: tuple[Member, ...]
    messages: list[dict[str, Any]]
    """As a team reads them."""
    history: list[dict[str, Any]]
    """As the router's model read them, with its own calls to tools and their results."""
    turns: list[Turn]


@dataclass(frozen=True, slots=True)
class Log:
    conversations: list[Conversation]
    rules: Rules
    remarks: Remarks


def find_turns(chats: Sequence[Chat], members: tuple[Member, ...] = (), rules: Rules | None = None) -> Log:
    """Turn logged chats into conversations that a team can be taken through.

    Args:
        chats: From `read_chats`.
        members: For the chats that list none of their own. By default, all whom the router picks.
        rules: What is known of the framework.

    Raises:
        UsageError: The names in the log cannot be those of one team.
    """
    given = rules or Rules()
    remarks = Remarks(Counter(chat.if_empty for chat in chats if not chat.messages))
    chats = [replace(c, members=c.members or members or c.participants) for c in chats if c.messages]
    chats = _without_prompt([with_roles(chat, Names.of(chat.members)) for chat in chats])
    subagents = {tool: agent for chat in chats for tool, agent in chat.subagents.items()}
    router = given.router or find_router(chats, subagents)
    chats = with_picks(chats, router)
    # A reply with no name may be the router's. Several crews may each have a manager.
    routers = {spelling(name or "") for name in (None, router, *(chat.router for chat in chats))}
    found = find_members([chat for chat in chats if not chat.members], subagents, routers)
    finish = _may_finish(chats, routers) if given.finish is None else given.finish
    rules = replace(given, router=router, finish=finish)

    conversations = []
    for number, chat in enumerate(chats):
        roster = tuple(each for each in chat.members or found if spelling(each.name) not in routers)
        reading = (
            RoutersCalls(roster, rules, remarks, routers, subagents)
            if chat.picks == "calls"
            else GroupChat(roster, rules, remarks)
        )
        reading.read(chat)
        messages = [each.for_team() for each in reading.messages]
        history = [each.for_team() for each in reading.history]
        # Made from the content, so that a log which is learned twice counts once.
        identity = chat.id or f"{number} {hashlib.sha256(ascii(messages).encode()).hexdigest()}"
        if reading.turns:
            conversations.append(Conversation(identity, roster, messages, history, reading.turns))
    return Log(conversations, _as_shown(rules, chats, conversations), remarks)


def _without_prompt(chats: list[Chat]) -> list[Chat]:
    """The system messages that every conversation has are taken for the router's prompt."""
    prompts = [{each.text for each in chat.messages if each.role == "system"} for chat in chats]
    shared = set.intersection(*prompts) if prompts else set()
    return [
        replace(chat, messages=tuple(m for m in chat.messages if m.role != "system" or m.text not in shared))
        for chat in chats
    ]


def _may_finish(chats: Sequence[Chat], routers: set[str]) -> bool:
    """A router that calls tools can always answer by itself. A graph's node shows it only by doing so."""
    said = (each for chat in chats if chat.picks == "calls" for each in replies(chat))
    routed = (each for each in said if spelling(each.name or "") in routers)
    return any(chat.finish for chat in chats) or any(not each.handoff for each in routed)


def _as_shown(rules: Rules, chats: Sequence[Chat], conversations: Sequence[Conversation]) -> Rules:
    """With the rules that only the turns can show."""
    later = [turn for each in conversations for turn in each.turns if turn.previous]
    repeats = all(chat.repeats for chat in chats) or any(turn.pick == turn.previous for turn in later)
    # A router that transfers, and is never asked again once a member has spoken, gives a request away whole.
    transfers = any(each.transfers for chat in chats if chat.picks == "calls" for each in chat.messages)
    whole = any(chat.whole for chat in chats) or (transfers and not later)
    return replace(rules, repeats=repeats if rules.repeats is None else rules.repeats, whole=whole)
