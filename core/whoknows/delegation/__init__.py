"""Joins a team and a queue. The delegation tool of every host is a thin layer over this.

The team says who should do the work, the queue gets it done, and the outcome goes back to the team
as evidence. The caller gets text that a model can act on: the result, or what to do next.
"""

from whoknows.delegation.chats import briefing_for
from whoknows.delegation.delegator import Delegator
from whoknows.delegation.hosting import Options, QueueOptions, check_options
from whoknows.delegation.tool import TOOL_NAME, Answer, Arguments, advise

__all__ = [
    "TOOL_NAME",
    "Answer",
    "Arguments",
    "Delegator",
    "Options",
    "QueueOptions",
    "advise",
    "briefing_for",
    "check_options",
]
