"""The shared cases, through a real `SelectorGroupChat`."""

from functools import cache

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import TextMessage, ToolCallExecutionEvent, ToolCallRequestEvent
from autogen_agentchat.teams import SelectorGroupChat
from autogen_core import FunctionCall
from autogen_core.models import FunctionExecutionResult

from conformance.cases import Cases
from conformance.hosts import autogen_client
from whoknows_autogen import selector_func


def as_event(message):
    source = "user" if message["role"] == "user" else "ledger"
    if calls := message.get("tool_calls"):
        content = [FunctionCall(each["id"], "{}", each["name"]) for each in calls]
        return ToolCallRequestEvent(source=source, content=content)
    if message["role"] == "tool":
        result = FunctionExecutionResult(
            content=message["content"], name=message["name"], call_id=message["tool_call_id"]
        )
        return ToolCallExecutionEvent(source=source, content=[result])
    return TextMessage(source=message.get("name", source), content=message["content"])


class TestAutoGen(Cases):
    def setup_method(self):
        self.client = cache(autogen_client)  # Making one takes longer than a request does.

    def build(self, url, members, prompt, model, **options):
        boss = self.client(url, model)
        agents = [
            AssistantAgent(name, self.client(url, name), description=text) for name, text in members.items()
        ]
        select = selector_func(agents, model_client=boss, **options)
        template = prompt + "\n{roles}\nChoose one of {participants}.\n{history}"

        async def play(request, history):
            chat = SelectorGroupChat(
                agents, boss, selector_func=select, selector_prompt=template, max_turns=1
            )
            await chat.reset()
            state = await chat.save_state()
            thread = [as_event(each).dump() for each in history]
            state["agent_states"]["SelectorGroupChatManager"]["message_thread"] = thread
            await chat.load_state(state)
            result = await chat.run(task=request)
            return [select.decision_id(each) for each in result.messages[1:]]

        return select.team, play
