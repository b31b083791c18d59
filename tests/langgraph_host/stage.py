"""Real agents and the real OpenAI client, with a scripted model."""

import re

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

TOPICS = {"ledger": "invoice", "forge": "python", "quill": "blog"}
DESCRIPTIONS = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
THREAD = {"configurable": {"thread_id": "one"}}


def user(text):
    return {"messages": [{"role": "user", "content": text}]}


def authors(state):
    return [message.name or message.type for message in state["messages"]]


def is_selection(request):
    return request["messages"][-1]["content"].startswith("Choose who acts next")


def by_topic(topics):
    """A supervisor that picks each member whose word is in the request, once, and then finishes."""

    def reply(request):
        if not is_selection(request):
            return "Hello from the supervisor."
        task, *later = request["messages"][-1]["content"].rpartition("[user] ")[2].split("\n")
        due = [name for name, word in topics.items() if re.search(word, task, re.I)]
        return next(
            (name for name in due if not any(line.startswith(f"[{name}") for line in later)), "FINISH"
        )

    return reply


class Stage:
    def __init__(self, server):
        self.server, self.replies = server, {}
        server.script = lambda request: self.replies[request["model"]](request)

    def model(self, name, reply):
        self.replies[name] = reply
        return ChatOpenAI(model=name, base_url=self.server.url, api_key="-", max_retries=0)

    def boss(self, reply=None, name="boss"):
        return self.model(name, reply or by_topic(TOPICS))

    def agent(self, name, reply=None, **options):
        return create_agent(self.model(name, reply or (lambda _: f"{name} is done.")), name=name, **options)

    def agents(self, **replies):
        return [self.agent(name, replies.get(name)) for name in TOPICS]

    def calls(self, model):
        return self.server.calls_to(model)
