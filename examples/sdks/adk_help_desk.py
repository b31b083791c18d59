"""A Google ADK root agent, which transfers to its sub-agents without its model once it is sure.

GOOGLE_API_KEY=... python examples/sdks/adk_help_desk.py
whoknows directory
"""

import asyncio
import os

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.runners import InMemoryRunner

from whoknows_adk import RoutingPlugin

model = os.environ.get("MODEL", "gemini-flash-latest")
team = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
specialists = [
    LlmAgent(name=name, description=work, instruction=f"Your work: {work}.", model=model)
    for name, work in team.items()
]
root_agent = LlmAgent(name="desk", instruction="Transfer each request.", sub_agents=specialists, model=model)

app = App(name="help_desk", root_agent=root_agent, plugins=[RoutingPlugin()])

if __name__ == "__main__":
    asyncio.run(InMemoryRunner(app=app).run_debug("Invoice 7 was paid twice. Draft a refund notice."))
