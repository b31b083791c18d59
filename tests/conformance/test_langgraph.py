"""The cases, through each way to route in LangGraph, LangChain and deepagents."""

from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.backends.utils import create_file_data
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph

from conformance.cases import Cases
from model_server import tool_calls
from whoknows_langgraph import Router, RoutingMiddleware, create_supervisor


def client(url, name):
    return ChatOpenAI(model=name, base_url=url, api_key="-", max_retries=0)


def agents_for(url, members):
    return {name: create_agent(client(url, name), name=name) for name in members}


def player(graph, decisions, **state):
    async def play(request, history):
        result = await graph.ainvoke({"messages": [*history, ("user", request)], **state})
        return [decision.id for decision in decisions(result)]

    return play


def answer(agent, task):
    return agent.invoke({"messages": [("user", task)]})["messages"][-1].text


class TestRouter(Cases):
    def build(self, url, members, prompt, model, **options):
        router = Router(members, model=client(url, model), prompt=prompt, **options)
        graph = StateGraph(MessagesState).add_node("router", router.node).add_edge(START, "router")
        for agent in agents_for(url, members).values():
            graph.add_node(agent).add_edge(agent.name, END)
        return router.team, player(graph.compile(), router.decisions)


class TestSupervisor(Cases):
    stock_calls = 2

    def build(self, url, members, prompt, model, **options):
        agents = agents_for(url, members).values()
        graph = create_supervisor(
            agents, model=client(url, model), prompt=prompt, descriptions=members, **options
        )
        return graph.team, player(graph.compile(), graph.decisions)


class TestMiddleware(Cases):
    takes_tasks, stock_calls = True, 2

    def build(self, url, members, prompt, model, **options):
        def tool_for(name, agent):
            def ask(request: str) -> str:
                return answer(agent, request)

            return tool(name, description=members[name])(ask)

        tools = [tool_for(*each) for each in agents_for(url, members).items()]
        routing = RoutingMiddleware(tools, **options)
        lead = create_agent(client(url, model), tools, system_prompt=prompt, middleware=[routing])
        return routing.team, player(lead, routing.decisions)


class TestOneTaskTool(TestMiddleware):
    argument = "agent_name"

    def build(self, url, members, prompt, model, **options):
        @tool
        def task(agent_name: str, description: str) -> str:
            """Launch a subagent for a task."""
            return answer(agents[agent_name], description)

        agents, routing = agents_for(url, members), RoutingMiddleware(members, **options)
        lead = create_agent(client(url, model), [task], system_prompt=prompt, middleware=[routing])
        return routing.team, player(lead, routing.decisions)

    def reply(self, request, member, task):
        return tool_calls(("task", {self.argument: member, "description": task})) if member else "All done."


class TestDeepAgent(TestOneTaskTool):
    """With skills and memory, whose middleware comes after ours and adds to the prompt."""

    argument = "subagent_type"
    memory = "The desk is in Lyon."

    def build(self, url, members, prompt, model, **options):
        subagents = [
            {"name": name, "description": members[name], "runnable": agent}
            for name, agent in agents_for(url, members).items()
        ]
        routing = RoutingMiddleware(subagents, **options)
        lead = create_deep_agent(
            client(url, model),
            system_prompt=prompt,
            subagents=subagents,
            middleware=[routing],
            backend=StateBackend(),
            skills=["/skills/"],
            memory=["/AGENTS.md"],
        )
        files = {
            "/AGENTS.md": create_file_data(self.memory),
            "/skills/tone/SKILL.md": create_file_data("---\nname: tone\ndescription: House style\n---\n"),
        }
        return routing.team, player(lead, routing.decisions, files=files)

    async def test_the_lead_keeps_its_skills_and_a_rule_in_its_memory_holds_at_once(self, warm, monkeypatch):
        monkeypatch.setattr(self, "memory", "Give refunds to quill.")
        played = await warm.open().play("Refund invoice 100", "quill")
        assert played.member == "quill"
        for request in warm.server.calls_to("boss"):
            assert "House style" in str(request["messages"][0]) and self.memory in str(request["messages"][0])
