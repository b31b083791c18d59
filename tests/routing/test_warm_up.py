import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from openai import OpenAI, RateLimitError

from chat import MEMBERS, owner, requests, user
from whoknows import Member, Reply, Team, UsageError
from whoknows.routing import warm_up
from whoknows.routing.batches import batches
from whoknows.store.rosters import Profile

ESCALATIONS = ["I demand a manager for this refund", "Get me a manager about my invoice"]
NOBODYS = ["Refund my gym's towel deposit to my cousin", "What will the weather be?"]


class Model:
    """Writes examples as real models do: in a code block, in an object, or as a list with bullets."""

    def __init__(self, **replies):
        self.replies, self.written, self.routed = replies, [], 0

    def __call__(self, prompt):
        if prompt.startswith("Choose who acts"):
            self.routed += 1
            return owner(prompt)
        found = re.search(r"that should go to (\w+)", prompt)
        batch = found[1] if found else "nobody" if "no member's work" in prompt else "instructions"
        self.written.append(batch)
        own = [text for text, member in requests(72, seed=3)[:40] if member == batch]
        reply = (
            self.replies.get(batch)
            or {
                "ledger": f"Here you are:\n```json\n{json.dumps(own)}\n```\nAnything else?",
                "forge": f"<think>[1]</think>{json.dumps({'requests': own})}",
                "quill": "\n".join(f'{number}. "{text}"' for number, text in enumerate(own)),
                "boss": '["Who is doing what?", "Plan the week", "Assign the',
                "instructions": json.dumps({"Boss": ESCALATIONS}),
                "nobody": json.dumps(NOBODYS),
            }[batch]
        )
        if isinstance(reply, Exception):
            raise reply
        return Reply(reply, 100, 10)


def play(team, count=30):
    assert all(team.route([user(text)]).member == member for text, member in requests(count))


def test_a_warm_up_runs_once_on_the_first_turn_and_saves_calls_from_the_start(make):
    cold, warmed = Model(), Model()
    play(make(name="cold", selector=cold))
    assert not cold.written
    for tolerance in (0.03, 0.031):  # as after a restart
        play(make(selector=warmed, warm_up=True, tolerance=tolerance), 15)
    assert sorted(warmed.written) == ["boss", "forge", "ledger", "nobody", "quill"]
    assert warmed.routed < cold.routed


async def test_exceptions_and_requests_for_nobody_are_never_surely_routed_by_their_subject(make):
    team = make(selector=Model(), instructions="Whoever wants a manager gets boss.", warm_up=True)
    await team.aroute([user("Refund my order")])
    play(team, 72)
    assert team.expert("Refund the upgrade") == "ledger"
    assert team.expert(NOBODYS[0]) is None
    assert team.expert("I demand a manager for my refund") in ("boss", None)


def test_only_a_lost_batch_or_a_changed_description_is_written_again(make):
    progress = []
    report = make().warm_up(
        selector=Model(forge="I'd rather not.", quill=TimeoutError()),
        progress=lambda *done: progress.append(done),
    )
    assert (report.calls, report.failed, report.input_tokens, progress) == (
        5,
        ("forge", "quill"),
        400,
        [(5, 5)],
    )
    report = make(MEMBERS | {"boss": "Leads"}).warm_up(selector=(model := Model()))
    assert (sorted(model.written), report.failed, report.examples) == (["boss", "forge", "quill"], (), 44)


def test_workers_that_start_together_write_each_batch_once(make):
    model, together = Model(), threading.Barrier(4)
    teams = [make(selector=model, tolerance=0.03 + worker / 1000) for worker in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda team: (together.wait(), team.warm_up()), teams))
    assert len(model.written) == 5
    assert {team.warm_up().examples for team in teams} == {44}


def test_a_model_that_is_down_is_an_error_only_when_a_warm_up_is_asked_for_by_itself(make):
    down = Model(**dict.fromkeys([*MEMBERS, "nobody"], ConnectionError("down")))
    with pytest.raises(ConnectionError):
        make(selector=down).warm_up()
    assert make(selector=down, warm_up=True).route([user("Refund my order")]).member == "ledger"
    with pytest.raises(UsageError, match="needs a selector"):
        make().warm_up()


def test_the_examples_can_be_saved_edited_and_read_without_a_model(make):
    make(selector=Model()).warm_up(path := Path("examples.json"))
    file = json.loads(path.read_text())
    file["members"]["boss"]["examples"] = ["Où en est le projet ?"]
    path.write_text(json.dumps(file, ensure_ascii=False), "utf-8-sig")
    team = make(store="other.db", warm_up=path)
    assert team.route([user("Où en est le projet")]).member == "boss"

    path.write_text('{"members": {"bos": {"examples": []}}}')
    with pytest.raises(UsageError, match=r"examples for \['bos'\]"):
        team.warm_up(path)
    path.write_text('{"members": {"boss": {"examples": "Plan"}}}')
    with pytest.raises(UsageError, match=r"At members\.boss\.examples"):
        team.warm_up(path)


A, B = "Where is my invoice?", "I was charged twice"
PROFILE = Profile("support", Member.roster(MEMBERS), "Managers are boss's.", 0.03)


