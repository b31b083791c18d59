import pytest

from chat import MEMBERS, says, user
from whoknows import UsageError
from whoknows.delegation import Delegator
from whoknows.mechanisms import Knows, Referral, room
from whoknows.queue import Queue, SourceTurn, Target

LEASE = "Can we break the lease early?"
LAWYERS = {"clerk": "Works in legal", "counsel": "Works in legal"}


@pytest.fixture
def linked(make, cite):
    """A team with a seat for the legal team, which is opened afresh from its store."""
    cite(make(Knows(), members=LAWYERS, store="legal.db"), "counsel", LEASE, by="clerk")
    jobs = []

    def run(job):
        jobs.append((job, queue.delegate("clerk", "Pass it on", turn=SourceTurn("counsel")).reason))
        return "Clause 14.2 allows it."

    with Queue([Target(name, run) for name in LAWYERS], store=":memory:") as queue:
        legal = make(*room(), members=LAWYERS, store="legal.db")
        referral = Referral("legal", Delegator(legal, queue))
        yield make(referral, members=MEMBERS | {"legal": "Another team"}), referral, legal, jobs


def test_the_other_teams_expert_answers_once_and_cannot_pass_it_on(linked):
    team, referral, _, jobs = linked
    chat = [user("Our door code is 4471."), says("boss", "Noted."), user(LEASE)]
    reply = referral.answer(team.route(chat))
    assert reply == says("legal", "Clause 14.2 allows it.")
    [(job, onward)] = jobs
    assert (job.target, onward) == ("counsel", "too_deep") and "4471" not in job.prompt
    assert team.route([*chat, reply], candidates=["legal"]).member is None


def test_nothing_is_referred_without_a_better_expert(linked, cite):
    team, referral, legal, _ = linked
    decision = team.route([user("Plan a picnic")])
    assert decision.candidates[-1].excluded == "vetoed by Referral: it has no expert on this"
    assert legal.savings().turns == 0
    with pytest.raises(UsageError, match="gave the turn to legal"):
        referral.answer(decision)
    assert cite(team, "ledger", LEASE, times=12).route([user(LEASE)]).member == "boss"


async def test_a_dispute_debits_the_expert_in_its_own_team(linked):
    team, referral, legal, _ = linked
    chat = [user(LEASE, id="1")]
    chat.append(await referral.aanswer(await team.aroute(chat)))
    before = legal.standing.credit(LEASE)["counsel"]
    team.observe([*chat, says("ledger", "That is wrong. The clause was struck out.")])
    assert legal.standing.credit(LEASE)["counsel"] < before
    assert "1 objection" in legal.lines()[1]
