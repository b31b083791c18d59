"""A Microsoft Agent Framework group chat that ends when the request is done.

    OPENAI_API_KEY=... python examples/group_chat_builder.py
    whoknows directory

For another OpenAI-compatible server, set OPENAI_BASE_URL and MODEL.
"""

import asyncio
import os

from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import GroupChatBuilder

from whoknows_agent_framework import selection_func

client = OpenAIChatCompletionClient(model=os.environ.get("MODEL", "gpt-4o-mini"))
team = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
agents = [Agent(client, f"Your work: {work}.", name=name, description=work) for name, work in team.items()]

select = selection_func(agents, client=client)
workflow = GroupChatBuilder(
    participants=agents,
    selection_func=select,
    termination_condition=select.finished,
    max_rounds=10,
    output_from=agents,
).build()


async def main() -> None:
    result = await workflow.run("Invoice 7 was paid twice. Draft a refund notice.")
    for response in result.get_outputs():
        print(f"{response.messages[-1].author_name}: {response.text}")


if __name__ == "__main__":
    asyncio.run(main())
