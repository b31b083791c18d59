"""Notices when the team is no longer what its evidence says."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from math import log

_TRIALS = 4  # picks on which a new or redescribed member must have had its chance
_CHECKS = 20  # turns that are audited for a member who has changed, and for those who took its work
_SETTLING = 200  # picks that it takes to fill the gap which a change leaves in the evidence
_SUSPECT, _CHANGED = 1.5, 11.0  # log odds: one sure choice overruled, and three or four in a row
_MISS_IF_CHANGED = 0.85


class Watch:
    """Keeps a CUSUM for each member of how far the selector overrules it more often than foreseen."""

    def __init__(self, since: Mapping[str, int]) -> None:
        self._since = since
        """The pick from which each member has had its present description."""
        self._unsettled = 0
        self._trials: Counter[str] = Counter()
        self._owed: Counter[str] = Counter()
        self._surprise: defaultdict[str, float] = defaultdict(float)
        self._heirs: defaultdict[str, set[str]] = defaultdict(set)

    def note(self, pick: int, picked: str, leader: str, closest: str, risk: float) -> None:
        """`risk` is how far it was foreseen that the selector might pass over `leader` in this way."""
        for name in {picked, closest}:
            self._trials[name] += pick > self._since.get(name, 0)
        self._owed[leader] = max(self._owed[leader] - 1, 0)
        self._unsettled = max(self._unsettled - 1, 0)
        foreseen = min(risk + 0.02, _MISS_IF_CHANGED)
        if picked == leader:
            evidence = log((1 - _MISS_IF_CHANGED) / (1 - foreseen))
        else:
            evidence = log(_MISS_IF_CHANGED / foreseen)
            self._heirs[leader].add(picked)
        self._surprise[leader] = max(self._surprise[leader] + evidence, 0)
        if not self._surprise[leader]:
            self._heirs[leader].clear()

    def restart(self, member: str) -> None:
        """A member has changed. Those who took its work may have left their own, so they are checked."""
        self._surprise[member], self._owed[member] = 0, _CHECKS
        self._unsettled = _SETTLING
        for heir in self._heirs.pop(member, ()):
            self._owed[heir] = _CHECKS

    def changed(self) -> list[str]:
        return [member for member, surprise in self._surprise.items() if surprise >= _CHANGED]

    @property
    def is_settled(self) -> bool:
        return not self._unsettled

    def suspects(self, member: str) -> bool:
        return self._surprise[member] >= _SUSPECT or self._owed[member] > 0

    def is_untried(self, member: str) -> bool:
        return self._trials[member] < _TRIALS
