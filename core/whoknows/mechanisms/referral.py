"""A request goes one hop to another team's expert, and the answer comes back open to dispute."""

from collections.abc import Iterator
from typing import Any

from whoknows import Bid, Decision, Kind, Message, Standing, Trace, Turn, UsageError, hookimpl
from whoknows.delegation import Answer, Delegator
from whoknows.mechanisms.credit import KNOWN, EarnsCredit
from whoknows.mechanisms.per_request import PerRequest, fingerprint
from whoknows.mechanisms.rules import ASK_FOR_EVIDENCE, Rule
from whoknows.queue import SourceTurn


class Referral(EarnsCredit):
    """Lets another team speak, once for each request that its directory has an expert for.

    The seat speaks first if that expert has more credit than anyone on this team. A correction lowers the
    seat's credit here, and the expert's on its own team.

    Args:
        seat: The member of this team that stands for the other. When it is chosen, call `answer`.
        other: The other team, and the queue that runs its members.

    Raises:
        UsageError: `other` is not a `Delegator`.
    """

    def __init__(self, seat: str, other: Delegator) -> None:
        if not isinstance(other, Delegator):
            raise UsageError(f"Pass the other team as Delegator(team, queue); got {type(other).__name__}.")
        self.seat, self._other = seat, other
        self._experts: PerRequest[tuple[str | None, float]] = PerRequest()

    def answer(self, decision: Decision, **details: Any) -> dict[str, Any]:
        """Send the user's last message to the other team's expert, and wait for the reply.

        Args:
            decision: A decision that gave the turn to the seat.
            details: Passed on to `Delegator.ask`.

        Returns:
            A chat message from the seat. If the work failed or was not accepted, it gives the reason.

        Raises:
            UsageError: `decision` gave the turn to somebody else.
        """
        return self._as_message(self._other.ask(**self._request(decision), **details))

    async def aanswer(self, decision: Decision, **details: Any) -> dict[str, Any]:
        """As `answer`, without blocking the event loop."""
        return self._as_message(await self._other.aask(**self._request(decision), **details))

    @hookimpl
    def whoknows_veto(self, member: str, turn: Turn) -> str | None:
        if member != self.seat:
            return None
        if any(each.speaker == self.seat for each in turn.replies):
            return "it has been asked already"
        if turn.task and not turn.has_all_replies:
            return "it may have been asked already"
        return None if self._expert(turn)[0] else "it has no expert on this"

    @hookimpl
    def whoknows_bid(self, turn: Turn, standing: Standing) -> Iterator[Bid]:
        if self.seat not in turn.members:
            raise UsageError(f"The referral's seat, {self.seat!r}, is not on the team. Add it as a member.")
        if turn.task and not self.whoknows_veto(self.seat, turn):
            at_home = standing.credit(turn.task.text)
            if all(credit < self._expert(turn)[1] for name, credit in at_home.items() if name != self.seat):
                yield Rule.REFERRAL.by(self.seat)

    @hookimpl
    def whoknows_learned(self, trace: Trace, turn: Turn) -> None:
        """An objection here debits the expert in its own team's directory. Its words are not passed on."""
        is_dispute = trace.kind is Kind.OBJECTION and trace.message != turn.messages[-1]
        if is_dispute and trace.message.speaker == self.seat:
            asked = turn.answered_by(trace.message)
            if asked.task and (expert := self._expert(asked)[0]):
                self._other.dispute(asked.task.text, expert, self._source(asked, asked.task))

    def _expert(self, turn: Turn) -> tuple[str | None, float]:
        """The other team's best credited member, or else one that its directory is sure of."""

        def look_up() -> tuple[str | None, float]:
            if not turn.task:
                return None, 0
            credit = self._other.team.standing.credit(turn.task.text)
            best = max(credit, key=credit.__getitem__)
            if credit[best] >= KNOWN:
                return best, credit[best]
            return self._other.team.expert(turn.task.text), KNOWN

        return self._experts.get(self._other.team.standing, turn, look_up)

    def _source(self, turn: Turn, task: Message) -> SourceTurn:
        source, thread = f"referral to {self.seat}", fingerprint(turn.conversation)
        # Two users who ask alike in conversations with no ids must not be taken for one.
        return SourceTurn.of(source, thread, task.id) if turn.is_identified else SourceTurn(source, thread)

    def _request(self, decision: Decision) -> dict[str, Any]:
        if decision.member != self.seat or not (turn := decision.turn) or not turn.task:
            raise UsageError(f"Pass a decision that gave the turn to {self.seat}.")
        return {
            "task": turn.task.text,
            "context": ASK_FOR_EVIDENCE,
            "turn": self._source(turn, turn.task),
            "coworker": self._expert(turn)[0],
            "teach": False,  # The directory made this choice, and must not learn from itself.
        }

    def _as_message(self, answer: Answer) -> dict[str, Any]:
        is_done = answer.receipt.state == "completed"
        content = answer.text if is_done else f"No answer came from {self.seat} ({answer.receipt.reason})."
        return {"role": "assistant", "name": self.seat, "content": content}
