"""Plays the same requests through two group chats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import typer
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import ChatAgent, Team
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import SelectorGroupChat
from autogen_core.models import CreateResult, LLMMessage, ModelInfo, RequestUsage, UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openai import OpenAIError

from whoknows import WhoknowsError
from whoknows_autogen import selector_func
from whoknows_cli.commands.directory import print_directory
from whoknows_cli.demo.help_desk import DONE, MEMBERS, MISTAKE, Script, make_requests

_ROUNDS = 5
_ROW = "{:12}{:>8}{:>10}{:>12}{:>10}"
_BRIEF = (
    "You handle this for a help desk: {}. If a request is not your work, say so. "
    f"Otherwise answer in one sentence, and end with the word {DONE}."
)
_PLAIN_MODEL = ModelInfo(
    vision=False, function_calling=False, json_output=False, structured_output=False, family="unknown"
)


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    model: str
    key: str


class Model(OpenAIChatCompletionClient):
    """Counts its calls. With no server, `script` answers them."""

    def __init__(self, server: Server | None, script: Callable[[str], str]) -> None:
        at = server or Server("http://127.0.0.1", "scripted", "unused")
        super().__init__(base_url=at.url, model=at.model, api_key=at.key, model_info=_PLAIN_MODEL)
        self.calls = 0
        self._script = None if server else script

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult:
        self.calls += 1
        if not self._script:
            return await super().create(messages, **options)
        reply = self._script("\n".join(str(message.content) for message in messages))
        return CreateResult(finish_reason="stop", content=reply, usage=RequestUsage(0, 0), cached=False)


async def compare(count: int, server: Server | None, store: str) -> None:
    requests = make_requests(count)
    script = Script(requests)
    workers = {name: Model(server, partial(script.reply, name)) for name in MEMBERS}
    stock_model, our_model = Model(server, script.select), Model(server, script.select)
    if server:
        await _check(stock_model, server)
    typer.echo(f"Two real AutoGen SelectorGroupChats each answer {count} different requests.\n")
    scripted = f"The models are scripted, so no API key is needed.\n{MISTAKE}"
    typer.echo(f"The model is {server.model}.\n" if server else f"{scripted}\n")

    agents = _agents(workers)
    select = selector_func(agents, model_client=our_model, name="help desk", store=store, excerpts=True)
    stock, ours = _chat(_agents(workers), stock_model), _chat(agents, our_model, selector_func=select)

    typer.secho(f"{'':12}{'selector calls':>18}{'wrong first picks':>22}", bold=True)
    typer.secho(_ROW.format("requests", "stock", "whoknows", "stock", "whoknows"), bold=True)
    rows = []
    for number in range(_ROUNDS):
        start, end = count * number // _ROUNDS, count * (number + 1) // _ROUNDS
        batch = dict(list(requests.items())[start:end])
        stock_calls, stock_wrong = await _play(stock, stock_model, batch)
        our_calls, our_wrong = await _play(ours, our_model, batch)
        rows.append((stock_calls, our_calls, stock_wrong, our_wrong))
        typer.echo(_ROW.format(f"{start + 1}-{end}", *rows[-1]))
    typer.echo(_ROW.format("in all", *map(sum, zip(*rows, strict=True))) + "\n")
    with select.team as team:
        print_directory(team)
    for model in (*workers.values(), stock_model, our_model):
        await model.close()


async def _play(chat: Team, selector: Model, requests: Mapping[str, str]) -> tuple[int, int]:
    """How many calls the selector got, and how many requests went to a wrong member first."""
    before, wrong = selector.calls, 0
    for request, owner in requests.items():
        try:
            result = await chat.run(task=request, output_task_messages=False)
        except RuntimeError as error:
            # AutoGen wraps the model's error, with a traceback after its first line.
            raise WhoknowsError(f"The chat failed: {str(error).splitlines()[0]}") from error
        wrong += result.messages[0].source != owner
        await chat.reset()
    return selector.calls - before, wrong


async def _check(model: Model, server: Server) -> None:
    try:
        await model.create([UserMessage(content="Say yes.", source="user")])
    except OpenAIError as error:
        raise WhoknowsError(f"The model {server.model} did not answer: {error}") from error


def _chat(agents: list[ChatAgent | Team], model: Model, **options: Any) -> SelectorGroupChat:
    """It ends with the first answer, or else with the second member's reply."""
    answered = TextMentionTermination(DONE)
    return SelectorGroupChat(agents, model, termination_condition=answered, max_turns=2, **options)


def _agents(models: Mapping[str, Model]) -> list[ChatAgent | Team]:
    return [
        AssistantAgent(name, models[name], description=work, system_message=_BRIEF.format(work))
        for name, work in MEMBERS.items()
    ]
