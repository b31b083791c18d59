"""Notices from the selector's picks that a member's duties have changed, or that the selector slips."""

from math import log

from whoknows.directory.assessment import Forecast

_MISSED_AFTER_CHANGE = 0.9  # the share of its turns that a member's old evidence then gets wrong
_LEAST_RISK = 0.02  # No selector is steadier than this, so one miss never proves a change.
_SUSPECT, _PROVEN = log(10), log(1000)
"""How much likelier the latest picks must be with a change than without one."""


class Surprises:
    """For each member, a cumulative sum (CUSUM) of how much its latest misses exceed their risks."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._last_missed_in: dict[str, str] = {}
        self._asked_again = self._slips = 0

    @property
    def slip_share(self) -> float:
        """Of the picks against the leader that were asked for again, the share that did not repeat."""
        return (self._slips + 1) / (self._asked_again + 2)

    def add(self, forecast: Forecast, conversation: str) -> None:
        if forecast.slipped is not None:
            self._asked_again += 1
            self._slips += forecast.slipped
        leader, risk = forecast.leader, min(max(forecast.risk, _LEAST_RISK), _MISSED_AFTER_CHANGE)
        if not forecast.missed:
            surprise = log((1 - _MISSED_AFTER_CHANGE) / (1 - risk))
        elif self._last_missed_in.get(leader) != conversation:
            surprise, self._last_missed_in[leader] = log(_MISSED_AFTER_CHANGE / risk), conversation
        else:  # One user alone cannot show a change.
            return
        self._sums[leader] = max(self._sums.get(leader, 0) + surprise, 0)

    def clear(self, member: str) -> None:
        self._sums.pop(member, None)

    def is_suspect(self, member: str) -> bool:
        return self._sums.get(member, 0) > _SUSPECT

    def has_changed(self, member: str) -> bool:
        return self._sums.get(member, 0) > _PROVEN
