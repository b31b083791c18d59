"""A help desk of four: made-up requests for it, and the script that stands in for its language models."""

import random
from collections.abc import Mapping
from itertools import product
from zlib import crc32

MEMBERS = {
    "ledger": "Invoices, refunds and payments",
    "forge": "Python, SQL and bugs",
    "quill": "Blog posts and other writing",
    "atlas": "Flights, hotels and trips",
}

# Each request joins one opening and one ending.
_PHRASES = {
    "ledger": (
        "Please refund|I was charged twice for|Send me the invoice for|Why did the payment fail for|"
        "I need a receipt for|Take the late fee off|What do I still owe on|Has the money come back for|"
        "The tax looks wrong on|Put my new card on|Can I get a discount on|Stop billing me for",
        "my last order|the annual plan|our March subscription|the second seat|the premium upgrade|"
        "the renewal|the trial|my old account|the support contract|the extra storage|last month|the add-on",
    ),
    "forge": (
        "Fix the bug in|Write unit tests for|I get a KeyError in|Speed up the query behind|Refactor|"
        "Add type hints to|There is a memory leak in|Which index would help|Debug the crash in|"
        "Port to Python 3.13:|Review my pull request for|The build fails in",
        "the login handler|our CSV importer|the nightly job|the search endpoint|the parser|the cache layer|"
        "the migration script|the worker pool|the API client|the scheduler|the report module|the CLI",
    ),
    "quill": (
        "Write a blog post about|Draft a newsletter on|Suggest a headline on|Proofread my essay on|"
        "I need a press release about|Make this article livelier:|Outline a talk on|Write three tweets about|"
        "Shorten my column on|Come up with a slogan for|Polish my story on|Tell our readers about",
        "remote work|our new office|the spring launch|hiring|customer stories|open source|our tenth birthday|"
        "the conference|sustainability|team culture|the roadmap|accessibility",
    ),
    "atlas": (
        "Book a flight to|Find a hotel in|Do I need a visa for|Plan three days in|Is there a night train to|"
        "Rent a car in|Change my seat on the trip to|What should I pack for|How do I get from the airport in|"
        "When is the best time to visit|Find a cheap way to reach|Where should I stay in",
        "Lisbon|Tokyo|Nairobi|Oslo|Lima|Montreal|Hanoi|Vienna|Auckland|Cairo|Seoul|Chicago",
    ),
}

DONE = "DONE"
"""The word that ends an answer, and with it the chat."""
MISTAKE = (
    "The selector makes a steady mistake: it gives code reviews, tests and type hints to the writer,\n"
    "and travel bookings to the accountant. They decline in ordinary words, and the selector then\n"
    "names the right member. Neither chat is told anything else."
)

_MISTAKEN = {
    "quill": ("Write unit tests", "Review my pull request", "Add type hints"),
    "ledger": ("Book a flight", "Find a hotel", "Rent a car", "Find a cheap way"),
}
_DECLINES = (
    "Sorry, that isn't something I deal with.",
    "I think you want one of my colleagues for this.",
    "That's outside my area, I'm afraid.",
    "You have reached the wrong desk for that one.",
)


def make_requests(count: int) -> dict[str, str]:
    """`count` different requests, each with the member that it is for."""
    every = [
        (f"{opening} {ending}", member)
        for member, (openings, endings) in _PHRASES.items()
        for opening, ending in product(openings.split("|"), endings.split("|"))
    ]
    return dict(random.Random(0).sample(every, count))


class Script:
    """Replies to prompts about `requests`, which maps each request to the member that it is for."""

    def __init__(self, requests: Mapping[str, str]) -> None:
        self._owners = requests

    def select(self, prompt: str) -> str:
        request = self._request(prompt)
        if any(decline in prompt for decline in _DECLINES):
            return self._owners[request]
        mistaken = (member for member, openings in _MISTAKEN.items() if request.startswith(openings))
        return next(mistaken, self._owners[request])

    def reply(self, member: str, prompt: str) -> str:
        request = self._request(prompt)
        if self._owners[request] == member:
            return f"I have taken care of it. {DONE}"
        return _DECLINES[crc32(request.encode()) % len(_DECLINES)]

    def _request(self, prompt: str) -> str:
        return max((request for request in self._owners if request in prompt), key=len)
