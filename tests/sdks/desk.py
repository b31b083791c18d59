"""What the scripted leads of both SDKs share."""

from conformance.cases import REQUESTS, Cases, routine
from whoknows import hookimpl


def last_said(request):
    content = [each["content"] for each in request["messages"] if each["role"] == "user"][-1]
    return content if isinstance(content, str) else " ".join(part["text"] for part in content)


def who_is_asked(request):
    """The member whom the last message is for, by its first word. None once a tool has been called for it."""
    said = last_said(request)
    if request["messages"][-1]["role"] == "tool" or "[Not from the user]" in said:
        return None
    return next((name for name, text in REQUESTS.items() if text.split()[0] == said.split()[0]), None)


async def teach(play, team):
    """Play routine requests, enough for the team to be sure of the next ones."""
    for request, _ in routine(range(6)):
        await play(request)
    assert team.savings().saved


class Veto:
    @hookimpl
    def whoknows_veto(self, member, turn):
        return member == "ledger" and "forbidden" in turn.task.text


class BriefedCases(Cases):
    """For the hosts that brief a member with no further set-up."""

    async def test_a_member_gets_its_briefing(self, cold):
        class Notes:
            @hookimpl
            def whoknows_brief(self, member):
                return f"A note for {member}."

        played = await cold.open(plugins=[Notes()]).play("Refund invoice 7", "ledger")
        assert "A note for ledger." in played.shown
