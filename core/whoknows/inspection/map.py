"""The directory as a map of members against topics. Nothing here does I/O."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import correlation

from whoknows.directory.topics import topics
from whoknows.fold.traces import Kind
from whoknows.fold.weights import ONE, Evidence
from whoknows.members import Member

_TOPICS = 24  # Shared out among the members, though each may have one.
_MOST_EACH = 6


@dataclass(frozen=True, slots=True)
class Cell:
    """A member's evidence on a set of requests."""

    weight: float
    """In fresh picks. A negative weight speaks against the member."""
    requests: int
    kinds: Mapping[Kind, int]
    """On how many of the requests each kind of trace fell."""

    @classmethod
    def of(cls, evidence: Sequence[Evidence]) -> "Cell":
        kinds = Counter(kind for each in evidence for kind in each.kinds)
        return cls(sum(each.weight for each in evidence) / ONE, len(evidence), dict(kinds.most_common()))


@dataclass(frozen=True, slots=True)
class Standing:
    """One row of the map."""

    member: str
    description: str
    overall: Cell
    cells: Mapping[str, Cell]
    """By topic, on the requests that have that word. A topic with no evidence is left out."""


@dataclass(frozen=True, slots=True)
class DirectoryMap:
    topics: tuple[str, ...]
    standings: tuple[Standing, ...]

    def correlation(self, turns: Mapping[str, int]) -> float | None:
        """Spearman's, between the members' weights and their `turns`. None if it would say nothing."""
        weights = _ranks([each.overall.weight for each in self.standings])
        speech = _ranks([turns.get(each.member, 0) for each in self.standings])
        is_telling = len(weights) > 2 and len(set(weights)) > 1 and len(set(speech)) > 1
        return correlation(weights, speech) if is_telling else None


def draw_map(
    members: Sequence[Member],
    evidence: Iterable[Evidence],
    terms: Mapping[str, Sequence[int]],
    words: Mapping[int, str],
) -> DirectoryMap:
    """`terms` has the hashed words of each request, and `words` the few of them that may be shown."""
    held = defaultdict(list)
    for each in evidence:
        held[each.member].append(each)
    counts = {
        member.name: Counter(
            term for each in held[member.name] if each.weight > 0 for term in terms[each.request]
        )
        for member in members
    }
    known_for = topics(counts, words, most=max(1, min(_TOPICS // len(members), _MOST_EACH)))
    shown = dict.fromkeys(word for own in known_for.values() for word in own)

    def standing(member: Member) -> Standing:
        by_topic = defaultdict(list)
        for each in held[member.name]:
            for term in terms[each.request]:
                if words.get(term) in shown:
                    by_topic[words[term]].append(each)
        cells = {topic: Cell.of(found) for topic, found in by_topic.items()}
        return Standing(member.name, member.description, Cell.of(held[member.name]), cells)

    return DirectoryMap(tuple(shown), tuple(map(standing, members)))


def _ranks(values: Sequence[float]) -> list[float]:
    """Equal values share the mean of their places."""
    ordered = sorted(values)
    return [(bisect_left(ordered, value) + bisect_right(ordered, value)) / 2 for value in values]
