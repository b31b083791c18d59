"""Reads a graph's state, and turns what a subgraph returns into an update of it."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.graph import add_messages
from langgraph.types import StateSnapshot

from whoknows import UsageError

Channels = Mapping[str, BaseChannel[Any, Any, Any] | Any]


def values_of(state: Any) -> Mapping[str, Any]:
    """The state's fields, whether its schema is a TypedDict, a dataclass or a Pydantic model."""
    values = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    if "messages" not in values:
        raise UsageError(f"The graph's state needs a `messages` list; it has only {list(values)}.")
    return values


def messages_in(result: Any) -> Sequence[Any]:
    """Those of a state, of a snapshot from `get_state`, or of a list of them."""
    state = result.values if isinstance(result, StateSnapshot) else result
    return state if isinstance(state, Sequence) else cast(Sequence[Any], values_of(state)["messages"])


def as_message(given: Any) -> BaseMessage:
    """Without `add_messages`, a state keeps tuples and dicts as they were given."""
    return given if isinstance(given, BaseMessage) else convert_to_messages([given])[0]


def identified(messages: Sequence[Any]) -> list[BaseMessage]:
    """As message objects, each with an id."""
    return cast(list[BaseMessage], add_messages(list(messages), []))


def replaces_messages(channels: Channels) -> bool:
    """Whether a message that is written again takes the place of the first, as with `add_messages`."""
    message = HumanMessage("", id="trial")
    trial = channels["messages"].from_checkpoint([message])
    trial.update([[message]])
    return len(trial.get()) == 1


def changes(given: Mapping[str, Any], returned: Mapping[str, Any], channels: Channels) -> dict[str, Any]:
    """`returned` without what it only repeats of `given`, which a reducer in `channels` would add twice."""
    update = dict(returned)
    for key in returned.keys() & given.keys():
        before, after, channel = given[key], returned[key], channels.get(key)
        if not isinstance(channel, BinaryOperatorAggregate):
            continue
        if isinstance(before, list) and isinstance(after, list) and after[: len(before)] == before:
            if _is_repeated(channel, before, after):
                update[key] = after[len(before) :]
        elif after is before:
            del update[key]
    return update


def _is_repeated(channel: BaseChannel[Any, Any, Any], before: list[Any], after: list[Any]) -> bool:
    trial = channel.from_checkpoint(list(before))
    trial.update([list(after)])
    return bool(len(trial.get()) > len(after))
