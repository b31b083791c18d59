"""What a person's verdict on a stored decision teaches, and what that moves. Nothing here does I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from whoknows.directory.directory import Directory
from whoknows.fold.names import FINISH
from whoknows.fold.turn import Form
from whoknows.inspection.review import similarity
from whoknows.store.cases import Case

_UNMOVED = 40  # turns in a row, the most alike first, after which the rest are taken to stay too


@dataclass(frozen=True, slots=True)
class Effect:
    """What a correction does to routing."""

    moved: int
    """How many other recent turns the directory would give to somebody else because of it."""
    among: int
    """How many were looked at."""
    obstacle: str | None = None
    """Why the corrected request itself would still not go to the member who was named."""


def compare(
    before: Directory,
    after: Directory,
    case: Case,
    right: str,
    recent: Sequence[Case],
    members: Sequence[str],
) -> Effect:
    """`after` has learned that `right` should have acted in `case`, and `before` has not."""

    def goes_right(directory: Directory, turn: Case) -> bool:
        """Whether `right` leads, or the selector's pick of the turn's old member would give way to it."""
        may_finish = FINISH in (turn.member, right) or turn.features.form is not Form.USER
        names = [*members, FINISH] if may_finish else members
        assessment = directory.assess(turn.features, names, turn.wording)
        overruled = assessment.overruled.get(turn.member)
        return right in (assessment.leader, overruled and overruled.heir)

    others = [turn for turn in recent if turn.id != case.id]
    [likeness] = similarity([case.features], [turn.features for turn in others])
    moved = unmoved = 0
    for place in (-likeness).argsort():
        turn = others[place]
        if turn.member != right and goes_right(after, turn) and not goes_right(before, turn):
            moved, unmoved = moved + 1, 0
        else:
            unmoved += 1
        if unmoved == _UNMOVED:
            break
    obstacle = None if goes_right(after, case) else "other corrections of like requests outweigh it"
    return Effect(moved, len(others), obstacle)
