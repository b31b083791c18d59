"""What the page reads about stores and teams, and what a person does about them."""

from typing import Any

from pydantic import Field
from starlette.routing import Route

from whoknows import StoreError, UsageError
from whoknows.adapting import FINISH
from whoknows.inspection import Effect, Inspection, PastDecision
from whoknows_cli.inspector.stores import Store, Stores
from whoknows_cli.inspector.web import Fields, Place, Search, as_object, endpoint

_PERIODS = 40
_FINDINGS = 50


class Team(Place):
    team: str


class Decisions(Team, Search):
    member: str = ""
    other: str = ""
    kind: str = ""


class Decision(Team):
    decision: str


class Correction(Decision):
    instead: str


class Review(Team):
    skip: str = Field("", max_length=8000)
    """The ids of decisions that the person has passed over, with spaces between."""


class Pause(Place):
    team: str | None
    """None for every team in the store."""


def routes(stores: Stores) -> list[Route]:
    def holder(which: Team) -> Inspection:
        if which.team in (inspection := stores.at(which.store).inspection).teams():
            return inspection
        raise UsageError("That team is not in the store.")

    def overview(which: Team) -> object:
        inspection, team = holder(which), which.team
        drawn, turns = inspection.map(team), inspection.turns(team)
        savings, known_for = inspection.savings(team), inspection.known_for(team)
        rows = [
            as_object(each) | {"turns": turns.get(each.member, 0), "knownFor": known_for.get(each.member, [])}
            for each in drawn.rows
        ]
        return {
            "savings": savings,
            "periods": inspection.periods(team, _PERIODS),
            "trial": inspection.shadow_trial(team),
            "mistakes": inspection.mistakes(team)[:_FINDINGS],
            "confusions": inspection.confusions(team)[:_FINDINGS],
            "map": {"topics": drawn.topics, "rows": rows, "correlation": drawn.correlation(turns)},
        }

    def decisions(asked: Decisions) -> object:
        inspection = holder(asked)
        filters = asked.model_dump(exclude={"store", "keep"})
        listing = inspection.search_decisions(**filters)
        rows = inspection.find_decisions(asked.team, asked.keep.split()) if asked.keep else listing.rows
        members = [member.name for member in inspection.members(asked.team)]
        found = [past.id for past in listing.rows]
        return as_object(listing) | {"rows": [*map(_row, rows)], "found": found, "members": members}

    def decision(which: Decision) -> dict[str, Any]:
        inspection = holder(which)
        for past in inspection.find_decisions(which.team, [which.decision]):
            messages = past.excerpt.messages if past.excerpt else ()
            excerpt = [
                {"by": each.speaker or each.role, "text": each.text, "calls": each.calls} for each in messages
            ]
            named = past.excerpt and past.excerpt.conversation
            origins = inspection.origins(which.team, past)
            return as_object(past) | {"excerpt": excerpt, "conversationId": named, "origins": origins}
        raise UsageError("That decision is no longer in the store, which keeps a team's latest 10,000.")

    def review(asked: Review) -> object:
        """The next turn, with the others who might have acted. The likeliest are first."""
        inspection = holder(asked)
        for worth in inspection.review(asked.team, 1, skip=asked.skip.split()):
            shown = decision(Decision(store=asked.store, team=asked.team, decision=worth.id))
            names = [*(member.name for member in inspection.members(asked.team)), FINISH]
            heir = shown["outcome"] and shown["outcome"].instead
            likeliest = [heir, *(each.name for each in shown["explanation"].candidates), *names]
            chosen = shown["member"] or FINISH
            others = [name for name in dict.fromkeys(likeliest) if name in names and name != chosen]
            return shown | as_object(worth) | {"others": others}
        return None

    def effect(given: Correction) -> Effect:
        return holder(given).effect(given.team, given.decision, given.instead)

    def correct(given: Correction) -> Effect | None:
        """Answers with what a correction has done. A confirmation moves nothing."""
        is_right = given.instead == (decision(given)["member"] or FINISH)
        done = None if is_right else effect(given)
        holder(given).correct(given.team, given.decision, instead=given.instead)
        return done

    def withdraw(which: Decision) -> None:
        holder(which).withdraw(which.team, which.decision)

    def pause(which: Pause) -> None:
        stores.at(which.store).inspection.pause(which.team)

    def resume(which: Pause) -> None:
        stores.at(which.store).inspection.resume(which.team)

    return [
        Route("/stores", endpoint(Fields, lambda _: [*map(_state, stores.all)])),
        Route("/overview", endpoint(Team, overview)),
        Route("/decisions", endpoint(Decisions, decisions)),
        Route("/decision", endpoint(Decision, decision)),
        Route("/decision/effect", endpoint(Correction, effect)),
        Route("/decision/correct", endpoint(Correction, correct), methods=["POST"]),
        Route("/decision/withdraw", endpoint(Decision, withdraw), methods=["POST"]),
        Route("/review", endpoint(Review, review)),
        Route("/pause", endpoint(Pause, pause), methods=["POST"]),
        Route("/resume", endpoint(Pause, resume), methods=["POST"]),
    ]


def _state(store: Store) -> dict[str, Any]:
    """One store's failure must not hide the others."""
    state: dict[str, Any] = {"teams": [], "held": 0, "pauses": []}
    try:
        if opened := store.current():
            state = {
                "state": "open",
                "teams": opened.inspection.teams(),
                "held": opened.inspection.held_tasks(),
                "pauses": [*opened.inspection.pauses().items()],
            }
        else:
            state |= {"state": "deleted" if store.was_open else "missing"}
    except StoreError as error:
        state |= {"state": "failed", "error": str(error)}
    return state | {"name": store.name}


def _row(past: PastDecision) -> dict[str, Any]:
    fields = {name: getattr(past, name) for name in ("id", "at", "member", "reason", "agreed", "outcome")}
    return fields | {
        "candidates": list(past.candidates.items()),  # JavaScript would reorder names that look like numbers.
        "gist": past.excerpt and past.excerpt.messages[-1].text,
    }
