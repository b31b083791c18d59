"""What the teams in a store know and have decided, for a person to look at and correct."""

from whoknows.inspection.corrections import Effect
from whoknows.inspection.decisions import Origin, PastDecision
from whoknows.inspection.findings import Confusion, Mistake, ShadowTrial
from whoknows.inspection.inspection import Inspection
from whoknows.inspection.listing import Listing
from whoknows.inspection.map import Cell, DirectoryMap, MapRow
from whoknows.inspection.outcomes import Correction, Outcome
from whoknows.inspection.review import Worth
from whoknows.inspection.tasks import IN_BRIEF
from whoknows.store.journal import Period

__all__ = [
    "IN_BRIEF",
    "Cell",
    "Confusion",
    "Correction",
    "DirectoryMap",
    "Effect",
    "Inspection",
    "Listing",
    "MapRow",
    "Mistake",
    "Origin",
    "Outcome",
    "PastDecision",
    "Period",
    "ShadowTrial",
    "Worth",
]
