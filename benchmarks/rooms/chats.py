"""What the readers find in real group chats, which solve tasks and hold no votes."""

from collections import Counter
from collections.abc import Iterator, Sequence

import typer

from whoknows import Kind, Turn, read_traces
from whoknows.fold.transcript import read_transcript
from whoknows.mechanisms.discussion import discussion
from whoknows.mechanisms.offers import is_offer

from ..routing.data import Conversation, DataFolder, load
from ..routing.tables import print_table

_SEEN = 30
"""The first chats were looked at while the readers were written."""
_COUNTED = ("Statements", "Votes", "With a citation", "Offers")


def main(data: DataFolder) -> None:
    """Count what is read in each member's statements."""
    chats = load(data, "groupchats")
    parts = {f"first {_SEEN}": chats[:_SEEN], f"other {len(chats) - _SEEN}": chats[_SEEN:]}
    counts = {label: Counter(_findings(part)) for label, part in parts.items()}
    rows = ([label, *(count[each] for each in _COUNTED)] for label, count in counts.items())
    print_table("groupchats", ["Chats", *_COUNTED], rows)


def _findings(chats: Sequence[Conversation]) -> Iterator[str]:
    for chat in chats:
        turn = Turn(chat.id, tuple(chat.members), read_transcript(chat.messages, chat.members))
        for each in discussion(turn).statements:
            traces = read_traces(turn.until(turn.messages.index(each.message)))
            vote = each.vote if each.vote and each.vote.option else None
            cites = any(trace.kind is Kind.CITATION for trace in traces)
            found = (
                True,
                vote,
                cites,
                is_offer(each.message.text),
            )
            yield from (label for label, is_found in zip(_COUNTED, found, strict=True) if is_found)


if __name__ == "__main__":
    typer.run(main)
