"""The directory in words, for a person or a prompt."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from whoknows.directory.topics import topics
from whoknows.fold.traces import Kind
from whoknows.fold.transcript import clip
from whoknows.fold.weights import Evidence
from whoknows.members import Member


def write_lines(
    members: Sequence[Member],
    evidence: Iterable[Evidence],
    terms: Mapping[str, Sequence[int]],
    words: Mapping[int, str],
) -> list[str]:
    """A line for each member: what it is known for, and on how many requests each kind of trace fell."""
    by_member = defaultdict(list)
    for each in evidence:
        by_member[each.member].append(each)
    term_counts = {
        member.name: Counter(
            chain.from_iterable(terms[each.request] for each in by_member[member.name] if each.weight > 0)
        )
        for member in members
    }
    known_for = topics(term_counts, words)
    lines = []
    for member in members:
        said = [clip(" ".join(member.description.split()), 120, " … ").rstrip(".") or "Not described"]
        if known_for[member.name]:
            said.append(f"Known for: {', '.join(known_for[member.name])}")
        lines.append(f"{member.name}: {'. '.join(said)} ({_tally(by_member[member.name])})")
    return lines


def _tally(evidence: Iterable[Evidence]) -> str:
    counts = Counter[Kind]()
    for kinds, count in Counter(each.kinds for each in evidence).items():
        counts.update({Kind.DEPOSIT if kind is Kind.CLAIM else kind: count for kind in kinds})
    said = (f"{counts[kind]} {kind}{'s' * (counts[kind] > 1)}" for kind in Kind if counts[kind])
    return ", ".join(said) or "no evidence yet"
