"""Each routing adapter in its real framework, behind one interface: a request in, some turns taken.

A host returns its team, and a function that plays a request for a number of turns. Every agent calls the
model of its own name, and the selector the model `boss`.
Any member may speak at any time and no chat finishes, which every host can express.
"""

from functools import cache, partial

import agent_framework
import autogen
from agent_framework.openai import OpenAIChatCompletionClient as FrameworkClient
from agent_framework.orchestrations import GroupChatBuilder
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import SelectorGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient as AutoGenClient
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph

from whoknows_agent_framework import selection_func
from whoknows_autogen import selector_func
from whoknows_autogen_classic import speaker_selection_method
from whoknows_langgraph import Router

MODEL_INFO = {
    "family": "unknown",
    "vision": False,
    "function_calling": True,
    "json_output": False,
    "structured_output": False,
}


def autogen_client(url, model):
    return AutoGenClient(model=model, base_url=url, api_key="-", model_info=MODEL_INFO, max_retries=0)


def classic_llm(url, model):
    return {"config_list": [{"model": model, "base_url": url, "api_key": "-", "price": [0, 0]}]}


def framework_client(url, model):
    return FrameworkClient(model=model, base_url=url, api_key="-")


def autogen_chat(url, descriptions, **options):
    client = partial(autogen_client, url)
    boss = client("boss")
    agents = [AssistantAgent(name, client(name), description=text) for name, text in descriptions.items()]
    select = selector_func(agents, model_client=boss, allow_repeated_speaker=True, **options)

    async def play(request, turns):
        chat = SelectorGroupChat(agents, boss, selector_func=select, max_turns=turns)
        await chat.run(task=request)
        await chat.reset()

    return select.team, play


def classic_chat(url, descriptions, **options):
    llm = partial(classic_llm, url)
    agents = [
        autogen.AssistantAgent(name, description=text, llm_config=llm(name))
        for name, text in descriptions.items()
    ]
    select = speaker_selection_method(agents, llm_config=llm("boss"), **options)
    user = autogen.UserProxyAgent("user", human_input_mode="NEVER", code_execution_config=False)

    async def play(request, turns):
        chat = autogen.GroupChat(agents, max_round=turns + 1, speaker_selection_method=select)
        user.initiate_chat(
            autogen.GroupChatManager(chat, llm_config=False, silent=True), message=request, silent=True
        )

    return select.team, play


def framework_chat(url, descriptions, **options):
    client = partial(framework_client, url)
    agents = [
        agent_framework.Agent(client(name), name=name, description=text)
        for name, text in descriptions.items()
    ]
    select = selection_func(agents, client=client("boss"), **options)

    async def play(request, turns):
        await (
            GroupChatBuilder(participants=agents, selection_func=select, max_rounds=turns)
            .build()
            .run(request)
        )

    return select.team, play


def graph_with(wiring):
    def host(url, descriptions, **options):
        def model(name):
            return ChatOpenAI(model=name, base_url=url, api_key="-")

        agents = [create_agent(model(name), name=name) for name in descriptions]
        router = Router(agents, model=model("boss"), descriptions=descriptions, can_finish=False, **options)

        async def play(request, turns):
            await wire(turns).ainvoke({"messages": [("user", request)]})

        @cache
        def wire(turns):
            graph = StateGraph(MessagesState)
            if wiring == "node":
                graph.add_node("router", router.node)
            else:
                graph.add_node("router", lambda state: None).add_conditional_edges("router", router.edge)
            for agent in agents:
                graph.add_node(agent).add_conditional_edges(
                    agent.name, lambda state: END if len(state["messages"]) > turns else "router"
                )
            return graph.add_edge(START, "router").compile()

        return router.team, play

    return host


HOSTS = {
    "autogen": autogen_chat,
    "classic": classic_chat,
    "agent framework": framework_chat,
    "langgraph node": graph_with("node"),
    "langgraph edge": graph_with("edge"),
}
