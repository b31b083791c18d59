"""The shared cases, through a real group chat workflow."""

from functools import cache

from agent_framework import Agent, Content, Message
from agent_framework.orchestrations import GroupChatBuilder

from conformance.cases import Cases
from conformance.hosts import framework_client
from whoknows_agent_framework import selection_func


def as_message(message):
    if calls := message.get("tool_calls"):
        contents = [Content.from_function_call(each["id"], each["name"], arguments="{}") for each in calls]
    elif message["role"] == "tool":
        contents = [Content.from_function_result(message["tool_call_id"], result=message["content"])]
    else:
        contents = [message["content"]]
    return Message(message["role"], contents, author_name=message.get("name"))


class TestAgentFramework(Cases):
    has_prompt = False  # A selection function replaces the orchestrator agent, and its prompt with it.

    def setup_method(self):
        self.client = cache(framework_client)  # Making one takes longer than a request does.

    def build(self, url, members, prompt, model, **options):
        agents = [
            Agent(self.client(url, name), name=name, description=text) for name, text in members.items()
        ]
        select = selection_func(agents, client=self.client(url, model), **options)

        async def play(request, history):
            workflow = GroupChatBuilder(
                participants=agents, selection_func=select, max_rounds=1, intermediate_output_from=agents
            ).build()
            result = await workflow.run([*map(as_message, history), Message("user", [request])])
            return [
                each.additional_properties["whoknows_decision"] for each in result.get_intermediate_outputs()
            ]

        return select.team, play
