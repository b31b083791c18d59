"""Who knows what, as a table of members against words. Nothing here does I/O."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import correlation

from whoknows.fold.traces import Kind
from whoknows.inspection.decisions import PastDecision
from whoknows.inspection.outcomes import Sign
from whoknows.members import Member

_TOPICS = 24  # Shared out among the members, though each may have one.
_MOST_EACH = 6
_CONVERSATIONS = 4  # in which a word must come up, before it says anything about a member
_WORD = re.compile(r"[^\W\d_]{4,20}")
_FILLER = frozenset(
    """about after again also anything been before best could does find from give have help here into just
    last like looks make many more much need only over please should some than thanks that their them then
    there these they this want were what when where which will with would your""".split()  # noqa: SIM905
)
_AGAINST = frozenset({Kind.REJECTION, Kind.DEFERRAL})
_FOR = frozenset({Kind.PICK, Kind.CONFIRMATION, Kind.DEPOSIT, Kind.CITATION})
_NOT_ABOUT_A_REQUEST = frozenset({Kind.ANSWER, Kind.CHANGE, Kind.DEFERRING_REPLY})
_KINDS = {"confirmed": Kind.CONFIRMATION, "corrected": Kind.REJECTION, "declined": Kind.DEFERRAL}


@dataclass(frozen=True, slots=True)
class Cell:
    """How a member has fared on a set of requests."""

    weight: float
    """The requests that speak for the member, less those that speak against it."""
    requests: int
    kinds: Mapping[Kind, int]
    """On how many of the requests each kind of trace fell."""

    @classmethod
    def of(cls, requests: Collection[Collection[Kind]]) -> "Cell":
        """The cell for `requests`, each given as the kinds of trace that it left."""
        weight = sum(-1 if _AGAINST & {*kinds} else bool(_FOR & {*kinds}) for kinds in requests)
        counts = Counter(kind for kinds in requests for kind in sorted(kinds))
        return cls(weight, len(requests), dict(counts.most_common()))


@dataclass(frozen=True, slots=True)
class MapRow:
    """One row of the map."""

    member: str
    description: str
    overall: Cell
    """From all the evidence that the store has about the member."""
    cells: Mapping[str, Cell]
    """By topic, from the decisions whose excerpt has that word. Each that chose the member is a pick."""


@dataclass(frozen=True, slots=True)
class DirectoryMap:
    """Who knows what: a row for each member, and a column for each topic."""

    topics: tuple[str, ...]
    """Words of users' requests, so only a team that keeps excerpts has any."""
    rows: tuple[MapRow, ...]

    def correlation(self, turns: Mapping[str, int]) -> float | None:
        """Spearman's, between the members' weights and their `turns`. None if it would say nothing."""
        weights = _ranks([each.overall.weight for each in self.rows])
        speech = _ranks([turns.get(each.member, 0) for each in self.rows])
        is_telling = len(weights) > 2 and len(set(weights)) > 1 and len(set(speech)) > 1
        return correlation(weights, speech) if is_telling else None


Traces = defaultdict[str, list[list[Kind]]]
"""For each member, the traces on each of its requests."""


def draw_map(
    members: Sequence[Member], entries: Iterable[Sign], decisions: Sequence[PastDecision]
) -> DirectoryMap:
    evidence: defaultdict[str, defaultdict[str, set[Kind]]] = defaultdict(lambda: defaultdict(set))
    for entry in entries:
        if entry.kind not in _NOT_ABOUT_A_REQUEST:
            evidence[entry.member][entry.request].add(entry.kind)
    by_word = _by_word(decisions)
    most = max(1, min(_TOPICS // len(members), _MOST_EACH))
    topics = dict.fromkeys(word for each in members for word in _telling(each.name, by_word)[:most])

    def row(member: Member) -> MapRow:
        cells = {word: Cell.of(own) for word in topics if (own := by_word[word].get(member.name))}
        return MapRow(member.name, member.description, Cell.of(evidence[member.name].values()), cells)

    return DirectoryMap(tuple(topics), tuple(map(row, members)))


def _by_word(decisions: Sequence[PastDecision]) -> dict[str, Traces]:
    traces: defaultdict[str, Traces] = defaultdict(lambda: defaultdict(list))
    conversations = defaultdict(set)
    for each in decisions:
        last = each.excerpt.messages[-1] if each.excerpt else None
        if not (each.member and last and last.role == "user"):
            continue
        for word in set(_WORD.findall(last.text.lower())) - _FILLER:
            conversations[word].add(each.conversation)
            traces[word][each.member].append(
                [Kind.PICK, *([_KINDS[each.outcome.kind]] if each.outcome else [])]
            )
            if each.outcome and each.outcome.kind == "corrected" and each.outcome.instead:
                traces[word][each.outcome.instead].append([Kind.CONFIRMATION])
    return {word: traces[word] for word, found in conversations.items() if len(found) >= _CONVERSATIONS}


def _telling(member: str, by_word: Mapping[str, Traces]) -> list[str]:
    """The words that are frequent in the member's requests and rare in the others'."""
    ranked = []
    for word, traces in by_word.items():
        if member in traces:
            own, whole = len(traces[member]), sum(map(len, traces.values()))
            if own >= whole / 2:
                ranked.append((-own * (own / whole) ** 2, word))
    return [word for _, word in sorted(ranked)]


def _ranks(values: Sequence[float]) -> list[float]:
    """Equal values share the mean of their places."""
    ordered = sorted(values)
    return [(bisect_left(ordered, value) + bisect_right(ordered, value)) / 2 for value in values]
