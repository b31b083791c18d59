"""For those who write an adapter: what every one needs besides `Team`.

A host is an agent framework, such as AutoGen. An adapter translates between one host and a `Team`.
Start with `Driver`, which takes every host's turns, and with `Lead` if the host's model routes by calling
tools. `whoknows.steps` lets an adapter write its sync and async forms once.
`whoknows.adapting.encoders` is imported by itself, because it loads NumPy.
"""

from whoknows.adapting.briefings import Briefings
from whoknows.adapting.checks import check_options, checked_agents, id_to_rate, next_speaker
from whoknows.adapting.done import conditions_after, members_heard, tools_done
from whoknows.adapting.driver import DECISION_KEY, Call, Driver, Opened, Outcome, Pick, TaskWriter, When
from whoknows.adapting.handoffs import BARRED, call_after_handoffs, handed_to, tool_use
from whoknows.adapting.internals import Internals
from whoknows.adapting.leads import Lead, Route, is_made_up, told
from whoknows.adapting.tasks import task_needs_model
from whoknows.adapting.teams import harmlessly, learn_pick, routing_team, team_for, watching_team
from whoknows.adapting.turns import briefing_after, can_veto, defers, turn_after, why_stalled
from whoknows.fold.names import FINISH, fold_case, mentions, resolve, without_reasoning
from whoknows.routing.no_encoder import NoEncoder
from whoknows.routing.prompt import RESTATE, says_restate
from whoknows.store.forks import PerProcess, lock_held_across_forks

__all__ = [
    "BARRED",
    "DECISION_KEY",
    "FINISH",
    "RESTATE",
    "Briefings",
    "Call",
    "Driver",
    "Internals",
    "Lead",
    "NoEncoder",
    "Opened",
    "Outcome",
    "PerProcess",
    "Pick",
    "Route",
    "TaskWriter",
    "When",
    "briefing_after",
    "call_after_handoffs",
    "can_veto",
    "check_options",
    "checked_agents",
    "conditions_after",
    "defers",
    "fold_case",
    "handed_to",
    "harmlessly",
    "id_to_rate",
    "is_made_up",
    "learn_pick",
    "lock_held_across_forks",
    "members_heard",
    "mentions",
    "next_speaker",
    "resolve",
    "routing_team",
    "says_restate",
    "task_needs_model",
    "team_for",
    "told",
    "tool_use",
    "tools_done",
    "turn_after",
    "watching_team",
    "why_stalled",
    "without_reasoning",
]
