"""Keeps decisions in a graph's own messages, so that a result or a checkpoint carries them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage

from whoknows import Candidate, Decision, Reason, Team
from whoknows.adapting import turn_after
from whoknows_langgraph.state import as_message, messages_in

RECORD = "whoknows_decisions"
"""In `response_metadata`: by the name of each team, what it decided once it had read this message."""
_CANDIDATES = 5

M = TypeVar("M", bound=BaseMessage)


def recorded(message: M, team: Team, decision: Decision, thread: str | None) -> M:
    """A copy of `message` that holds `decision`, in values that any checkpointer can store."""
    record = {
        "id": decision.id,
        "member": decision.member,
        "reason": decision.reason.value,
        "sure": decision.sure,
        "scores": {each.name: float(each.score) for each in decision.candidates[:_CANDIDATES]},
        "notes": list(decision.notes),
        "replaced": decision.replaced,
        "whole": bool(decision.turn and decision.turn.whole),
        "thread": None if thread is None else str(thread),
    }
    records = message.response_metadata.get(RECORD, {}) | {team.name: record}
    return message.model_copy(update={"response_metadata": message.response_metadata | {RECORD: records}})


def decisions(result: Any, team: Team, chat_of: Callable[[Sequence[Any]], Sequence[Any]]) -> list[Decision]:
    """The team's decisions since the user's last message in a state, a snapshot or a list of messages."""
    messages = messages_in(result)
    chat, found = chat_of(messages), []
    for index in reversed(range(len(messages))):
        if record := as_message(messages[index]).response_metadata.get(RECORD, {}).get(team.name):
            turn = turn_after(team, chat_of(messages[: index + 1]), conversation=record["thread"])
            decision = Decision(
                record["member"],
                Reason(record["reason"]),
                record["sure"],
                tuple(Candidate(*each) for each in record["scores"].items()),
                tuple(record["notes"]),
                replace(turn, whole=record["whole"]),
                # Release 0.3 kept neither of these.
                replaced=record.get("replaced", ""),
                id=record.get("id", ""),
            )
            found.append(decision)
        if chat[index] and chat[index]["role"] == "user":
            break
    return found[::-1]
