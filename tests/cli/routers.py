"""Stock LangGraph routers, with the models that `Traffic` scripts."""

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langgraph_supervisor import create_supervisor

from cli.traffic import SPECIALISTS


def model(url, name):
    return ChatOpenAI(model=name, base_url=url, api_key="-")


def supervised(url):
    """The agents, and the supervisor's model."""
    return [create_agent(model(url, name), name=name) for name in SPECIALISTS], model(url, "router")


def stock_supervisor(url, **options):
    agents, router = supervised(url)
    return create_supervisor(agents, model=router, **options)


def subagent_tools(url):
    """As in LangChain's guide, where no agent has a name."""

    def asking(name):
        agent = create_agent(model(url, name))

        @tool(f"ask_{name}", description=SPECIALISTS[name])
        def ask(request: str) -> str:
            return agent.invoke({"messages": [("user", request)]})["messages"][-1].text

        return ask

    return [asking(name) for name in SPECIALISTS]


def deep_agent(url, **options):
    from deepagents import create_deep_agent

    subagents = [
        {"name": name, "description": text, "system_prompt": text, "model": model(url, name)}
        for name, text in SPECIALISTS.items()
    ]
    return create_deep_agent(model(url, "router"), subagents=subagents, **options)


def hand_written(url, decorate=lambda classify: classify):
    """A node classifies the request and writes nothing. After the member, another node signs off."""
    router = model(url, "router")

    @decorate
    def classify(request):
        return router.invoke(request).text

    def worker(llm):
        return lambda state: {"messages": [llm.invoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("classify", lambda state: Command(goto=classify(state["messages"][-1].text)))
    graph.add_node("sign_off", lambda state: {"messages": [("ai", "Anything else?")]})
    graph.add_edge(START, "classify")
    for name in SPECIALISTS:
        graph.add_node(name, worker(model(url, name)))
        graph.add_edge(name, "sign_off")
    return graph
