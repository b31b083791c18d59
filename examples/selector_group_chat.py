"""An AutoGen group chat whose selector learns.

    OPENAI_API_KEY=... python examples/selector_group_chat.py
    whoknows directory

For another OpenAI-compatible server, set OPENAI_BASE_URL and MODEL.
"""

import asyncio
import os

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import SelectorGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

from whoknows_autogen import selector_func

model = OpenAIChatCompletionClient(
    model=os.environ.get("MODEL", "gpt-4o-mini"),
    model_info={  # AutoGen needs this for a model that it does not know.
        "family": "unknown",
        "vision": False,
        "function_calling": True,
        "json_output": False,
        "structured_output": False,
    },
)
team = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
agents = [AssistantAgent(name, model, description=work) for name, work in team.items()]

chat = SelectorGroupChat(agents, model, selector_func=selector_func(agents, model_client=model), max_turns=1)


async def main() -> None:
    result = await chat.run(task="Invoice 7 was paid twice. Draft a refund notice.")
    print(f"{result.messages[-1].source}: {result.messages[-1].to_text()}")
    await model.close()


if __name__ == "__main__":
    asyncio.run(main())
