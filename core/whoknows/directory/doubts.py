"""Where the directory's scores do not hold, however high, because no pick has tested them there."""

import numpy as np

from whoknows.directory.outcomes import SOME
from whoknows.directory.priors import NOBODY
from whoknows.directory.risk import FEWEST_PICKS, RiskCurve
from whoknows.directory.search import Search
from whoknows.directory.validity import Mask

UNCHECKED = "like requests have not been checked under these conditions"
_MOST_UNCHECKED = 1 / 3  # of the vote, so that checked evidence outvotes the rest two to one
_MOST_NEEDING_MODEL = 0.1


def find_doubt(search: Search, leader: str, curve: RiskCurve, picks: int) -> str | None:
    """`picks` is how many the team has had after this form of message."""
    features = search.features
    if _is_unchecked(search, leader):
        return UNCHECKED
    if picks < FEWEST_PICKS:
        return "too few picks so far"
    if not search.has_been_picked(leader, features.form):
        return f"{leader} has not yet been picked on such a turn"
    if search.vote(NOBODY) > SOME:
        return "it may be an exception, or belong to nobody"
    # A follow-up or a colleague's turn is placed by the conversation. A new subject must be known.
    is_strange = features.is_new_subject(leader) and not search.is_familiar_to(leader)
    if is_strange and not curve.takes_the_unfamiliar(leader):
        return f"unlike any request that {leader} has had"
    if _chance_of_needing_model(search, leader) > _MOST_NEEDING_MODEL:
        return "on like turns the model wrote more than a name"
    return None


def _is_unchecked(search: Search, leader: str) -> bool:
    """Whether the leader rests on picks that were made under other conditions, or among other choices."""
    near = search.near
    is_checked, similarity = search.is_checked[near.rows], near.similarity[near.rows]
    votes = np.maximum(near.votes, 0) * (is_checked | search.is_unchecked[near.rows])

    def is_much(rows: Mask) -> bool:
        return bool(votes[rows].sum() > _MOST_UNCHECKED * votes.sum())

    def is_nearest(rows: Mask) -> bool:
        """By so much that the other checked rows are about something else."""
        others = similarity.max(initial=0, where=is_checked & ~rows)
        return bool(similarity.max(initial=0, where=rows) > others + SOME)

    if is_much(old := search.is_unchecked[near.rows]) or is_nearest(old):
        return True
    # Picks without a rival settle nothing, unless it also loses such requests where it is on offer.
    rivals = (
        (name, without) for name, without in search.withheld.items() if name != leader and is_much(without)
    )
    return any(is_nearest(without) or search.vote(name) > SOME / 4 for name, without in rivals)


def _chance_of_needing_model(search: Search, leader: str) -> float:
    """The leader's usual share of such picks, moved by those on like requests."""
    facts, near = search.index.facts, search.near
    if not facts["needs_model"].any():
        return 0
    is_own = search.is_checked & (facts["member"] == search.index.number(leader)) & (facts["pick"] > 0)
    usual = facts["needs_model"][is_own].sum() / max(is_own.sum(), 1)
    rows = is_own[near.rows]
    return float(usual + np.maximum(near.votes[rows], 0) @ (facts["needs_model"][near.rows[rows]] - usual))
