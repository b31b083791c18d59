"""The directory in words, for a person or a prompt."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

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
    term_counts = {member.name: Counter[int]() for member in members}
    tallies = {member.name: Counter[Kind]() for member in members}
    for each in evidence:
        if each.member in tallies:
            tallies[each.member].update({Kind.DEPOSIT if kind is Kind.CLAIM else kind for kind in each.kinds})
            if each.weight > 0:
                term_counts[each.member].update(terms[each.request])
    known_for = topics(term_counts, words)
    lines = []
    for member in members:
        said = [clip(" ".join(member.description.split()), 120, " … ").rstrip(".") or "Not described"]
        if known_for[member.name]:
            said.append(f"Known for: {', '.join(known_for[member.name])}")
        counts = ((tallies[member.name][kind], kind) for kind in Kind)
        tally = ", ".join(f"{count} {kind}{'s' * (count > 1)}" for count, kind in counts if count)
        lines.append(f"{member.name}: {'. '.join(said)} ({tally or 'no evidence yet'})")
    return lines