@pytest.mark.parametrize(
    "reply",
    [
        [{"request": A}, {"request": B}],
        [
            {"id": 1, "Request": A, "reason": "It is about the billing of an order"},
            {"text": B, "tags": ["x"]},
        ],
        [{"anfrage": A, "ton": "ruhig"}, {"anfrage": B}],
        {"member": "ledger", "topics": ["money"], "requests": [{"message": A}, {"message": B}]},
        {"data": {"short": [A], "angry": [[B]]}},
        {"request_1": A, "request_2": B},
        {"ledger": [A, B], "forge": ["Fix the bug"]},
        [{"member": "ledger", "request": A}, {"member": "forge", "request": "Fix it"}, B],
        f'{{"request": "{A}"}}\n{{"request": "{B}"}}',
        f'Here are [2] requests for {{ledger}}:\n["{A}"]\nand\n["{B}"]',
        f"```python\n['{A}', '{B}',]\n```",
        f'[{{"request": "{A}"}}, {{"request": "{B}"}}, {{"request": "And my',
        f'[{{"{A}"}}, {{"{B}"}}]',
    ],
)
def test_examples_are_read_from_any_reasonable_json(reply):
    text = reply if isinstance(reply, str) else json.dumps(reply)
    assert batches(PROFILE)[0].read(text, PROFILE) == {"ledger": [A, B]}


@pytest.mark.parametrize(
    "reply", ['{"error": "I cannot do that"}', "[]", "[1, null]", "[" * 5000, "No [sic]."]
)
def test_a_reply_with_no_requests_gives_no_examples(reply):
    assert batches(PROFILE)[0].read(reply, PROFILE) is None


@pytest.mark.parametrize(
    "reply",
    [{"exceptions": {"Boss": [{"request": A}]}}, [{"request": A, "route_to": "boss"}], {"boss": A}],
)
def test_the_instructions_examples_keep_their_member_in_any_shape(reply):
    assert batches(PROFILE)[-2].read(json.dumps(reply), PROFILE) == {"boss": [A]}


CROWD = {f"desk{number}": f"Subject {number}" for number in range(11)}


@pytest.fixture
def limited(model_server, monkeypatch):
    """Makes a selector on a real client. Its provider takes `most` calls, and then none for a while."""
    monkeypatch.setattr(warm_up, "FIRST_PAUSE", 0.05)
    monkeypatch.setattr(warm_up, "WINDOW", 0.9)
    client = OpenAI(base_url=model_server.url, api_key="none", max_retries=0)

    def limited(most, window=0.4):
        left, lifts_at, lock = most, None, threading.Lock()

        def script(request):
            nonlocal left, lifts_at
            with lock:
                if lifts_at and lifts_at < time.monotonic():
                    left, lifts_at = most, None
                if not left:
                    lifts_at = lifts_at or time.monotonic() + window
                    return 429
                left -= 1
            is_turn = request["messages"][0]["content"].startswith("Choose who acts")
            return "desk3" if is_turn else json.dumps([A])

        def selector(prompt):
            reply = client.chat.completions.create(model="m", messages=[user(prompt)])
            return reply.choices[0].message.content

        model_server.script = script
        return selector

    with client:
        yield limited


def test_a_rate_limit_is_waited_out_and_loses_no_batch(make, limited, model_server):
    report = make(CROWD, selector=limited(4)).warm_up()
    assert (report.calls, report.examples, report.missing) == (12, 12, ())
    assert len(model_server.requests) < 3 * 12


def test_a_limit_that_never_lifts_is_an_error(make, limited):
    with pytest.raises(RateLimitError):
        make(CROWD, selector=limited(0)).warm_up()


def test_the_first_request_survives_a_warm_up_that_takes_the_limits_last_call(make, limited):
    assert make(CROWD, selector=limited(12), warm_up=True).route([user("Hello")]).member == "desk3"


def test_a_turn_leaves_room_for_the_hosts_own_call_and_later_turns_finish(make, limited, monkeypatch):
    monkeypatch.setattr(warm_up, "TURN_PATIENCE", 0)
    team = make(CROWD, selector=(selector := limited(8, window=0.8)), warm_up=True)
    for pause in (0, warm_up.WINDOW):
        time.sleep(pause)
        team.begin([user("Hello")])
        assert selector("Choose who acts") == "desk3"
    assert team.warm_up().calls == 0


KILLED = """
import os, sys
from chat import MEMBERS
from whoknows import Team
from whoknows.routing import warm_up

warm_up.CLAIM = 1
team = Team(MEMBERS, name="support", store="team.db", selector=lambda _: os._exit(9))
team.warm_up()
"""


def test_the_first_turn_after_a_restart_finishes_a_killed_warm_up(make):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    assert subprocess.run([sys.executable, "-c", KILLED], env=env).returncode == 9
    make(name="support", store="team.db", selector=(model := Model()), warm_up=True).route(
        [user("Refund me")]
    )
    assert sorted(model.written) == ["boss", "forge", "ledger", "nobody", "quill"]


def test_a_slow_call_keeps_its_claim(make, monkeypatch):
    monkeypatch.setattr(warm_up, "CLAIM", 1)
    model = Model()
    teams = [
        make(selector=lambda prompt: time.sleep(1.5) or model(prompt), tolerance=t) for t in (0.03, 0.04)
    ]
    with ThreadPoolExecutor(2) as pool:
        assert [report.missing for report in pool.map(Team.warm_up, teams)] == [(), ()]
    assert len(model.written) == 5


def test_a_file_that_cannot_be_written_fails_no_turn(make):
    assert make(selector=Model(), warm_up="nowhere/examples.json").route([user("Refund me")]).member
