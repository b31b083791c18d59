"""What speaks for each member on a turn. Calibration learns how much each cue is worth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.features import Features, Occasion, Vector
from whoknows.directory.index import Index, Neighbours, Relation, Rows
from whoknows.fold.names import FINISH

Amounts = NDArray[np.floating]

# What each cue is worth to a team that has had no picks yet, on each occasion.
CUES = {
    #                        opening, reply, relay
    "votes": (5, 5, 2),  # like requests went to this member
    "some votes": (2.5, 1, 0),  # the votes on a log scale, which tells few from none
    "nearby": (0.5, 0.5, 0),  # its share of the nearest evidence
    "nearness": (0, 0, 0),  # how like the request its nearest evidence is
    "described": (1, 4, 1),  # the request is like its description
    "described, untried": (3, 4, 1),
    "usually picked": (1, 0, 0),  # its share of all evidence, for the part of the vote that no row claims
    "takes over": (0, 4, 0),  # like requests made it take over from another member
    "votes in context": (0, 2, 1),  # those of the requests that came after like messages
    "takes over as described": (0, 2, 0),
    "context": (0, 3, 1),  # it was picked after like messages
    "relation": (0, 4, 1),  # like requests stayed with the last speaker, went back, or moved on
    "spoke last": (0, 2.5, -1),
    "asked the question": (0, 2, 0),
    "stays on its subject": (0, 1, 0),
    "stays against a rival": (0, -1, 0),
    "spoke before": (0, 1, 0),
    "follows form": (0, 0, 2),  # it is usually next after code, a result, a question
    "follows speaker": (0, 0, 2),  # it is usually next after this speaker
    "relation follows form": (0, 0, 2),
    "finishes": (0, 0, 0),
}
_FADE = 5  # the weight of evidence that halves a description's head start
COLUMNS = {cue: column for column, cue in enumerate(CUES)}


def read_cues(
    index: Index,
    features: Features,
    near: Neighbours,
    names: Sequence[str],
    descriptions: Rows,
    weight: Vector,
) -> Vector:
    """A row of cues for each name. `descriptions` has the row of each, and `weight` that of every row."""
    owners, relations = index.facts["member"], index.facts["relation"]
    numbers = owners[descriptions]
    relation = np.full(len(names), Relation.UNHEARD if features.speakers else Relation.OPENS)
    for name in {*features.speakers, FINISH}.intersection(names):
        relation[names.index(name)] = Relation.of(name, features.speakers)

    def by_member(rows: Rows | slice, amounts: Amounts) -> Amounts:
        return np.asarray(np.bincount(owners[rows], amounts, len(index.members))[numbers], float)

    def by_relation(rows: Rows, amounts: Amounts) -> Amounts:
        return np.asarray(np.bincount(relations[rows], amounts, len(Relation))[relation], float)

    votes, closeness = by_member(near.rows, near.votes), np.square(near.similarity[near.rows])
    nearness = np.zeros(len(index.members), np.float32)
    np.maximum.at(nearness, owners[near.rows], near.similarity[near.rows])
    described = 2 * np.sqrt(np.maximum(near.similarity[descriptions], 0))
    described -= described.sum() / len(names)
    tried = by_member(slice(None), np.abs(weight))
    untried = _FADE / (_FADE + tried)
    cues = {
        "votes": votes,
        "some votes": _log(np.maximum(votes, 0), 0.03),
        "nearby": _log(by_member(near.rows, closeness) / (closeness.sum() + 1e-9), 0.01),
        "nearness": nearness[numbers],
        "described": described,
        "described, untried": described * untried,
        "usually picked": 3 * (1 - near.votes.sum()) * tried / (tried.sum() + 1e-9),
        "finishes": np.array([name == FINISH for name in names]),
    }
    if features.speakers:
        last = relation == Relation.LAST
        takes_over = by_member(near.rows, near.votes * (relations[near.rows] != Relation.LAST)) * ~last
        before = index.near_context(features, weight)
        context = by_member(before.rows, before.votes)
        cues |= {
            "takes over": takes_over,
            "votes in context": by_member(near.rows, near.votes * before.similarity[near.rows]),
            "takes over as described": takes_over * described,
            "context": context,
            "relation": by_relation(near.rows, near.votes),
            "spoke last": last,
            "asked the question": last * features.answers_question,
            "stays on its subject": last * context,
            "stays against a rival": last * takes_over.max(),
            "spoke before": relation == Relation.PREVIOUS,
        }
    if features.occasion is Occasion.RELAY:
        same_form = np.flatnonzero((weight > 0) & (index.facts["form"] == features.form))
        same_speaker = same_form[index.facts["speaker"][same_form] == index.number(features.speakers[0])]
        alike = by_relation(same_form, weight[same_form]) / np.bincount(relation)[relation]
        cues |= {
            "follows form": _habit(by_member(same_form, weight[same_form]), weight[same_form].sum(), untried),
            "follows speaker": _habit(
                by_member(same_speaker, weight[same_speaker]), weight[same_speaker].sum(), untried
            ),
            "relation follows form": _habit(alike, alike.sum(), untried),
        }
    matrix = np.zeros((len(names), len(CUES)), np.float32)
    for cue, values in cues.items():
        matrix[:, COLUMNS[cue]] = values
    return matrix


def _log(share: Amounts, offset: float) -> Amounts:
    return np.asarray(np.log(share + offset) / 2)


def _habit(counts: Amounts, total: float, untried: Amounts) -> Amounts:
    """How often each member came next. The turns of members who are not here go to those with no past."""
    unclaimed = total - counts.sum() + 2
    return _log((counts + unclaimed * untried / untried.sum()) / (total + 2), 0.002)
