"""How well votes, citations and offers are read in sentences as models write them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from whoknows import Kind, Message, Turn, read_traces
from whoknows.mechanisms.offers import is_offer
from whoknows.mechanisms.options import options_in
from whoknows.mechanisms.votes import Vote, read_vote

from ..routing.tables import print_table

SENTENCES = Path(__file__).parent / "sentences"
_CITED = "Inspection R-417 found that Alder lost its licence in March, and that 38% of its loads came late."


@dataclass(frozen=True, slots=True)
class Sentence:
    kind: str
    request: str
    label: str
    text: str

    @property
    def is_positive(self) -> bool:
        return self.label not in ("-", "no") or (self.kind == "votes" and self.label == "no")

    def vote(self) -> Vote | None:
        options = options_in(self.request)
        return read_vote(self.text, options, not options)

    def judge(self, vote: Vote | None) -> str:
        """Whether `vote` is "right", "missed" or "misread"."""
        if not vote or not vote.option:
            return "missed" if self.is_positive else "right"
        is_right = self.is_positive and self.label.casefold() in vote.option.name.casefold()
        return "right" if is_right else "misread"

    def outcome(self) -> str:
        if self.kind == "votes":
            return self.judge(self.vote())
        is_found = is_offer(self.text) if self.kind == "offers" else _cites(self.text)
        return "right" if is_found == self.is_positive else "misread" if is_found else "missed"


def load(name: str) -> Iterator[Sentence]:
    kind = request = ""
    for line in (SENTENCES / f"{name}.txt").read_text("utf-8").splitlines():
        if heading := re.fullmatch(r"\[(\w+)\] ?(.*)", line):
            kind, request = heading[1], heading[2].replace("\\n", "\n")
        elif line and not line.startswith("#"):
            label, text = line.split(" | ", 1)
            yield Sentence(kind, request, label, text.replace("\\n", "\n"))


def main(
    name: Annotated[str, typer.Argument(help="A file in the sentences folder.")] = "held_out",
    show: Annotated[bool, typer.Option(help="List the sentences that are not read rightly.")] = False,
) -> None:
    """Read a labelled set of sentences with no selector."""
    sentences = [*load(name)]
    print_table(
        f"{name}: model-written and model-labelled, with 95% Wilson intervals.",
        ["Sentences", "Count", "Right", "Missed", "Misread"],
        _rows(sentences),
    )
    for each in sentences if show else ():
        if (outcome := each.outcome()) != "right":
            print(f"{each.kind} {outcome}: {each.text!r}")


def proportion(count: int, total: int) -> str:
    middle, half = count + 1.92, 1.96 * (count * (total - count) / total + 0.96) ** 0.5
    low, high = (100 * max(middle + sign * half, 0) / (total + 3.84) for sign in (-1, 1))
    return f"{count / total:.1%} ({low:.1f} to {high:.1f})"


def _rows(sentences: Sequence[Sentence]) -> Iterator[list[object]]:
    for kind in dict.fromkeys(each.kind for each in sentences):
        for is_positive in (True, False):
            group = [each for each in sentences if (each.kind, each.is_positive) == (kind, is_positive)]
            if outcomes := [each.outcome() for each in group]:
                right = proportion(outcomes.count("right"), len(group))
                label = kind if is_positive else f"not {kind}"
                yield [label, len(group), right, outcomes.count("missed"), outcomes.count("misread")]


def _cites(text: str) -> bool:
    said = [
        ("user", None, "Should we sign with Alder or Birch?"),
        ("member", "Ada", _CITED),
        ("member", "Bram", text),
    ]
    messages = tuple(Message(str(number), number, *each) for number, each in enumerate(said, 1))
    return any(trace.kind is Kind.CITATION for trace in read_traces(Turn("", ("Ada", "Bram"), messages)))


if __name__ == "__main__":
    typer.run(main)
