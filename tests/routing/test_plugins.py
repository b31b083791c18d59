import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import whoknows
from chat import MEMBERS, NOTHING, Script, owner, requests, says, tally, user, warm
from whoknows import Bid, Kind, Trace, UsageError, hookimpl

ASK = user("Refund the deposit on my order")


def plugin(**hooks):
    return type(
        "Mine", (), {f"whoknows_{name}": staticmethod(hookimpl(hook)) for name, hook in hooks.items()}
    )()


def fail(*_):
    raise RuntimeError("broken")


def test_the_exports_are_few():
    assert whoknows.__all__ == sorted(
        "Bid Budget Candidate Clue Conditions Decision Disagreement Encoder Kind Member Message Prose "  # noqa: SIM905
        "Question Reason Reply Routed Savings SelectorError Standing StoreError Team TeamOptions Trace "
        "Translated Turn UsageError WhoknowsError hookimpl read_prose read_traces routes".split()
    )


@pytest.mark.parametrize(
    ("veto", "shown"),
    [
        (lambda member: member == "ledger" and "on leave", "vetoed by Mine: on leave"),
        (lambda member: member == "ledger" and fail(), "vetoed by Mine: it failed (RuntimeError)"),
    ],
)
def test_a_veto_or_its_failure_binds_and_is_shown(make, veto, shown):
    decision = warm(make(plugins=[plugin(veto=veto)], selector=Script("ledger", "boss"))).route([ASK])
    assert decision.member == "boss"
    assert [(each.name, each.excluded) for each in decision.candidates if each.excluded] == [
        ("ledger", shown)
    ]
    assert len(decision.candidates) == len(MEMBERS)


def test_a_plugin_can_bid_and_leave_traces(make):
    def traces(turn):
        if turn.messages[-1].text == "+1":
            yield Trace(Kind.CONFIRMATION, turn.messages[-2])

    team = make(plugins=[plugin(traces=traces, bid=lambda turn: [Bid("quill", "idle", 2)])])
    assert team.route([ASK, says("ledger", "Done."), user("+1")]).member == "quill"
    assert tally(team, "ledger") == "1 confirmation"


@pytest.mark.parametrize("hook", ["traces", "bid"])
@pytest.mark.parametrize("broken", [lambda turn: fail(), lambda turn: (fail() for _ in "x"), lambda turn: 7])
def test_a_broken_plugin_is_noted_and_the_others_go_on(make, hook, broken):
    team = make(plugins=[plugin(**{hook: broken})])
    decision = team.route([ASK, says("forge", "!defer")])
    assert (decision.member, tally(team, "forge"), tally(team, "ledger")) == ("ledger", "1 deferral", NOTHING)
    assert decision.notes[0].startswith(f"the plugin Mine failed in whoknows_{hook}")


def test_events_hold_no_text_and_a_broken_observer_changes_nothing(make):
    events = []
    observers = [
        plugin(event=lambda name, data: events.append((name, data))),
        plugin(event=lambda name: fail()),
    ]
    assert make(plugins=observers).route([ASK], conversation="ann@example.org").member == "ledger"
    [(name, data)] = events
    assert (name, data["member"], data["reason"]) == ("decision", "ledger", "bid")
    assert "Refund" not in str(data) and "ann@" not in str(data)


@pytest.mark.parametrize("encode", [fail, lambda text: [float("nan")], lambda text: None])
def test_without_an_encoder_n_grams_learn_alone(make, encode):
    team = make(plugins=[plugin(encoder=lambda: SimpleNamespace(name="mine", encode=encode))], selector=owner)
    decisions = [team.route([user(request)]) for request, _ in requests(144)]
    assert [each.member for each in decisions] == [member for _, member in requests(144)]
    assert sum(each.sure for each in decisions[72:]) > 50


def test_vectors_of_another_encoder_are_not_compared(make):
    warm(make())
    encoder = SimpleNamespace(name="mine", encode=lambda text: [0.6, 0.8])
    decision = make(plugins=[plugin(encoder=lambda: encoder)]).route([ASK])
    assert decision.member == "ledger"
    assert not any("failed" in note for note in decision.notes)


def run(code, **environment):
    return subprocess.check_output([sys.executable, "-c", code], text=True, env=os.environ | environment)


def test_a_model_that_cannot_be_fetched_is_noted(tmp_path):
    code = f"import whoknows; print(whoknows.Team({MEMBERS}).route([{ASK}]))"
    output = run(code, HF_HUB_CACHE=str(tmp_path / "empty"), HF_HUB_OFFLINE="1")
    assert output.startswith("ledger (bid, unsure)") and "n-grams worked alone" in output


def test_installed_plugins_load_by_entry_point_and_only_one_that_guards_nothing_is_left_out():
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text("[whoknows]\nmine = mine\nidle = json\n")
    Path("mine.py").write_text(
        "import whoknows\n@whoknows.hookimpl\ndef whoknows_veto(member):\n    return member != 'boss'\n"
    )
    output = run(f"import whoknows; print(whoknows.Team({MEMBERS}).route([{ASK}]))")
    assert output.startswith("boss (only, sure)")
    assert "installed plugin idle is left out" in output
    Path("mine.py").write_text("import whoknows\n@whoknows.hookimpl\ndef whoknows_veto(agent): ...\n")
    opening = (
        f"import whoknows\ntry: whoknows.Team({MEMBERS})\nexcept whoknows.UsageError as error: print(error)"
    )
    assert "mine does not fit" in run(opening)
    Path("mine.py").write_text("import a_package_that_is_gone\n")
    assert "mine cannot be imported (ModuleNotFoundError" in run(opening)


def test_importing_the_core_loads_no_framework_and_no_model():
    modules = run("import sys, whoknows; print(*sys.modules)").split()
    assert not {"autogen_core", "numpy", "onnxruntime", "tokenizers", "huggingface_hub", "typer"} & set(
        modules
    )


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (plugin(vetoe=lambda member: None), "unknown hook 'whoknows_vetoe'"),
        (plugin(veto=lambda who: None), "does not fit"),
        (object(), "has no hook"),
        ([plugin(veto=lambda: None)], "Unpack it"),
        (type(plugin()), "Pass an instance"),
    ],
)
def test_a_plugin_that_does_not_fit_is_refused_at_once(make, bad, message):
    with pytest.raises(UsageError, match=message):
        make(plugins=[bad])


def test_plugins_must_be_a_list(make):
    with pytest.raises(UsageError, match="as a list"):
        make(plugins=plugin(veto=lambda: None))
