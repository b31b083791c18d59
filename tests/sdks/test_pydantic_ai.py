"""`routes`, around a router that is written with Pydantic AI."""

from typing import Literal

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from conformance.cases import Cases
from model_server import tool_calls
from whoknows import routes


class TestRoutes(Cases):
    def build(self, url, members, prompt, model, **options):
        provider = OpenAIProvider(base_url=url, api_key="-")
        agents = {name: Agent(OpenAIChatModel(name, provider=provider)) for name in members}
        classifier = Agent(OpenAIChatModel(model, provider=provider), output_type=Literal[*members])

        @routes(members, **options)
        async def classify(messages):
            return (
                await classifier.run(str(messages), instructions=prompt, metadata={"model": model})
            ).output

        async def play(request, history):
            name, decision = await classify.decide([*history, {"role": "user", "content": request}])
            await agents[name].run(request)
            return [decision.id]

        return classify.team, play

    def reply(self, request, member, task):
        return tool_calls(("final_result", {"response": member}))
