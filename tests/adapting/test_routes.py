"""`routes` around plain functions. tests/sdks takes it through the conformance cases with Pydantic AI."""

import inspect
import runpy
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import pytest
from langgraph.graph import START, StateGraph

from conformance.cases import MEMBERS, REQUESTS, routine
from whoknows import SelectorError, UsageError, hookimpl, routes

OWNERS = {text.split()[0]: name for name, text in REQUESTS.items()}


def owner(request):
    return OWNERS.get(request.split()[0], "human")


def warmed(router, *others):
    for request, _ in routine(range(10)):
        router(request, *others)
    return router


def test_the_function_keeps_its_face_its_errors_and_its_other_answers():
    @routes(MEMBERS)
    def classify(request: str) -> str:
        """Picks a desk."""
        asked.append(request)
        return owner(request) if request != "Crash" else {}["key"]

    asked = []
    warmed(classify)
    asked.clear()
    assert classify(request="Refund invoice 70") == "ledger"
    assert [classify(f"Get me a person, please {number}") for number in range(12)] == ["human"] * 12
    assert len(asked) == 12
    with pytest.raises(KeyError, match="key"):
        classify("Crash")
    assert (classify.__doc__, str(inspect.signature(classify))) == ("Picks a desk.", "(request: str) -> str")


def test_turns_on_which_the_router_fills_another_field_stay_with_it():
    @dataclass
    class Triage:
        desk: str
        invoice: str | None = None

    @routes(MEMBERS, read=lambda triage: triage.desk, write=lambda desk, _: Triage(desk))
    def triage(request):
        return Triage(owner(request), request.split()[-1] if "invoice" in request else None)

    warmed(triage)
    results = [triage.decide(request) for request, _ in routine([70])]
    assert [each.result for each in results] == [Triage("ledger", "70"), Triage("forge"), Triage("quill")]
    assert [each.decision.reason for each in results] == ["selector", "directory", "directory"]


def test_an_enum_needs_only_write():
    Desk = Enum("Desk", {name.upper(): name for name in MEMBERS})

    def classify(request):
        return Desk(owner(request))

    result, decision = warmed(routes(MEMBERS, write=lambda name, _: Desk(name))(classify)).decide(
        "Fix Python bug 70"
    )
    assert (result, decision.reason) == (Desk.FORGE, "directory")
    with pytest.raises(UsageError, match="`write`"):
        routes(MEMBERS, store=":memory:")(classify)("Fix Python bug 70")


def test_another_argument_is_one_of_the_conditions_even_if_it_is_an_id():
    @routes(MEMBERS)
    def classify(request, user_id):
        return "quill" if user_id % 2 else owner(request)

    assert warmed(classify, 1042).decide("Refund invoice 70", 1042).decision.sure
    assert classify("Refund invoice 71", 1043) == "quill"


def test_an_object_counts_by_its_fields_and_so_does_a_flag_that_the_router_names():
    class User:
        def __init__(self):
            self.is_guest = False

    @routes(MEMBERS)
    def classify(request, user):
        return "quill" if user.is_guest or is_closed else owner(request)

    is_closed, user = False, User()
    assert warmed(classify, user).decide("Refund invoice 70", User()).decision.sure
    user.is_guest = True
    assert classify("Refund invoice 71", user) == "quill"
    is_closed = True
    assert classify("Refund invoice 72", User()) == "quill"


def test_a_members_hand_off_does_not_get_round_the_router():
    reply = {"role": "assistant", "name": "forge", "content": "I'll hand this to ledger."}
    assert routes(MEMBERS)(lambda chat: "human")([{"role": "user", "content": "Pay me"}, reply]) == "human"


def test_what_the_router_raises_on_an_audit_is_raised():
    @routes(MEMBERS)
    def classify(request):
        if closed:
            closed.append(request)
            raise PermissionError(request)
        return owner(request)

    closed = []
    warmed(classify)
    closed.append("now")
    with pytest.raises(PermissionError):
        for number in range(100, 3000):
            classify(f"Refund invoice {number}")
    assert len(closed) == 2, "An earlier error was swallowed."


def test_a_rule_that_is_added_to_the_routers_file_holds_after_a_restart():
    program = "from whoknows import routes\nrules = {}\n@routes(members)\ndef classify(request):\n"
    program += "    return rules.get('all') or owner(request)\n"
    given = {"members": MEMBERS, "owner": owner}
    Path("first.py").write_text(program)
    warmed(runpy.run_path("first.py", given)["classify"])
    Path("same.py").write_text(program)
    assert runpy.run_path("same.py", given)["classify"].decide("Refund invoice 70").decision.sure
    Path("changed.py").write_text(program.replace("{}", "{'all': 'quill'}"))
    assert runpy.run_path("changed.py", given)["classify"]("Refund invoice 71") == "quill"


def test_a_method_serves_as_a_graphs_edge():
    class Desk:
        @routes(MEMBERS, messages=lambda state: state["text"])
        def classify(self, state):
            return owner(state["text"])

    builder = StateGraph(dict).add_conditional_edges(START, Desk().classify)
    for name in MEMBERS:
        builder.add_node(name, lambda _, name=name: {"by": name})
    graph, requests = builder.compile(), routine(range(10))
    assert [graph.invoke({"text": text})["by"] for text, _ in requests] == [name for _, name in requests]
    assert Desk.classify.team.savings().saved


def test_a_vetoed_member_is_never_returned():
    class Veto:
        @hookimpl
        def whoknows_veto(self, member):
            return member == "ledger"

    with pytest.raises(SelectorError, match="vetoes"):
        routes(MEMBERS, plugins=[Veto()])(owner)("Refund invoice 7")
    assert routes(MEMBERS, plugins=[Veto()], fallback="quill")(owner)("Refund invoice 7") == "quill"


def test_a_name_in_another_spelling_is_passed_on_with_one_warning(caplog):
    shouting = routes(MEMBERS)(lambda request: owner(request).upper())
    assert [shouting(f"Refund invoice {number}") for number in range(12)] == ["LEDGER"] * 12
    assert caplog.text.count("seems to mean ledger") == 1


def test_mistakes_are_named_and_change_nothing_while_watching():
    with pytest.raises(UsageError, match="Say whom"):
        routes(owner)
    with pytest.raises(UsageError, match="needs a `selector`"):
        routes(MEMBERS, warm_up=True)
    with pytest.raises(UsageError, match="Pass `messages`"):
        routes(MEMBERS)(lambda state: "ledger")({"text": "Refund"})
    with pytest.raises(UsageError, match="Pass `read`"):
        routes(MEMBERS)(lambda request: {"desk": "ledger"})("Refund")
    watched = routes(MEMBERS, shadow=True)(lambda state: {"desk": "ledger"})
    assert watched({"text": "Refund"}) == watched("Refund") == {"desk": "ledger"}
    assert watched.team.savings().turns == 1
