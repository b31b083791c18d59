"""A deep agent that stops asking its model which subagent to call, once it knows.

    OPENAI_API_KEY=... python examples/deep_agent.py
    whoknows directory

For another OpenAI-compatible server, set OPENAI_BASE_URL and MODEL.
"""

import os

from deepagents import SubAgent, create_deep_agent
from langchain_openai import ChatOpenAI

from whoknows_langgraph import RoutingMiddleware

model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini"))
team = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
subagents = [
    SubAgent(name=name, description=work, system_prompt=f"Your work: {work}.") for name, work in team.items()
]

agent = create_deep_agent(model, subagents=subagents, middleware=[RoutingMiddleware(subagents)])

if __name__ == "__main__":
    state = agent.invoke({"messages": [("user", "Invoice 7 was paid twice. Draft a refund notice.")]})
    print(state["messages"][-1].text)
