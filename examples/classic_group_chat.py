"""A classic AutoGen group chat that ends when the request is done.

    OPENAI_API_KEY=... python examples/classic_group_chat.py
    whoknows directory

For another OpenAI-compatible server, set OPENAI_BASE_URL and MODEL.
"""

import os

from autogen import AssistantAgent, GroupChat, GroupChatManager, LLMConfig, UserProxyAgent

from whoknows_autogen_classic import speaker_selection_method

llm = LLMConfig({"model": os.environ.get("MODEL", "gpt-4o-mini")})
team = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
agents = [AssistantAgent(name, f"Your work: {work}.", llm, description=work) for name, work in team.items()]

select = speaker_selection_method(agents, llm_config=llm, can_finish=True)
chat = GroupChat(agents, speaker_selection_method=select)  # instead of "auto"

if __name__ == "__main__":
    user = UserProxyAgent("user", human_input_mode="NEVER", code_execution_config=False)
    user.initiate_chat(GroupChatManager(chat), message="Invoice 7 was paid twice. Draft a refund notice.")
    print(f"{chat.messages[-1]['name']}: {chat.messages[-1]['content']}")
