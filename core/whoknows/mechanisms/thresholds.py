"""Members specialise by doing: success lowers the bar to taking like work, and a long queue raises it."""

from collections.abc import Iterator, Mapping
from typing import Any

from whoknows import Bid, Standing, Turn, hookimpl
from whoknows.directory.features import Request
from whoknows.floor.bids import STRONG
from whoknows.mechanisms import checks
from whoknows.mechanisms.claims import Claim
from whoknows.mechanisms.credit import EarnsCredit
from whoknows.mechanisms.delays import Delays
from whoknows.mechanisms.discussion import waiting

# A member takes a request unasked when its threshold is below 1. The clamps keep that reversible: no
# record is so good that a queue cannot outweigh it, or so bad that it cannot be lived down.
_UNTRIED, _LOWEST, _HIGHEST = 1.2, 0.5, 2.0
_REINFORCEMENT = 2.0  # for each unit of credit
_SWITCHING = 0.15
_SAME_TOPIC = 0.25  # the likeness of two requests' n-grams
_CAPABLE = 0.2  # the directory's score
_HORIZON = 20  # times the patience


class Thresholds(EarnsCredit):
    """Gives a request to the member with the lowest threshold for it. Pass it to the queue as well.

    Args:
        patience: The seconds of queue delay at which even the best specialist stops taking work.
    """

    def __init__(self, *, patience: float = 30) -> None:
        self._patience = checks.amount(patience, "patience")
        self._delays = Delays(_HORIZON * patience)

    @hookimpl
    def whoknows_event(self, name: str, data: Mapping[str, Any]) -> None:
        if name == "delegation.status":
            self._delays.note(data)

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float], standing: Standing) -> Iterator[Bid]:
        if not turn.task or turn.request != turn.task or not (eligible := waiting(turn, scores)):
            return
        credit, delays = standing.credit(turn.task.text), self._delays.longest()
        load = {name: delays.get(name, 0) / self._patience for name in eligible}
        switching = _switching(turn, turn.task.text)
        thresholds = {
            name: min(max(_UNTRIED - _REINFORCEMENT * credit[name], _LOWEST), _HIGHEST)
            + _SWITCHING * (name in switching)
            + (1 - _LOWEST) * load[name]
            for name in eligible
        }
        keenest = min(eligible, key=lambda name: (thresholds[name], -scores[name]))
        free = [name for name in eligible if load[name] < 1]
        if thresholds[keenest] < 1:
            yield Claim.SPECIALIST.by(keenest)
        elif free and (leader := max(eligible, key=scores.__getitem__)) not in free:
            # Idleness is no skill. Unless the directory thinks the next member capable, the selector judges.
            relief = max(free, key=scores.__getitem__)
            yield Bid(relief, f"{leader} has a long queue", STRONG, decisive=scores[relief] >= _CAPABLE)


def _switching(turn: Turn, request: str) -> set[str]:
    """The members whose last turn in this conversation was on another topic."""
    topic, last_topics = "", {}
    for message in turn.history:
        if message.role == "user":
            topic = message.text
        elif message.speaker:
            last_topics[message.speaker] = topic
    words = Request.about(request).features.words
    return {
        name for name, text in last_topics.items() if Request.about(text).features.words @ words < _SAME_TOPIC
    }
