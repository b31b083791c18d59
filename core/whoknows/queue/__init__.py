"""A durable queue of one-hop delegations: never lost, never repeated unasked, never passed round.

`states` is the pure table of a task's life. `admission` and `changes` apply it within a transaction, through
the SQL in `tables`. The `runner`, of which a process has one for each store, owns all that is under way.
"""

from whoknows.queue.queue import Queue
from whoknows.queue.request import HOPS_VARIABLE, Limits, SourceTurn
from whoknows.queue.states import Delegation, Receipt, TaskReason
from whoknows.queue.target import Job, NotSubmitted, Target

Reason = TaskReason
"""The name that `TaskReason` had in 0.2.0."""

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
    "TaskReason",
]
