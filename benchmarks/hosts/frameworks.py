"""AutoGen, Agent Framework, LangGraph and CrewAI, each set up for the fewest calls that it allows."""

import asyncio
import logging
from collections.abc import Iterator
from typing import Any

from benchmarks.hosts.stage import Host, Play, Stage
from benchmarks.scripted import ROUTER
from pydantic import SecretStr


def autogen(stage: Stage) -> Play:
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.teams import SelectorGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    from whoknows_autogen import selector_func

    def client(name: str) -> OpenAIChatCompletionClient:
        abilities = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), False)
        info: Any = {"family": "unknown", **abilities}
        return OpenAIChatCompletionClient(model=name, base_url=stage.url, api_key="-", model_info=info)

    agents = [
        AssistantAgent(name, client(name), description=text, system_message=stage.instructions(name))
        for name, text in stage.roster.items()
    ]
    rules: dict[str, Any] = {"model_client": client(ROUTER), "allow_repeated_speaker": True}
    select = selector_func(agents, **rules, **stage.options) if stage.options else None
    chat = SelectorGroupChat([*agents], selector_func=select, max_turns=1, **rules)

    async def play(texts: Iterator[str]) -> None:
        for text in texts:
            await chat.run(task=text)
        await chat.reset()

    return play


def classic(stage: Stage) -> Play:
    import autogen
    from autogen.io import IOStream
    from openai import DefaultHttpxClient

    from whoknows_autogen_classic import speaker_selection_method

    class Silence:
        def print(self, *_: object, **__: object) -> None: ...
        def send(self, _: object) -> None: ...

    # Stock makes a client for each selection, and each would load the system's certificates.
    class SharedClient(DefaultHttpxClient):
        def __deepcopy__(self, _: object) -> "SharedClient":
            return self

    def llm(name: str) -> dict[str, Any]:
        entry = {"model": name, "base_url": stage.url, "api_key": "-", "price": [0, 0], "http_client": shared}
        return {"config_list": [entry]}

    shared = SharedClient()
    agents = [
        autogen.AssistantAgent(name, stage.instructions(name), description=text, llm_config=llm(name))
        for name, text in stage.roster.items()
    ]
    select = stage.options and speaker_selection_method(agents, llm_config=llm(ROUTER), **stage.options)
    chat = autogen.GroupChat(agents, max_round=2, speaker_selection_method=select or "auto")
    manager = autogen.GroupChatManager(chat, llm_config=llm(ROUTER), silent=True)
    user = autogen.UserProxyAgent("user", human_input_mode="NEVER", code_execution_config=False)

    async def play(texts: Iterator[str]) -> None:
        with IOStream.set_default(Silence()):
            for text in texts:
                user.initiate_chat(manager, message=text, clear_history=False, silent=True)
        for each in (chat, manager, user, *agents):
            each.reset()

    return play


def agent_framework(stage: Stage) -> Play:
    from agent_framework import Agent, Message
    from agent_framework.openai import OpenAIChatCompletionClient
    from agent_framework.orchestrations import GroupChatBuilder

    from whoknows_agent_framework import selection_func

    def client(name: str) -> OpenAIChatCompletionClient:
        return OpenAIChatCompletionClient(model=name, base_url=stage.url, api_key="-")

    logging.getLogger("agent_framework_orchestrations").setLevel(logging.ERROR)  # It warns of the last round.
    agents = [
        Agent(client(name), stage.instructions(name), name=name, description=text)
        for name, text in stage.roster.items()
    ]
    router: dict[str, Any] = {"orchestrator_agent": Agent(client(ROUTER), name="lead")}
    if stage.options:
        router = {"selection_func": selection_func(agents, client=client(ROUTER), **stage.options)}

    async def play(texts: Iterator[str]) -> None:
        messages = []
        for text in texts:
            messages.append(Message("user", [text]))
            workflow = GroupChatBuilder(
                participants=agents, max_rounds=1, output_from=agents, **router
            ).build()
            messages += (await workflow.run([*messages])).get_outputs()[0].messages

    return play


def _chat_model(stage: Stage, name: str) -> Any:
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=name, base_url=stage.url, api_key=SecretStr("-"))


def _graph_agents(stage: Stage) -> list[Any]:
    from langchain.agents import create_agent

    return [
        create_agent(_chat_model(stage, name), system_prompt=stage.instructions(name), name=name)
        for name in stage.roster
    ]


