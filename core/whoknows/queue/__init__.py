"""A durable queue of one-hop delegations: never lost, never repeated unasked, never passed round."""

from whoknows.queue.admission import HOPS_VARIABLE, Limits
from whoknows.queue.queue import Queue
from whoknows.queue.request import SourceTurn
from whoknows.queue.states import Delegation, Reason, Receipt
from whoknows.queue.target import Job, NotSubmitted, Target

__all__ = [
    "HOPS_VARIABLE",
    "Delegation",
    "Job",
    "Limits",
    "NotSubmitted",
    "Queue",
    "Reason",
    "Receipt",
    "SourceTurn",
    "Target",
]
