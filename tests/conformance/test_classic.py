"""The shared cases, through a real classic `GroupChat`."""

from functools import cache

from autogen import AssistantAgent, GroupChat, GroupChatManager, UserProxyAgent

from conformance.cases import Cases
from conformance.hosts import classic_llm
from whoknows_autogen_classic import decision_id, speaker_selection_method


def as_stored(message):
    """As a chat keeps it."""
    name = "user" if message["role"] == "user" else "ledger"
    if calls := message.get("tool_calls"):
        calls = [{"id": each["id"], "function": {"name": each["name"], "arguments": "{}"}} for each in calls]
        return {"role": "assistant", "name": name, "content": "None", "tool_calls": calls}
    if message["role"] == "tool":
        response = {key: message[key] for key in ("role", "tool_call_id", "content")}
        return {"role": "tool", "name": name, "content": message["content"], "tool_responses": [response]}
    return {"role": "user", "name": message.get("name", name), "content": message["content"]}


def agent(url, name, description):
    return AssistantAgent(name, description=description, llm_config=classic_llm(url, name))


class TestClassic(Cases):
    def setup_method(self):
        self.agent = cache(agent)  # Making one takes longer than a request does.

    def build(self, url, members, prompt, model, **options):
        agents = [self.agent(url, name, text) for name, text in members.items()]
        for each in agents:
            each.reset()
        select = speaker_selection_method(agents, llm_config=classic_llm(url, model), **options)
        user = UserProxyAgent("user", human_input_mode="NEVER", code_execution_config=False)

        async def play(request, history):
            chat = GroupChat(
                agents,
                messages=[as_stored(each) for each in history],
                max_round=2,
                speaker_selection_method=select,
                select_speaker_message_template=prompt + "\n{roles}",
            )
            manager = GroupChatManager(chat, llm_config=False, silent=True)
            await user.a_initiate_chat(manager, message=request, clear_history=False, silent=True)
            return [decision_id(manager)]

        return select.team, play
