"""What the page reads about teams, and its corrections."""

from collections.abc import Sequence
from typing import Any

from starlette.routing import Route

from whoknows import UsageError
from whoknows.inspection import Inspection, PastDecision
from whoknows_inspector.web import Fields, Listing, as_object, endpoint

_PERIODS = 40


class Which(Fields):
    store: int
    """Its place among those served. Its location may hold a password."""
    team: str


class Decisions(Which, Listing):
    pass


class Correction(Which):
    decision: str
    instead: str | None = None


def routes(inspections: Sequence[Inspection]) -> list[Route]:
    def holder(which: Which) -> Inspection:
        if 0 <= which.store < len(inspections) and which.team in inspections[which.store].teams():
            return inspections[which.store]
        raise UsageError("That team is not in the store.")

    def teams(_: Fields) -> object:
        return [{"store": at, "team": name} for at, each in enumerate(inspections) for name in each.teams()]

    def directory(which: Which) -> object:
        inspection = holder(which)
        drawn, turns = inspection.map(which.team), inspection.turns(which.team)
        return as_object(drawn) | {"turns": turns, "correlation": drawn.correlation(turns)}

    def savings(which: Which) -> object:
        inspection = holder(which)
        return {"total": inspection.savings(which.team), "periods": inspection.periods(which.team, _PERIODS)}

    def decisions(asked: Decisions) -> object:
        return [_shown(past) for past in holder(asked).decisions(asked.team, asked.limit)]

    def correct(given: Correction) -> None:
        holder(given).correct(given.team, given.decision, instead=given.instead)

    return [
        Route("/teams", endpoint(Fields, teams)),
        Route("/directory", endpoint(Which, directory)),
        Route("/savings", endpoint(Which, savings)),
        Route("/decisions", endpoint(Decisions, decisions)),
        Route("/corrections", endpoint(Correction, correct), methods=["POST"]),
    ]


def _shown(past: PastDecision) -> dict[str, Any]:
    messages = past.excerpt.messages if past.excerpt else ()
    return as_object(past) | {
        "candidates": list(past.candidates.items()),  # JavaScript would reorder names that look like numbers.
        "excerpt": [{"by": each.speaker or each.role, "text": each.text} for each in messages],
    }
