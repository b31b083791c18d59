"""The evidence as it stands for one request: what holds under its conditions, and what lies nearest."""

from collections.abc import Sequence

import numpy as np

from whoknows.directory.assessment import PARAPHRASE
from whoknows.directory.features import Features
from whoknows.directory.index import Source, nearest_rows
from whoknows.directory.priors import NOBODY
from whoknows.directory.table import Table
from whoknows.directory.validity import Mask
from whoknows.directory.wording import Wording
from whoknows.fold.turn import Form

_OUTDATED = 0.1  # the share of its weight that an outdated row keeps, so that one new pick outweighs several
# Only the nearest of those have a say. A team that works under many conditions has far more of them than of
# rows that hold, and they would keep it unsure for good.
_MOST_OUTDATED = 12
_FAMILIAR = 0.25  # of the vote. A request on a subject that nobody has gives some member nearly as much.


class Search:
    """`before` leaves out the evidence from that sequence on."""

    def __init__(
        self, table: Table, features: Features, names: Sequence[str], wording: Wording, before: float = np.inf
    ) -> None:
        self.features, self.index = features, table.index
        index, facts = table.index, table.index.facts
        self.similarity = index.similarity(features)
        self.descriptions = np.array([table.priors[name][0] for name in names])
        """The row of each of `names`."""
        validity = table.wordings.validity(index, wording)
        self.weight = np.where(validity.is_outdated, np.float32(_OUTDATED), 1) * facts["weight"]
        self.weight = (self.weight * (facts["sequence"] < before)).astype(np.float32)
        self.is_unchecked = (self.weight != 0) & validity.is_unchecked
        self.is_checked = (facts["source"] >= Source.TRACE) & (self.weight != 0) & ~validity.is_unchecked

        is_eligible = np.bincount(facts["member"][self.descriptions], minlength=len(index.members)) > 0
        objects = facts["is_outcome"] & ~validity.is_outdated & is_eligible[facts["member"]]
        say = np.where(objects, np.abs(self.weight), self.weight)
        is_left_out = validity.is_outdated.copy()
        is_left_out[nearest_rows(self.similarity, say * validity.is_outdated, _MOST_OUTDATED)] = False
        say[is_left_out] = 0
        exception = max(table.priors[NOBODY], key=self.similarity.__getitem__)
        self.near = index.near_request(features, self.similarity, say, also=exception)
        self.in_favour = self.near.only(self.weight[self.near.rows] > 0)
        is_void = validity.is_outdated[self.near.rows] | self._is_outranked()
        self.outcomes_near = self.near.only(~(is_void & facts["is_outcome"][self.near.rows]))
        """Without the outcomes that do not hold."""
        self.votes = np.bincount(
            facts["member"][self.in_favour.rows], self.in_favour.votes, len(index.members)
        )
        self.novelty = self.near.only(is_eligible[facts["member"][self.near.rows]]).novelty
        """How unlike the evidence of the eligible members the request is."""
        self.withheld = table.wordings.withheld(facts["wording"][self.near.rows], names)
        """For each choice, which of the nearest rows were made without it on offer."""
        self.has_conditions = wording.has_conditions

    def vote(self, member: str) -> float:
        return float(self.votes[self.index.number(member)])

    def is_familiar_to(self, member: str) -> bool:
        return self.vote(member) >= _FAMILIAR

    def nearest(self, rows: Mask) -> float:
        return float(self.similarity.max(initial=0, where=rows))

    def has_been_picked(self, member: str, form: Form | None = None) -> bool:
        """Under these conditions, and after a message of that form."""
        facts = self.index.facts
        is_own = self.is_checked & (self.weight > 0) & (facts["member"] == self.index.number(member))
        is_own &= (facts["pick"] > 0) | (facts["source"] == Source.VERDICT)
        return bool((is_own if form is None else is_own & (facts["form"] == form)).any())

    def _is_outranked(self) -> Mask:
        """Which of the nearest rows are traces on a request whose member a correction has named."""
        facts = self.index.facts[self.near.rows]
        is_named = (facts["source"] == Source.VERDICT) & facts["is_outcome"] & (facts["weight"] > 0)
        is_paraphrase = (self.near.kernel[is_named] > PARAPHRASE).any(axis=0)
        return np.asarray(is_paraphrase & (facts["source"] == Source.TRACE))
