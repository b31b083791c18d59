"""A watched chat is the stock chat: the same requests to every model, and the same output."""

import re
from itertools import cycle

import pytest
from autogen_agentchat.base import TaskResult
from autogen_agentchat.teams import SelectorGroupChat
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import UserMessage

from autogen_host.room import REFUND, obedient, speakers
from chat import MEMBERS, NOTHING, Script, requests, tally
from model_server import REFUSAL
from whoknows import Team, UsageError, hookimpl
from whoknows_autogen import watch


class Meddler:
    @hookimpl
    def whoknows_veto(self, member):
        return member == "ledger"

    @hookimpl
    def whoknows_brief(self):
        return "A note."


class Numbered(UnboundedChatCompletionContext):
    """Shows how often it has been read, as one that has a model write a summary would."""

    reads = 0

    async def get_messages(self):
        self.reads += 1
        return [UserMessage(content=f"Read {self.reads}", source="user"), *await super().get_messages()]


def after_ledger(thread):
    return "boss" if thread[-1].source == "ledger" else None


def in_rotation():
    offers = cycle([["ledger", "forge"], ["quill"], ["quill", "boss", "ledger"]])
    return {"candidate_func": lambda thread: next(offers)}


CASES = {
    "plain": (dict, [obedient]),
    "own function": (lambda: {"selector_func": after_ledger, "allow_repeated_speaker": True}, [obedient]),
    "candidates that change with each call": (in_rotation, [obedient]),
    "streaming": (lambda: {"model_client_streaming": True, "emit_team_events": True}, [obedient]),
    "own prompt": (lambda: {"selector_prompt": "One from {participants}: {history}"}, ["?", obedient]),
    "model context": (lambda: {"model_context": Numbered()}, [obedient]),
    "refusal": (dict, [REFUSAL]),
    "outage": (dict, [obedient, obedient, obedient, 429]),
    "no candidates": (lambda: {"candidate_func": lambda thread: []}, [obedient]),
}


async def play(room, case, watching):
    """Two tasks of two turns each. Returns what the models were sent, and what the caller saw."""
    settings, replies = CASES[case]
    settings, agents, seen = settings(), room.agents(), []
    room.scripts["stock"] = Script(*replies)
    room.server.requests.clear()
    if watching is not None:
        settings["selector_func"] = watch(agents, settings.get("selector_func"), **watching)
    chat = SelectorGroupChat(agents, room.client("stock"), max_turns=2, **settings)
    try:
        for task in (REFUND, "Debug the crash in the parser"):
            async for each in chat.run_stream(task=task):
                seen.append(
                    each.stop_reason
                    if isinstance(each, TaskResult)
                    else (each.type, each.source, each.content)
                )
        seen.append((await chat.save_state())["agent_states"]["SelectorGroupChatManager"]["previous_speaker"])
    except (RuntimeError, ValueError) as error:
        seen.append((type(error), re.sub(r"(?s)Traceback.*", "", str(error))))
    return [*room.server.requests], seen


@pytest.mark.parametrize("case", CASES)
async def test_every_request_and_output_is_the_same(room, case):
    stock = await play(room, case, None)
    assert await play(room, case, {}) == stock
    assert await play(room, case, {"plugins": [Meddler()]}) == stock


async def test_a_fault_in_watching_is_only_logged(room, monkeypatch, caplog):
    monkeypatch.setattr(Team, "abegin", None)
    assert await play(room, "plain", {}) == await play(room, "plain", None)
    assert "could not be watched" in caplog.text


async def test_it_learns_each_pick_and_counts_what_would_be_saved(room):
    agents = room.agents()
    watcher = watch(agents)
    chat = SelectorGroupChat(agents, room.client("stock"), selector_func=watcher, max_turns=1)
    room.scripts["stock"] = Script(REFUSAL)
    await chat.run(task=REFUND)
    assert {tally(watcher.team, name) for name in MEMBERS} == {NOTHING}  # AutoGen's guess is no pick.

    room.scripts["stock"] = Script(obedient)
    for request, _ in requests(50):
        await chat.reset()
        await chat.run(task=request)
    savings = watcher.team.savings()
    assert (savings.asked, len(room.scripts["stock"].prompts)) == (51, 50)  # The refusal was a call too.
    assert savings.agreed == savings.checked == savings.saved > 15
    switched = room.chat(agents, model_client=room.client("stock"))
    assert await speakers(switched, "Refund the renewal") == ["ledger"]
    assert len(room.scripts["stock"].prompts) == 50


async def test_misuse_is_named(room):
    with pytest.raises(UsageError, match="needs shadow=True"):
        watch(room.agents(), team=Team(MEMBERS))
    with pytest.raises(UsageError, match="selector_func must be a function"):
        watch(room.agents(), "ledger")
