"""A triage agent of the OpenAI Agents SDK, which hands over without its model once it is sure.

    OPENAI_API_KEY=... python examples/sdks/openai_agents_triage.py
    whoknows directory

For another server with OpenAI's API, set OPENAI_BASE_URL and MODEL.
"""

import os

from agents import Agent, Runner

from whoknows_openai_agents import decisions, routed

model = os.environ.get("MODEL", "gpt-4o-mini")
team = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
specialists = [
    Agent(name=name, handoff_description=work, instructions=f"Your work: {work}.", model=model)
    for name, work in team.items()
]

triage = routed(
    Agent(name="triage", instructions="Hand each request over.", handoffs=specialists, model=model)
)

if __name__ == "__main__":
    result = Runner.run_sync(triage, "Invoice 7 was paid twice. Draft a refund notice.")
    print(*decisions(result), sep="\n")
    print(f"{result.last_agent.name}: {result.final_output}")
