"""Holds a cascade's spending to a budget, by what it takes a right answer to be worth."""

import math
import threading

_SLACK = 15  # of the dearest calls: the savings at which an answer is worth e times as much
_MOST_SLACKS = 5  # so that a long run of cheap requests cannot pay for a long run of waste


class Purse:
    """Each request pays the budget in, and each call takes its cost out. Safe to share between threads.

    With no savings, an answer is worth too little for the dearest call. Savings raise its worth, so dear
    calls go first to the requests where they are likeliest to help.
    """

    def __init__(self, budget: float, dearest: float) -> None:
        self._budget, self._dearest, self._slack = budget, dearest, _SLACK * dearest
        self._balance = 0.0
        self._lock = threading.Lock()

    @property
    def worth(self) -> float:
        return self._dearest * math.exp(self._balance / self._slack)

    def pay(self, cost: float, *, is_first_try: bool) -> None:
        most = _MOST_SLACKS * self._slack
        with self._lock:
            self._balance = min(max(self._balance + self._budget * is_first_try - cost, -most), most)
