"""The supervisor's model, called on the whole conversation as the stock supervisor calls it."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, cast

from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableLambda,
    RunnableSequence,
)
from langchain_core.tools import BaseTool

from whoknows.adapting import Driver
from whoknows.steps import Steps
from whoknows_langgraph.outgoing import closed, in_words, is_made_up, sendable, without_thinking
from whoknows_langgraph.selector import as_reply, guidance, invoke
from whoknows_langgraph.state import as_message, values_of

Prompt = str | SystemMessage | Callable[..., Any] | Runnable[Any, Any] | None

_GO_ON = "Hand over any part of my request that is still open. If none is, give me the whole answer."
_ANSWER = "No agent has more to add. Give me the whole answer to my request, or say why it cannot be done."
_NO_PARALLEL_SETTING = ("o3", "o3-mini", "o4-mini")
_INLINE = re.compile(r"<name>.*?</name>\s*<content>(.*?)</content>", re.DOTALL)


class Model:
    """`instructions` come before the prompt. With `inline`, each message's text says who wrote it."""

    def __init__(
        self, model: LanguageModelLike, prompt: Prompt, instructions: str, *, parallel: bool, inline: bool
    ) -> None:
        self.model, self.parallel, self._inline = model, parallel, inline
        self._instructions = guidance(instructions)
        self.is_computed = callable(prompt) or isinstance(prompt, Runnable)
        """Whether the prompt is made from the state."""
        self.guidance = [] if self.is_computed else guidance(prompt)
        self.fixed_text = "".join(each.text for each in self.guidance)
        self._prompt: Any = RunnableLambda(prompt) if callable(prompt) else prompt
        steps = model.steps if isinstance(model, RunnableSequence) else [model]
        bindings = [step for step in steps if isinstance(step, RunnableBinding) and "tools" in step.kwargs]
        self.has_tools = bool(bindings)
        """Whether the user has bound the tools already."""
        self._plain: Any = bindings[0].bound if bindings else model

    def hides(self, driver: Driver) -> bool:
        """Whether the user has said that a computed prompt holds no rule."""
        return self.is_computed and driver.ignores_system

    def can_call(self, tools: Sequence[BaseTool]) -> bool:
        try:
            self._with(tools)
        except (AttributeError, NotImplementedError):
            return False
        return True

    def prompted(self, state: Any, config: RunnableConfig) -> Steps[Sequence[Any]]:
        """The messages that the model would get in this state."""
        if not self.is_computed:
            return [*self.guidance, *values_of(state)["messages"]]
        given = yield from invoke(self._prompt, state, config)
        return convert_to_messages([given] if isinstance(given, str) else cast(PromptValue, given))

    def reply(
        self,
        prompted: Sequence[Any],
        tools: Sequence[BaseTool],
        has_all_tools: bool,
        answerers: Sequence[str],
        config: RunnableConfig,
    ) -> Steps[AIMessage]:
        # Without hand-offs in the history, a provider that ignores names would not know who has answered.
        so_far = f"These agents have answered: {', '.join(answerers)}. " * bool(answerers)
        given = [as_message(each) for each in (*self._instructions, *prompted)]
        messages = closed(_sendable(given), so_far + (_GO_ON if tools else _ANSWER))
        # Later requests will start otherwise than one that has a note or lacks a tool.
        is_usual = has_all_tools and messages == sendable(given)
        if not is_usual:
            messages = [without_thinking(each) for each in messages]
        if self._inline:
            messages = [_with_name(each) for each in messages]
        reply = as_reply((yield from invoke(self._with(tools), messages, config)))
        reply = reply if is_usual else without_thinking(reply)
        return _without_name(reply) if self._inline else reply

    def structured(self, messages: Sequence[Any], response_format: Any, config: RunnableConfig) -> Steps[Any]:
        prompt, schema = response_format if isinstance(response_format, tuple) else (None, response_format)
        model = self._plain.with_structured_output(schema)
        return invoke(model, _sendable([*guidance(prompt), *messages]), config)

    def _with(self, tools: Sequence[BaseTool]) -> LanguageModelLike:
        if self.has_tools or not tools:
            return self.model
        bind = cast(Any, self.model).bind_tools
        has_setting = "parallel_tool_calls" in inspect.signature(bind).parameters
        if has_setting and getattr(self.model, "model_name", None) not in _NO_PARALLEL_SETTING:
            return cast(LanguageModelLike, bind(list(tools), parallel_tool_calls=self.parallel))
        return cast(LanguageModelLike, bind(list(tools)))


def _sendable(given: Sequence[Any]) -> list[BaseMessage]:
    """A made-up hand-off that ends the chat was turned down by a tool or hook, so the model has to hear."""
    messages = [as_message(each) for each in given]
    end = len(messages)
    while end and is_made_up(messages[end - 1]):
        end -= 1
    return in_words([*sendable(messages[:end]), *messages[end:]])


def _with_name(message: BaseMessage) -> BaseMessage:
    if not isinstance(message, AIMessage) or not message.name:
        return message
    return _with_text(message, f"<name>{message.name}</name><content>{message.text}</content>")


def _without_name(message: AIMessage) -> AIMessage:
    """A model copies the form in which it sees its own earlier messages."""
    found = _INLINE.search(message.text)
    return _with_text(message, found[1]) if found else message


def _with_text(message: AIMessage, text: str) -> AIMessage:
    if isinstance(message.content, str):
        return message.model_copy(update={"content": text})
    others = [each for each in message.content if isinstance(each, dict) and each.get("type") != "text"]
    # Reasoning has to stay first, and tool calls last.
    calls = [each for each in others if each.get("type") == "tool_use"]
    blocks = [each for each in others if each not in calls]
    if text:
        blocks.append({"type": "text", "text": text})
    return message.model_copy(update={"content": [*blocks, *calls]})
