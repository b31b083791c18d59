"""A help desk of four, and made-up requests for it."""

import random
from itertools import product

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


def make_requests(count: int) -> dict[str, str]:
    """`count` different requests, each with the member that it is for."""
    every = [
        (f"{opening} {ending}", member)
        for member, (openings, endings) in _PHRASES.items()
        for opening, ending in product(openings.split("|"), endings.split("|"))
    ]
    return dict(random.Random(0).sample(every, count))
