"""Steps in at the very last point before a model is called, when all other middleware has had its say."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import BaseModel

from whoknows.steps import Steps, arun, call, run

Send = Callable[[], Steps[AIMessage]]
"""Makes the call as it was meant."""
Answer = Callable[[Sequence[BaseMessage], Sequence[Any], object, Send], Steps[AIMessage]]
"""Gets the call's messages, tools and `tool_choice`, and gives the reply."""


def intercepted(model: Any, answer: Answer) -> Any:
    """`model`, but that each call with tools goes to `answer`.

    Later middleware, as for prompt caching, goes by the model's class. So this is a copy and not a wrapper.
    """

    def bind_tools(tools: Sequence[Any], **settings: Any) -> Runnable[Any, AIMessage]:
        return _Bound(
            partial(model.bind_tools, tools, **settings), answer, tools, settings.get("tool_choice")
        )

    def model_copy(**changes: Any) -> Any:
        return intercepted(model.model_copy(**changes), answer)

    if not isinstance(model, BaseModel):
        return _Proxy(model, bind_tools)
    # Middleware that asks the model a question of its own does so with structured output.
    structured = getattr(model, "with_structured_output", None)
    update = {"bind_tools": bind_tools, "model_copy": model_copy, "with_structured_output": structured}
    return type(model).model_copy(model, update=update)


class _Bound(Runnable[Any, AIMessage]):
    def __init__(
        self,
        bind: Callable[[], Runnable[Any, AIMessage]],
        answer: Answer,
        tools: Sequence[Any],
        choice: object,
    ) -> None:
        self._bind, self._answer, self._tools, self._choice = bind, answer, tools, choice

    def invoke(self, input: Any, config: RunnableConfig | None = None, **more: Any) -> AIMessage:
        return run(self._steps(input, config, more))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **more: Any) -> AIMessage:
        return await arun(self._steps(input, config, more))

    def _steps(self, messages: Any, config: RunnableConfig | None, more: dict[str, Any]) -> Steps[AIMessage]:
        def send() -> Steps[AIMessage]:
            bound = self._bind()
            return call(bound.invoke, bound.ainvoke, messages, config, **more)

        return self._answer(messages, self._tools, self._choice, send)


class _Proxy:
    """For a model that cannot be copied, such as one that `init_chat_model` configures on each run."""

    def __init__(self, model: Any, bind_tools: Callable[..., Any]) -> None:
        self._model, self.bind_tools = model, bind_tools

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)
