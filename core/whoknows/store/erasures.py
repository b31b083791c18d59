"""Makes `forget` hold for what other processes had yet to write when it was called."""

import time
from dataclasses import dataclass

from whoknows.fold.transcript import digest
from whoknows.store.backend import Transaction

_KEPT_FOR = 7 * 86_400  # seconds. A write that is later than this is no longer held back.


@dataclass(frozen=True, slots=True)
class Erasure:
    """One call of `forget`. Its conversation and member are digests, or empty to stand for all."""

    conversation: str
    member: str
    at: float
    """On this machine's clock."""

    def covers(self, made_at: float, conversation: str, member: str | None) -> bool:
        is_of_member = not self.member or (member is not None and self.member == digest(member))
        return made_at < self.at and self.conversation in ("", conversation) and is_of_member

    def covers_excerpt(self, made_at: float) -> bool:
        """A member's words may be in the excerpt of a turn that went to anyone."""
        return made_at < self.at and bool(self.member)


def record_erasure(tx: Transaction, team: str, conversation: str | None, member: str | None) -> None:
    now = tx.now()
    tx.execute_many("DELETE FROM erasures WHERE team = ? AND at < ?", [(team, now - _KEPT_FOR)])
    tx.execute_many(
        """INSERT INTO erasures VALUES (?, ?, ?, ?)
           ON CONFLICT (team, conversation, member) DO UPDATE SET at = excluded.at""",
        [(team, conversation or "", "" if member is None else digest(member), now)],
    )


def erasures_since(tx: Transaction, team: str, since: float) -> list[Erasure]:
    """Call this first in a transaction. No `forget` of the team can then come between it and the commit."""
    before = time.time()
    now = tx.now()
    # How far the store's clock is ahead of ours. They are taken to agree unless they plainly do not.
    ahead = min(max(0.0, now - time.time()), now - before)
    tx.lock("SELECT 1 FROM teams WHERE name = ? FOR NO KEY UPDATE", [team])
    rows = tx.execute(
        "SELECT conversation, member, at FROM erasures WHERE team = ? AND at > ?", [team, since + ahead]
    )
    # An erasure that seems to lie far ahead was made before the clock was set back.
    return [Erasure(conversation, member, at - ahead) for conversation, member, at in rows if at < now + 60]
