"""A LangChain model as a team's selector, and what its calls are made under."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.constants import TAG_NOSTREAM

from whoknows import Reply, UsageError
from whoknows.adapting import RESTATE
from whoknows.steps import Steps, arun, call, run
from whoknows_langgraph.state import as_message

T = TypeVar("T")

NEEDS_NOBODY = "\nIf the user's request needs none of the members, reply FINISH."
GOVERNS_ANSWER = (
    "\nFINISH sends the member's reply to the user as it is. If your instructions say how an answer must be "
    f"written, or what it must include or leave out, reply {RESTATE} in place of FINISH."
)


class Selector:
    """Puts whoknows's own prompts to a model, after `guidance` and out of the user's sight.

    A call to one of the hand-off tools in `destinations` counts as the name of that tool's agent.
    """

    def __init__(
        self,
        model: LanguageModelLike,
        guidance: Sequence[BaseMessage] = (),
        destinations: Mapping[str, str] | None = None,
    ) -> None:
        self._model, self._guidance, self._destinations = model, guidance, destinations or {}

    def for_run(self, is_async: bool) -> Callable[[str], Reply | Awaitable[Reply]]:
        return self.aask if is_async else self.ask

    def ask(self, prompt: str) -> Reply:
        return self.read(run(self.send(prompt)))

    async def aask(self, prompt: str) -> Reply:
        return self.read(await arun(self.send(prompt)))

    def send(self, prompt: str) -> Steps[AIMessage]:
        return as_reply((yield from invoke(self._model, [*self._guidance, HumanMessage(prompt)], _unseen())))

    def read(self, message: AIMessage) -> Reply:
        named = (self._destinations.get(call["name"], call["name"]) for call in message.tool_calls)
        return counted(message, ", ".join(named) or message.text)


def invoke(runnable: Runnable[Any, T], given: Any, config: RunnableConfig | None = None) -> Steps[T]:
    return call(runnable.invoke, runnable.ainvoke, given, config)


def name_of(model: object) -> str:
    """The name by which a provider knows the model. Each of LangChain's clients has its own field for it."""
    for step in getattr(model, "steps", [model]):
        for field in ("model_name", "model_id", "model", "deployment_name"):
            if isinstance(name := getattr(step, field, None), str) and name:
                return name
    return ""


def added_text(sent: Sequence[Any], conversation: Sequence[Any], ignores_system: bool = False) -> str:
    """What a model is `sent` that the conversation does not say: its prompt, and what hooks have added."""
    same = set(map(id, conversation))
    added = [as_message(each) for each in sent if id(each) not in same]
    if ignores_system:
        added = [each for each in added if not isinstance(each, SystemMessage)]
    if not all(isinstance(each, SystemMessage) for each in added):  # It may be a mere copy.
        said = {as_message(each).text for each in conversation}
        added = [each for each in added if isinstance(each, SystemMessage) or each.text not in said]
    return "\n".join(each.text for each in added)


def as_reply(output: BaseMessage | str) -> AIMessage:
    if isinstance(output, AIMessage):
        return output
    return AIMessage(output if isinstance(output, str) else output.content)


def counted(message: BaseMessage, text: str = "") -> Reply:
    """`text`, with the tokens that the provider reported for `message`."""
    usage: Mapping[str, Any] = getattr(message, "usage_metadata", None) or {}
    return Reply(text, usage.get("input_tokens", 0), usage.get("output_tokens", 0))


def guidance(prompt: object) -> list[BaseMessage]:
    if not isinstance(prompt, str | SystemMessage | None):
        raise UsageError(f"The `prompt` must be text or a SystemMessage; got {type(prompt).__name__}.")
    return [SystemMessage(prompt) if isinstance(prompt, str) else prompt] if prompt else []


def check_model(model: object) -> None:
    if not isinstance(model, Runnable):
        raise UsageError(f"The `model` must be a chat model, as from init_chat_model; got {model!r:.80}.")


def _unseen() -> RunnableConfig:
    """The running node's callbacks, without those that feed a stream. Tracers and token counters stay."""
    callbacks = ensure_config().get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        for handler in [each for each in callbacks.handlers if hasattr(each, "tap_output_aiter")]:
            callbacks.remove_handler(handler)
    return {"callbacks": callbacks, "tags": [TAG_NOSTREAM], "run_name": "whoknows_selector"}
