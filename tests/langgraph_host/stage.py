"""Real agents and the real OpenAI client, with a scripted model."""

import re

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from model_server import tool_calls

TOPICS = {"ledger": "invoice", "forge": "python", "quill": "blog"}
DESCRIPTIONS = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
REQUESTS = {"ledger": "Refund invoice {}", "forge": "Fix Python bug {}", "quill": "Write blog post {}"}
TWO_PARTS = "Refund invoice 7, then write a blog post"
THREAD = {"configurable": {"thread_id": "one"}}


def user(text):
    return {"messages": [{"role": "user", "content": text}]}


def authors(state):
    return [message.name or message.type for message in state["messages"]]


def is_selection(request):
    return str(request["messages"][-1]["content"]).startswith("Choose who acts next")


def calls_in(request):
    return [call for message in request["messages"] for call in message.get("tool_calls", ())]


def by_topic(topics):
    """A supervisor that picks each member whose word is in the request, once, and then sums up.

    It names the member if it is asked in short, and otherwise calls the first tool with that name in its own.
    """

    def due(task, done):
        return next(
            (name for name, word in topics.items() if re.search(word, task, re.I) and not done(name)), None
        )

    def reply(request):
        if is_selection(request):
            task, *later = request["messages"][-1]["content"].rpartition("[user] ")[2].split("\n")
            return due(task, lambda name: any(line.startswith(f"[{name}") for line in later)) or "FINISH"
        messages = request["messages"]
        asked = [at for at, each in enumerate(messages) if each["role"] == "user" and not is_note(each)][-1]
        task, later = str(messages[asked]["content"]), [each for each in messages[asked:] if each["content"]]
        answers = re.findall(r"\w+ is done\.", " ".join(str(each["content"]) for each in later))
        named = str([each["content"] if is_note(each) else each.get("name") for each in later])
        name = due(task, lambda name: f"{name} is done." in answers or name in named)
        for tool in (each["function"] for each in request.get("tools", ())):
            if name and name in tool["name"]:
                return tool_calls((tool["name"], dict.fromkeys(tool["parameters"].get("required", ()), task)))
        return f"In sum: {' '.join(answers)}" if answers else "Hello from the supervisor."

    return reply


def is_note(message):
    return "my request" in message["content"]


def signing(reply):
    """A provider that refuses a tool call which it did not make, an illegal name, or its own last word."""

    def checked(request):
        names = [each.get("name", "-") for each in request["messages"]]
        names += [each["function"]["name"] for each in request.get("tools", ())]
        if not all(call["id"].startswith("call_") for call in calls_in(request)):
            return 400, {"message": "A function call is missing its signature."}
        if not all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names):
            return 400, {"message": "A name does not match the pattern."}
        return 400 if request["messages"][-1]["role"] == "assistant" else reply(request)

    return checked


class Stage:
    def __init__(self, server):
        self.server, self.replies = server, {}
        server.script = lambda request: self.replies[request["model"]](request)

    def model(self, name, reply, **options):
        self.replies[name] = reply
        return ChatOpenAI(model=name, base_url=self.server.url, api_key="-", max_retries=0, **options)

    def boss(self, reply=None, name="boss"):
        return self.model(name, reply or by_topic(TOPICS))

    def agent(self, name, reply=None, **options):
        return create_agent(self.model(name, reply or (lambda _: f"{name} is done.")), name=name, **options)

    def agents(self, **replies):
        return [self.agent(name, replies.get(name)) for name in TOPICS]

    def calls(self, model):
        return self.server.calls_to(model)

    def when_sure(self, play, calls=0):
        """What `play(request)` gives on the first refund that takes the boss no more than `calls`.

        A team that is sure still checks some of its turns.
        """
        for number in range(100, 110):
            self.server.requests.clear()
            result = play(user(f"Refund invoice {number}"))
            if len(self.calls("boss")) <= calls:
                return result
        raise AssertionError("The model was asked every time.")
