"""The OpenAI Agents SDK, Google ADK and Pydantic AI, each set up for the fewest calls that it allows.

Where agents hand over, the one who answered gets the next message, and hands over to a peer by itself.
"""

import logging
from collections.abc import Iterator
from typing import Any, Literal

from benchmarks.hosts.stage import Host, Play, Stage
from benchmarks.scripted import ROUTER

LEAD = "Give each request to the right specialist."


def _openai_agents(stage: Stage, *, as_tools: bool) -> Play:
    from agents import Agent, OpenAIResponsesModel, Runner, handoff
    from openai import AsyncOpenAI

    from whoknows_openai_agents import routed

    client = AsyncOpenAI(base_url=stage.url, api_key="-")
    members: list[Any] = [
        Agent(name, text, instructions=stage.instructions(name), model=OpenAIResponsesModel(name, client))
        for name, text in stage.roster.items()
    ]
    lead: Agent[None] = Agent("lead", instructions=LEAD, model=OpenAIResponsesModel(ROUTER, client))
    if as_tools:
        lead.tools = [each.as_tool(each.name, each.handoff_description) for each in members]
        lead.tool_use_behavior = "stop_on_first_tool"
    else:
        handoffs = [handoff(each) for each in members]
        for agent in (lead, *members):
            agent.handoffs = [each for each in handoffs if each.agent_name != agent.name]
    if stage.options:
        routed(lead, **stage.options)

    async def play(texts: Iterator[str]) -> None:
        agent, items = lead, []
        for text in texts:
            result = await Runner.run(agent, [*items, {"role": "user", "content": text}])
            agent, items = result.last_agent, result.to_input_list()

    return play


def _adk(stage: Stage, *, as_tools: bool) -> Play:
    from google import genai
    from google.adk.agents import LlmAgent
    from google.adk.apps import App
    from google.adk.models import Gemini
    from google.adk.runners import InMemoryRunner
    from google.adk.tools import AgentTool
    from google.genai import types

    from whoknows_adk import RoutingPlugin

    logging.getLogger("google_adk").setLevel(logging.ERROR)  # It advises a context cache.
    client = genai.Client(api_key="-", http_options={"base_url": stage.url})

    def agent(name: str, model: str, **fields: Any) -> LlmAgent:
        return LlmAgent(name=name, model=Gemini(model=model, client=client), **fields)

    members = [
        agent(name, name, description=text, instruction=stage.instructions(name))
        for name, text in stage.roster.items()
    ]
    if as_tools:
        tools = [AgentTool(each, skip_summarization=True) for each in members]
        lead = agent("lead", ROUTER, instruction=LEAD, tools=tools)
    else:
        lead = agent("lead", ROUTER, instruction=LEAD, sub_agents=members)
    plugins: list[Any] = [RoutingPlugin(**stage.options)] if stage.options else []
    runner = InMemoryRunner(app=App(name="desk", root_agent=lead, plugins=plugins))

    async def play(texts: Iterator[str]) -> None:
        session = await runner.session_service.create_session(app_name="desk", user_id="user")
        for text in texts:
            message = types.UserContent(text)
            async for _ in runner.run_async(user_id="user", session_id=session.id, new_message=message):
                pass

    return play


def pydantic_ai(stage: Stage) -> Play:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from whoknows import routes

    provider = OpenAIProvider(base_url=stage.url, api_key="-")

    def agent(model: str, instructions: str, output: Any = str) -> Agent[None, Any]:
        return Agent(OpenAIChatModel(model, provider=provider), instructions=instructions, output_type=output)

    members = {name: agent(name, stage.instructions(name)) for name in stage.roster}
    classifier = agent(ROUTER, f"Name one of:\n{stage.listing}", Literal[*stage.roster])

    def written_out(messages: list[dict[str, str]]) -> str:
        return "\n".join(f"{each.get('name', 'user')}: {each['content']}" for each in messages)

    async def classify(messages: list[dict[str, str]]) -> str:
        return str((await classifier.run(written_out(messages))).output)

    choose = routes(stage.roster, **stage.options)(classify) if stage.options else classify

    async def play(texts: Iterator[str]) -> None:
        messages: list[dict[str, str]] = []
        for text in texts:
            messages.append({"role": "user", "content": text})
            name = await choose(messages)
            reply = await members[name].run(written_out(messages))
            messages.append({"role": "assistant", "name": name, "content": reply.output})

    return play


HOSTS = {
    "agents-handoffs": Host(lambda stage: _openai_agents(stage, as_tools=False), "the first"),
    "agents-tools": Host(lambda stage: _openai_agents(stage, as_tools=True), calls_members=True),
    "adk-transfers": Host(lambda stage: _adk(stage, as_tools=False), "the first"),
    "adk-tools": Host(lambda stage: _adk(stage, as_tools=True), calls_members=True),
    "routes": Host(pydantic_ai),
}
