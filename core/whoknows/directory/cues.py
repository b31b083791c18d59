"""What speaks for each member on a turn. Calibration learns how much each cue is worth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.features import Features, Vector
from whoknows.directory.shelf import Neighbours, Relation, Rows, Shelf
from whoknows.fold.turn import Form
from whoknows.names import FINISH

# Each cue, and what it is worth to a team that has had no picks yet.
CUES = {
    "votes": 3.0,  # like requests went to this member
    "some votes": 1.0,  # the same on a log scale, which tells few from none
    "nearby": 0.5,  # its share of the nearest evidence
    "against": -6.0,  # it refused or failed a like request
    "described": 3.0,  # the request is like its description
    "described, untried": 4.0,
    "described, mid-chat": 0.0,
    "takes over": 1.0,  # like requests made it take over from another member
    "context": 1.0,  # it was picked after like messages
    "relation": 1.0,  # like requests stayed with the last speaker, went back, or moved on
    "continues": 1.0,  # it spoke last, and a user has replied
    "continues its question": 1.5,
    "continues its subject": 0.0,
    "continues against a rival": 0.0,
    "returns": 0.0,  # it spoke last but one, and a user has replied
    "repeats": -1.0,  # it spoke last, and nobody has replied
    "follows form": 1.0,  # it is usually next after code, a result, a question
    "follows speaker": 1.0,  # it is usually next after this speaker
    "relation follows form": 1.0,
    "finishes": 0.0,
}


@dataclass(frozen=True, slots=True)
class Reading:
    cues: Vector
    """A row for each member asked about, and a column for each cue."""
    near: Neighbours
    owner: int | None
    """The number of the member, asked about or not, to whom like requests clearly went."""


def read_cues(
    shelf: Shelf, features: Features, names: Sequence[str], descriptions: Rows, weight: Vector
) -> Reading:
    """`descriptions` holds the row of each name's description, and `weight` that of each row."""
    facts = shelf.facts
    owners, relations = facts["member"], facts["relation"]
    numbers = owners[descriptions]
    relation = np.full(len(names), Relation.UNHEARD if features.speakers else Relation.OPENS)
    for name in {*features.speakers, FINISH}.intersection(names):
        relation[names.index(name)] = Relation.of(name, features.speakers)

    def by_member(rows: Rows | NDArray[np.bool_], amounts: NDArray[np.floating]) -> NDArray[np.floating]:
        return np.asarray(np.bincount(owners[rows], amounts, shelf.members)[numbers], float)

    def by_relation(rows: Rows | NDArray[np.bool_], amounts: NDArray[np.floating]) -> NDArray[np.floating]:
        return np.asarray(np.bincount(relations[rows], amounts, len(Relation))[relation], float)

    near = shelf.near_request(features, weight)
    all_votes = np.bincount(owners[near.rows], near.votes, shelf.members)
    votes, closeness = all_votes[numbers], np.square(near.similarity[near.rows])
    supports, opposes = weight > 0, weight < 0
    described = 2 * np.sqrt(np.maximum(near.similarity[descriptions], 0))
    cues = {
        "votes": votes,
        "some votes": _log(np.maximum(votes, 0), 0.03),
        "nearby": _log(by_member(near.rows, closeness) / (closeness.sum() + 1e-9), 0.01),
        "against": np.minimum(by_member(opposes, -weight[opposes] * np.square(near.similarity[opposes])), 1),
        "described": described,
        "described, untried": described * 5 / (5 + by_member(supports, weight[supports])),
    }
    if features.speakers:
        last, replied = relation == Relation.LAST, features.form is Form.USER
        takes_over = by_member(near.rows, near.votes * (relations[near.rows] != Relation.LAST)) * ~last
        before = shelf.near_context(features, weight)
        context = by_member(before.rows, before.votes)
        same_form = supports & (facts["form"] == features.form) & (facts["speaker"] >= 0)
        same_speaker = same_form & (facts["speaker"] == shelf.number(features.speakers[0]))
        sharing = np.bincount(relation)[relation]
        cues |= {
            "described, mid-chat": described,
            "takes over": takes_over,
            "context": context,
            "relation": by_relation(near.rows, near.votes),
            "follows form": _habit(by_member(same_form, weight[same_form])) * (not replied),
            "follows speaker": _habit(by_member(same_speaker, weight[same_speaker])) * (not replied),
            "relation follows form": _habit(by_relation(same_form, weight[same_form]) / sharing)
            * (not replied),
            "finishes": relation == Relation.FINISHES,
        }
        if replied:
            cues |= {
                "continues": last,
                "continues its question": last * features.answers_question,
                "continues its subject": last * context,
                "continues against a rival": last * takes_over.max(),
                "returns": relation == Relation.PREVIOUS,
            }
        else:
            cues["repeats"] = last
    matrix = np.zeros((len(names), len(CUES)), np.float32)
    for column, cue in enumerate(CUES):
        if cue in cues:
            matrix[:, column] = cues[cue]
    return Reading(matrix, near, int(all_votes.argmax()) if all_votes.max() > 0.5 else None)


def _log(share: NDArray[np.floating], floor: float) -> NDArray[np.floating]:
    return np.log(share + floor) / 2


def _habit(counts: NDArray[np.floating]) -> NDArray[np.floating]:
    return _log(counts / (counts.sum() + 2), 0.05)
