"""A hierarchical crew whose manager delegates through whoknows.

    OPENAI_API_KEY=... python examples/crew.py
    whoknows queue list

For another OpenAI-compatible server, set OPENAI_BASE_URL and MODEL.
"""

import os

from crewai import LLM, Agent, Crew, Process, Task

from whoknows_crewai import manager

llm = LLM(model=os.environ.get("MODEL", "openai/gpt-4o-mini"))

crew = Crew(
    agents=[
        Agent(role="ledger", goal="Invoices and refunds", backstory="A careful bookkeeper.", llm=llm),
        Agent(role="forge", goal="Python and SQL", backstory="A seasoned programmer.", llm=llm),
        Agent(role="quill", goal="Blog posts", backstory="A plain-spoken writer.", llm=llm),
    ],
    tasks=[
        Task(
            description="Invoices 7 and 8 were each paid twice. Draft a refund notice for each.",
            expected_output="Two short notices.",
        )
    ],
    process=Process.hierarchical,
    manager_agent=manager(llm),  # instead of manager_llm=llm
)

if __name__ == "__main__":
    print(crew.kickoff().raw)
