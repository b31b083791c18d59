"""Reads the call that a chat's own selection would make, alike for `selector_func` and `watch`."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from autogen_agentchat.messages import BaseChatMessage, HandoffMessage, ToolCallExecutionEvent
from autogen_core.models import AssistantMessage, ChatCompletionClient, LLMMessage, UserMessage

from whoknows.adapting import Call, tools_done
from whoknows_autogen.internals import RunningChat, Thread
from whoknows_autogen.model import ask, model_name
from whoknows_autogen.transcript import Sources

_SKIPPED = re.compile(r"System: Skipped \d+ messages\.")
"""What a `HeadAndTailChatCompletionContext` puts between its two parts."""


async def read_call(
    thread: Thread,
    sources: Sources,
    chat: RunningChat | None,
    client: ChatCompletionClient | None,
    candidates: Sequence[str],
) -> Call:
    """`client` is the model that would be asked, unless that is the team's own selector."""
    rules = [chat.own_template, *await _added_to_context(chat)] if chat else []
    return Call(
        messages=sources.chat(thread),
        candidates=candidates,
        selector=partial(ask, client, chat) if client else None,
        state=thread,
        prompt="\n".join(filter(None, rules)),
        model=model_name(client) if client else "",
        done=tools_done(list(_tool_results(thread))),
    )


def has_own_prompt(chat: RunningChat, call: Call) -> bool:
    """Whether the chat has a say in what its model is shown. A short prompt would then show more, or less."""
    return bool(call.prompt) or not chat.hides_nothing


def without_repeat(allowed: Sequence[str], previous: str | None) -> list[str]:
    """As in AutoGen, a sole candidate may speak again."""
    return [name for name in allowed if name != previous] or list(allowed)


async def result_of(function: Callable[[Thread], Any], thread: Thread) -> Any:
    """What one of the user's functions returns, whether it is sync or async."""
    given = function(thread)
    return await given if inspect.isawaitable(given) else given


def _tool_results(thread: Thread) -> Iterator[dict[str, Any]]:
    """One by one, since an event may hold both a success and a failure."""
    for item in thread:
        if type(item) is ToolCallExecutionEvent:
            for each in item.content:
                yield {"role": "tool", "tool": each.name, "content": each.content, "is_error": each.is_error}


async def _added_to_context(chat: RunningChat) -> list[str]:
    """What the chat's `model_context` shows its model besides the conversation, such as a standing note."""
    shown = await chat.shown()
    said = [item for item in chat.thread if isinstance(item, BaseChatMessage)]
    if chat.hides_nothing and len(shown) == len(said):
        return []
    passed_on = [each for item in said if isinstance(item, HandoffMessage) for each in item.context]
    conversation = set(_lines([*(item.to_model_message() for item in said), *passed_on]))
    return [line for line in _lines(shown) if line not in conversation and not _SKIPPED.fullmatch(line)]


def _lines(messages: Sequence[LLMMessage]) -> Iterator[str]:
    """AutoGen shows its selector only these two kinds."""
    for each in messages:
        if isinstance(each, UserMessage | AssistantMessage):
            yield f"{each.source}: {each.content}"