def _on_graph(graph: Any) -> Play:
    async def play(texts: Iterator[str]) -> None:
        messages: list[Any] = []
        for text in texts:
            messages = graph.invoke({"messages": [*messages, ("user", text)]})["messages"]

    return play


def supervisor(stage: Stage) -> Play:
    import langgraph_supervisor

    import whoknows_langgraph

    agents, model = _graph_agents(stage), _chat_model(stage, ROUTER)
    if stage.options:
        graph = whoknows_langgraph.create_supervisor(
            agents, model=model, prompt=stage.listing, descriptions=stage.roster, **stage.options
        )
    else:
        graph = langgraph_supervisor.create_supervisor(
            agents, model=model, prompt=stage.listing, add_handoff_messages=False
        )
    return _on_graph(graph.compile())


def router(stage: Stage) -> Play:
    from langgraph.graph import START, MessagesState, StateGraph

    from whoknows_langgraph import Router

    model = _chat_model(stage, ROUTER)

    def classify(state: MessagesState) -> str:
        return str(model.invoke([("system", f"Name one of:\n{stage.listing}"), *state["messages"]]).text)

    graph = StateGraph(MessagesState)
    for agent in _graph_agents(stage):
        graph.add_node(agent)
    if stage.options:
        graph.add_conditional_edges(START, Router(stage.roster, model=model, **stage.options).edge)
    else:
        graph.add_conditional_edges(START, classify)
    return _on_graph(graph.compile())


def middleware(stage: Stage) -> Play:
    from langchain.agents import create_agent
    from langchain_core.tools import StructuredTool

    from whoknows_langgraph import RoutingMiddleware

    def subagent(agent: Any) -> StructuredTool:
        def ask(request: str) -> str:
            return str(agent.invoke({"messages": [("user", request)]})["messages"][-1].text)

        description = stage.roster[agent.name]
        return StructuredTool.from_function(ask, name=agent.name, description=description, return_direct=True)

    tools = [subagent(agent) for agent in _graph_agents(stage)]
    ours = [RoutingMiddleware(tools, **stage.options)] if stage.options else []
    return _on_graph(create_agent(_chat_model(stage, ROUTER), tools, middleware=ours))


def deepagents(stage: Stage) -> Play:
    from deepagents import create_deep_agent

    from whoknows_langgraph import RoutingMiddleware

    subagents: list[Any] = [
        {"name": agent.name, "description": stage.roster[agent.name], "runnable": agent}
        for agent in _graph_agents(stage)
    ]
    ours = [RoutingMiddleware(subagents, **stage.options)] if stage.options else []
    return _on_graph(create_deep_agent(_chat_model(stage, ROUTER), subagents=subagents, middleware=ours))


def crewai(stage: Stage) -> Play:
    from crewai import LLM, Agent, Crew, Process, Task

    from whoknows_crewai import manager

    logging.getLogger("crewai").setLevel(logging.ERROR)  # It warns on each call that it guesses at tokens.

    def llm(name: str) -> Any:
        # In the small window that CrewAI assumes, it would spend further calls on summaries.
        return LLM(model=f"openai/{name}", base_url=stage.url, api_key="-", context_window_size=1_000_000)

    agents = [
        Agent(role=name, goal=text, backstory=stage.instructions(name), llm=llm(name))
        for name, text in stage.roster.items()
    ]
    model = llm(ROUTER)
    lead = {"manager_agent": manager(model, **stage.options)} if stage.options else {"manager_llm": model}

    def converse(texts: Iterator[str]) -> None:
        """A crew holds no conversation, so each request is a task with the earlier ones as its context."""
        earlier: list[Task] = []
        for text in texts:
            task = Task(description=text, expected_output="An answer.", context=[*earlier])
            Crew(agents=agents, tasks=[task], process=Process.hierarchical, **lead).kickoff()
            earlier.append(task)

    async def play(texts: Iterator[str]) -> None:
        await asyncio.to_thread(converse, texts)

    return play


def _with_earlier_results(task: Any) -> str:
    return f"{task.description}\n\n{task.prompt_context or ''}"


HOSTS = {
    "autogen": Host(autogen),
    "classic": Host(classic),
    "agent-framework": Host(agent_framework),
    "supervisor": Host(supervisor, calls_members=True),
    "router": Host(router),
    "middleware": Host(middleware, calls_members=True),
    "deepagents": Host(deepagents, calls_members=True, lead_answers=True),
    "crewai": Host(crewai, "each alone", "{member}", lead_answers=True),
    "crewai-task": Host(crewai, "each alone", "{member}", lead_answers=True, task=_with_earlier_results),
}
