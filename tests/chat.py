"""A small team, and short ways to write its conversations."""

import random
from itertools import product

MEMBERS = {
    "ledger": "Invoices and refunds",
    "forge": "Python and SQL",
    "quill": "Writes blog posts",
    "boss": "Coordinates the team",
}

_PHRASES = {
    "ledger": (
        ["Refund", "Send the invoice for", "I was charged twice for", "Cancel the payment for"],
        ["my order", "the annual plan", "the subscription", "last month", "the upgrade", "the renewal"],
    ),
    "forge": (
        ["Fix the Python bug in", "Write a SQL query for", "Debug the crash in", "Add unit tests to"],
        ["the importer", "the login code", "the parser", "the nightly job", "the cache", "the scheduler"],
    ),
    "quill": (
        ["Write a blog post about", "Draft an article on", "Proofread my essay on", "Find a headline for"],
        ["remote work", "hiring", "our launch", "open source", "the conference", "team culture"],
    ),
}


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def says(name, text, **fields):
    return {"role": "assistant", "name": name, "content": text, **fields}


def calls(name, *tools):
    return says(name, None, tool_calls=[{"id": tool, "function": {"name": tool}} for tool in tools])


def result(text, **fields):
    return {"role": "tool", "content": text, **fields}


def requests(count, seed=0):
    """Requests, each with the member that it is for. The first 72 are all different."""
    every = [(" ".join(words), name) for name, phrases in _PHRASES.items() for words in product(*phrases)]
    random.Random(seed).shuffle(every)
    return (every * (count // len(every) + 1))[:count]


def owner(prompt):
    """Whom a selector that is always right would pick: the owner of the latest request in the prompt."""
    places = {name: max(map(prompt.rfind, openings)) for name, (openings, _) in _PHRASES.items()}
    return max(places, key=places.get)


def warm(team, count=60):
    for number, (request, member) in enumerate(requests(count)):
        team.teach([user(request)], member, conversation=f"warm {number}")
    return team


class Script:
    """A selector that gives its replies in turn, repeats the last, and keeps its prompts."""

    def __init__(self, *replies):
        self.replies, self.prompts = replies, []

    def __call__(self, prompt):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(prompt)
        if isinstance(reply, Exception):
            raise reply
        return reply(prompt) if callable(reply) else reply


def tally(team, member):
    """The evidence that the directory shows for a member, such as "2 picks, 1 deposit"."""
    [line] = [line for line in team.lines() if line.startswith(f"{member}:")]
    return line.rpartition("(")[2].rstrip(")")


NOTHING = "no evidence yet"
