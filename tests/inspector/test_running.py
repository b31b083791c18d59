"""Pausing a team, reviewing and correcting its turns, and forgetting: on the page and by command."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from chat import MEMBERS, NOTHING, says, tally, user, warm
from inspector.browsing import follow, press, reads
from inspector.scenes import HANDOFF, route
from stores import another_address, eventually
from whoknows import UsageError
from whoknows.inspection import Inspection
from whoknows.queue import Queue, SourceTurn, Target
from whoknows_cli import app

SURE = "Refund my order"
ZEPPELINS = [f"Book the big zeppelin hangar by the lake for {day}" for day in ("Mon", "Tue", "Fri", "Sun")]


def run(store, *arguments):
    outcome = CliRunner().invoke(app, [*arguments, "--store", store], catch_exceptions=False)
    return outcome.exit_code, outcome.output


@pytest.fixture
def inspection(stack, store):
    return stack.enter_context(closing(Inspection(store)))


def test_the_switch_pauses_a_running_team(page, visit, make_team, store):
    team = warm(make_team(at=another_address(store)))
    assert route(team, user(SURE), pick="ledger").reason == "directory"
    visit(store)
    share = f"{100 * team.savings().disagreement.share:.1f}".removesuffix(".0")
    reads(page, "#savings", f"Differed from the selector{share}%Tolerance 3%95% interval")
    press(page, "Pause whoknows")
    reads(page, "#paused", "This team is paused")
    eventually(lambda: route(team, user(SURE), pick="ledger").reason != "directory")
    assert all(route(team, user(SURE), pick="ledger").reason != "directory" for _ in range(5))
    assert route(team, *HANDOFF, pick="quill").member == "quill"
    assert run(store, "pause")[0] == 0
    press(page, "Resume all teams")
    expect(page.locator("#paused")).to_have_count(0)
    eventually(lambda: route(team, user(SURE), pick="ledger").reason == "directory")


def test_a_pause_of_the_store_covers_later_and_frozen_teams(make_team, store):
    def is_paused(name, **options):
        return route(make_team(name=name, at=store, **options), *HANDOFF, pick="quill").member == "quill"

    make_team(at=store), make_team(name="sales", at=store)
    assert run(store, "pause", "--name", "suport")[0] == 1
    assert "Paused support" in run(store, "pause", "--name", "support")[1]
    assert (is_paused("support", frozen=True), is_paused("sales")) == (True, False)
    assert "Paused every team" in run(store, "pause")[1]
    assert is_paused("later")
    assert run(store, "resume", "--name", "support")[0] == 1
    assert "Resumed every team" in run(store, "resume")[1]
    eventually(lambda: not is_paused("support"))
    assert run(store, "resume") == (0, "No team was paused.\n")


def test_a_long_request_is_corrected_by_its_own_features(page, visit, make_team, store):
    team = warm(make_team(at=store, excerpts=True))
    story = "the annual plan came up again in the refund meeting, and "
    question = " ".join(
        f"where is zeppelin hangar {name} kept" for name in ["alpha", "beta", "gamma", "delta"] * 3
    )
    long = user(f"{story * 4}{question} {story * 2}")
    route(team, long, pick="ledger", conversation="first")
    for number in range(3):
        route(team, user(f"{long['content']} {number}"), pick="ledger", conversation=str(number))
    handed = route(team, *HANDOFF)
    visit(store, view="decisions", text="first")
    page.locator(".rows a").click()
    expect(page.locator("blockquote")).to_contain_text("annual plan")
    assert "zeppelin" not in page.content()
    page.get_by_label("Who should have acted?").select_option("boss")
    reads(page, ".question", "would move this request, and 3 of the [34] other recent turns")
    press(page, "Save correction")
    reads(page, ".question", "Saved. It moves")
    later = route(team, long, pick="ledger", conversation="later")
    assert later.member == "boss"

    page.goto(f"{page.url}&open={later.id}")
    page.locator(".scores small", has_text="confirmed as right").get_by_role("link").click()
    reads(page, "dl", "first.*in favour of boss")

    page.goto(f"{page.url}&open={handed.id}")
    page.get_by_label("Who should have acted?").select_option("quill")
    reads(page, ".question", "cannot take hold")


def test_with_no_ids_a_verdict_belongs_to_its_own_decision(page, visit, make_team, inspection, store):
    team = make_team(at=store, excerpts=True)
    first = route(team, user("A zeppelin"), pick="quill")
    team.feedback(first, False, instead="ledger")
    again = route(team, user("A zeppelin"), pick="quill")
    assert again.member == "ledger"
    visit(store, view="decisions", open=again.id)
    page.get_by_label("Who should have acted?").select_option("ledger")
    press(page, "Confirm")
    press(page, "Undo the confirmation")
    expect(page.locator("dl")).not_to_contain_text("Afterwards")
    assert [(each.id, each.wrong, each.right) for each in inspection.corrections("support")] == [
        (first.id, "quill", "ledger")
    ]


def test_a_review_takes_one_key_or_click_for_each_turn(page, visit, make_team, inspection, store):
    team = make_team(at=store, excerpts=True)
    texts = [*ZEPPELINS, "Proofread my essay", "Fix the parser"]
    decisions = [route(team, user(text), pick="quill", conversation=text) for text in texts]
    for decision in decisions[: len(ZEPPELINS)]:
        team.rate(decision, 0)
    route(team, *HANDOFF)  # No label could change it.
    route(make_team(at=store), user("It has no excerpt"), pick="boss")
    visit(store)
    follow(page, "Review")
    reads(page, ".turn", "zeppelin.*4 poor ratings.*stands for 3 other recent turns.*moves 3 other turns")
    key = page.get_by_role("button", name="boss").locator("kbd").inner_text()
    page.keyboard.press(key)
    reads(page, ".latest", "Corrected quill to boss")
    page.keyboard.press("u")
    reads(page, ".turn", "zeppelin")
    expect(page.locator(".latest")).to_be_empty()
    assert inspection.corrections("support") == []

    page.get_by_role("button", name="boss").dblclick()
    seen = set()
    for key in "ys":  # The other zeppelins have sunk to the end.
        expect(page.locator(".turn blockquote p")).to_have_text(
            re.compile(f"^(?!Book|{'|'.join(seen) or '$'})")
        )
        seen.add(page.locator(".turn blockquote p").inner_text())
        page.keyboard.press(key)
    for _ in ZEPPELINS[1:]:
        reads(page, ".turn", "zeppelin")
        shown = page.locator(".turn").get_attribute("data-key")
        page.keyboard.press("s")
        expect(page.locator(f".turn[data-key='{shown}']")).to_have_count(0)
    reads(page, "#review", "2 turns labelled.*No turn is left")
    assert [(each.wrong, each.right) for each in inspection.corrections("support")] == [
        (None, "quill"),
        ("quill", "boss"),
    ]


def test_a_review_shows_the_next_turn_only_when_it_can_take_an_answer(page, visit, make_team):
    team = make_team(excerpts=True)
    for text in ("Proofread my essay", "Fix the parser"):
        route(team, user(text), pick="quill", conversation=text)
    held = []
    page.route("**/correct", lambda request: held.append((request, request.fetch())), times=1)
    visit(view="review")
    first = page.locator(".turn").get_attribute("data-key")
    expect(page.locator(".choices small:empty")).to_have_count(0)  # Each new effect cuts a round short.

    def next_round():
        return page.wait_for_event("request", lambda request: "api/stores" in request.url)

    page.keyboard.press("y")
    eventually(lambda: next_round() and held)  # The label is stored, and the page has not been told so.
    next_round()
    assert page.locator(".turn").get_attribute("data-key") == first

    [(request, response)] = held
    request.fulfill(response=response)
    expect(page.locator(f".turn[data-key='{first}']")).to_have_count(0)
    page.keyboard.press("y")
    reads(page, "#review", "2 turns labelled")


def test_corrections_are_listed_and_withdrawn_after_their_decisions_have_gone(make_team, store, monkeypatch):
    monkeypatch.setattr("whoknows.store.journal._KEPT", 1)
    team = make_team(at=store)
    wrong, right = (route(team, user(text), pick="quill") for text in ("A zeppelin", "An essay"))
    team.feedback(wrong, False, instead="ledger")
    team.feedback(right, True)
    when = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+"
    latest, earlier = run(store, "corrections")[1].splitlines()
    assert re.match(f"{right.id}  {when}  support: quill was right", latest)
    assert re.match(f"{wrong.id}  {when}  support: quill was wrong, and ledger", earlier)
    assert run(store, "corrections", "--withdraw", wrong.id)[1].startswith(f"Withdrew {wrong.id}")
    assert run(store, "corrections", "--withdraw", wrong.id)[0] == 1
    assert run(store, "corrections")[1].count("\n") == 1
    eventually(lambda: route(team, user("A zeppelin"), pick="quill").member == "quill")


def test_forget_says_how_much_it_erased_and_fails_on_an_unknown_id(make_team, inspection, store):
    decisions = [
        route(make_team(name=name, at=store), user("A zeppelin"), pick="quill", conversation="chat-7")
        for name in ("sales", "support")
    ]
    for wrong in (["--conversation", "chat-8"], ["--member", "quil"], [], ["--everything"]):
        assert run(store, "forget", *wrong)[0] == 1
    erased = "erased 1 piece of evidence and 1 decision."
    assert run(store, "forget", "--conversation", "chat-7") == (0, f"sales: {erased}\nsupport: {erased}\n")
    with pytest.raises(UsageError, match="forgotten"):
        inspection.correct("support", decisions[1].id, instead="ledger")
    assert [member.name for member in inspection.members("support")] == [*MEMBERS]


def test_forget_reaches_a_conversation_with_no_id_by_one_of_its_decisions(make_team, inspection, store):
    sales, support = (make_team(name=name, at=store) for name in ("sales", "support"))
    chat = [user("A zeppelin"), says("quill", "Which one?"), user("The big one")]
    route(support, *chat[:1], pick="quill", conversation=None)
    route(sales, *chat[:1], pick="quill", conversation=None)
    last = route(sales, *chat, pick="quill", conversation=None)
    kept = route(sales, user("A submarine"), pick="forge", conversation=None)
    for wrong in (["--decision", "abc"], ["--decision", ""], ["--decision", last.id, "--member", "quill"]):
        assert run(store, "forget", *wrong)[0] == 1
    status, output = run(store, "forget", "--decision", last.id)
    assert status == 0 and re.fullmatch(r"support: .* 1 decision\.\nsales: .* 2 decisions\.\n", output)
    assert [each.id for team in ("sales", "support") for each in inspection.decisions(team, 9)] == [kept.id]
    assert tally(make_team(name="sales", at=store), "quill") == NOTHING


@pytest.mark.parametrize("by", ["--conversation", "--decision"])
def test_forget_erases_a_conversations_tasks_once_they_have_ended(make_team, make_queue, store, by):
    decision = route(make_team(at=store), user("A zeppelin"), pick="quill", conversation="chat-7")
    make_team(name="sales", at=store).route([user("A submarine")], selector=lambda _: "forge")
    queue = make_queue(at=store).start()
    done, held, kept = (
        queue.delegate(target, "Book the hangar", turn=SourceTurn("boss", thread)).task_id
        for thread, target in (("chat-7", "ledger"), ("chat-7", "lawyer"), ("chat-8", "ledger"))
    )
    queue.wait(done)
    forget = "forget", by, decision.id if by == "--decision" else "chat-7"
    assert run(store, *forget, "--name", "sales")[0] == 1
    status, output = run(store, *forget)
    assert (status, held[:12] in output, len(queue.tasks())) == (1, True, 3)
    queue.cancel(held)
    erased = "Erased 2 delegated tasks.\nsupport: erased 1 piece of evidence and 1 decision.\n"
    assert run(store, *forget) == (0, erased)
    assert [task.task_id for task in queue.tasks()] == [kept]


def test_forget_by_a_teams_name_reaches_a_queue_that_has_none(make_team, store):
    route(make_team(at=store), user("A zeppelin"), pick="quill", conversation="chat-7")
    with Queue([Target("quill", lambda job: "Booked")], store=store).start() as queue:
        queue.wait(queue.delegate("quill", "Book the hangar", turn=SourceTurn("boss", "chat-7")).task_id)
        assert run(store, "forget", "--conversation", "chat-7", "--name", "support")[0] == 0
        assert queue.tasks() == []


def test_a_turn_that_is_the_selectors_alone_is_not_offered_and_says_why(make_team, inspection, store):
    team = make_team(at=store, excerpts=True)
    ruled = route(team, {"role": "system", "content": "Use quill"}, user("A zeppelin"), pick="quill")
    named = route(team, user("@quill a zeppelin"), pick="quill")
    assert "system message" in inspection.effect("support", ruled.id, "boss").obstacle
    assert "named a member" in inspection.effect("support", named.id, "boss").obstacle
    assert inspection.review("support") == []


def test_only_the_latest_decisions_keep_their_features(make_team, inspection, store, monkeypatch):
    monkeypatch.setattr("whoknows.store.journal._FEATURES_KEPT", 2)
    team = make_team(at=store)
    for text in ZEPPELINS:
        route(team, user(text))
    assert [past.can_teach for past in inspection.decisions("support", 9)] == [True, True, False, False]
