"""A router written with Pydantic AI, which also fills in an invoice's number and whether the case is urgent.

    OPENAI_API_KEY=... python examples/sdks/pydantic_ai_router.py
    whoknows directory

Requests like those on which the model only named a desk come to skip it. The others keep it.
For another server with OpenAI's API, set OPENAI_BASE_URL and MODEL.
"""

import asyncio
import os
from typing import Literal

from pydantic import BaseModel
from pydantic_ai import Agent

from whoknows import routes

model = f"openai:{os.environ.get('MODEL', 'gpt-4o-mini')}"
team = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
specialists = {name: Agent(model, instructions=f"Your work: {work}.") for name, work in team.items()}


class Triage(BaseModel):
    desk: Literal["ledger", "forge", "quill"]
    invoice: int | None = None
    urgent: bool = False


classifier = Agent(model, output_type=Triage, instructions=f"Choose a desk for the request: {team}")


@routes(team, read=lambda triage: triage.desk, write=lambda desk, request: Triage(desk=desk))
async def classify(request: str) -> Triage:
    return (await classifier.run(request)).output


async def main() -> None:
    request = "Invoice 7 was paid twice. Draft a refund notice."
    triage = await classify(request)
    answer = await specialists[triage.desk].run(request)
    print(f"{triage}: {answer.output}")


if __name__ == "__main__":
    asyncio.run(main())
