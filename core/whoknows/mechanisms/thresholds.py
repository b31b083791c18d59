"""Members specialise by doing: success lowers the bar to taking like work, and a long queue raises it."""

import weakref
from collections.abc import Iterator, Mapping

from whoknows import Bid, Standing, Turn, hookimpl, read_prose
from whoknows.adapting import lock_held_across_forks
from whoknows.mechanisms import checks
from whoknows.mechanisms.credit import EarnsCredit
from whoknows.mechanisms.discussion import waiting
from whoknows.mechanisms.rules import Rule
from whoknows.queue import Queue

# A member takes a request unasked when its threshold is below 1. The clamps keep that reversible: no
# record is so good that a queue cannot outweigh it, or so bad that it cannot be lived down.
_UNTRIED, _LOWEST, _HIGHEST = 1.2, 0.5, 2.0
_REINFORCEMENT = 2.0  # for each unit of credit
_SWITCHING = 0.15
_SAME_TOPIC = 0.3  # of the words of two requests, those that are in both
_CAPABLE = 0.2  # the directory's score


class Thresholds(EarnsCredit):
    """Gives a request to the member with the lowest threshold for it. Pass it to the queue as well.

    A threshold is 1.2 less twice the member's credit, kept between 0.5 and 2. It is 0.15 more if the member's
    last turn in the conversation was on another topic, and 0.5 more for each `patience` seconds that its
    oldest queued task has waited. The lowest takes the turn if it is below 1.

    If none is, and the likeliest member has kept a task waiting for `patience` seconds, the next likeliest
    gets the work, provided that it is at least 20% likely to be right. Otherwise the selector decides, and is
    told about the queue.

    Args:
        patience: The seconds of queue delay at which even the best specialist stops taking work.

    Raises:
        UsageError: `patience` is not a number above 0.
    """

    def __init__(self, *, patience: float = 30) -> None:
        self._patience = checks.amount(patience, "patience")
        self._queues: tuple[weakref.ref[Queue], ...] = ()
        self._lock = lock_held_across_forks()

    @hookimpl
    def whoknows_queue_opened(self, queue: Queue) -> None:
        with self._lock:
            self._queues = (*(each for each in self._queues if each()), weakref.ref(queue))

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float], standing: Standing) -> Iterator[Bid]:
        if not turn.task or turn.request != turn.task or not (eligible := waiting(turn, scores)):
            return
        credit = standing.credit(turn.task.text)
        load = {name: self._delay(name, turn.conversation) / self._patience for name in eligible}
        switching = _switching(turn, turn.task.text)
        thresholds = {name: _threshold(credit[name], name in switching, load[name]) for name in eligible}
        keenest = min(eligible, key=lambda name: (thresholds[name], -scores[name]))
        free = [name for name in eligible if load[name] < 1]
        if thresholds[keenest] < 1:
            yield Rule.SPECIALIST.by(keenest)
        elif free and (leader := max(eligible, key=scores.__getitem__)) not in free:
            # Idleness is no skill. Unless the directory thinks the next member capable, the selector judges.
            relief = max(free, key=scores.__getitem__)
            yield Bid(relief, f"{leader} has a long queue", strength=1, decisive=scores[relief] >= _CAPABLE)

    def _delay(self, member: str, conversation: str) -> float:
        queues = filter(None, (reference() for reference in self._queues))
        return max((queue.delay(member, conversation) for queue in queues), default=0)


def _threshold(credit: float, is_switching: bool, load: float) -> float:
    by_record = min(max(_UNTRIED - _REINFORCEMENT * credit, _LOWEST), _HIGHEST)
    return by_record + (_SWITCHING if is_switching else 0) + (1 - _LOWEST) * load


def _switching(turn: Turn, request: str) -> set[str]:
    """The members whose last turn in this conversation was on another topic."""
    topic, last_topics = "", {}
    for message in turn.history:
        if message.role == "user":
            topic = message.text
        elif message.speaker:
            last_topics[message.speaker] = topic
    words = read_prose(request).words
    before = {name: read_prose(text).words for name, text in last_topics.items()}
    return {name for name, each in before.items() if len(each & words) < _SAME_TOPIC * len(each | words)}
