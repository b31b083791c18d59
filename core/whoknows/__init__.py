"""Agent routing that learns who knows what, and hand-offs that are never lost or repeated."""

import logging

from whoknows.adapting.functions import Routed, routes
from whoknows.directory.assessment import Clue
from whoknows.directory.charges import Disagreement
from whoknows.directory.decision import Bid, Candidate, Decision, Reason, Reply
from whoknows.errors import SelectorError, StoreError, UsageError, WhoknowsError
from whoknows.fold.prose import Prose, read_prose
from whoknows.fold.reader import read_traces
from whoknows.fold.traces import Kind, Trace
from whoknows.fold.transcript import Message, Translated
from whoknows.fold.turn import Conditions, Turn
from whoknows.hooks import Encoder, Standing, hookimpl
from whoknows.members import Member
from whoknows.routing.question import Question
from whoknows.store.budgets import Budget
from whoknows.store.savings import Savings
from whoknows.team import Team, TeamOptions

__all__ = [
    "Bid",
    "Budget",
    "Candidate",
    "Clue",
    "Conditions",
    "Decision",
    "Disagreement",
    "Encoder",
    "Kind",
    "Member",
    "Message",
    "Prose",
    "Question",
    "Reason",
    "Reply",
    "Routed",
    "Savings",
    "SelectorError",
    "Standing",
    "StoreError",
    "Team",
    "TeamOptions",
    "Trace",
    "Translated",
    "Turn",
    "UsageError",
    "WhoknowsError",
    "hookimpl",
    "read_prose",
    "read_traces",
    "routes",
]

logging.getLogger("whoknows").addHandler(logging.NullHandler())
