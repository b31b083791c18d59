"""A LangGraph supervisor that stops asking its model once it knows who does what.

    OPENAI_API_KEY=... python examples/supervisor.py
    whoknows directory

For another OpenAI-compatible server, set OPENAI_BASE_URL and MODEL.
"""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from whoknows_langgraph import create_supervisor  # instead of langgraph_supervisor

model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini"))
team = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
agents = [create_agent(model, name=name, system_prompt=f"Your work: {work}.") for name, work in team.items()]

graph = create_supervisor(agents, model=model, descriptions=team).compile()

if __name__ == "__main__":
    state = graph.invoke({"messages": [("user", "Invoice 7 was paid twice. Draft a refund notice.")]})
    print(f"{state['messages'][-1].name}: {state['messages'][-1].text}")
