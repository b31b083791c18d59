import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from chat import MEMBERS, owner, requests, warm
from whoknows import Conditions, Team, UsageError, routes
from whoknows.inspection import Inspection
from whoknows_cli import app
from whoknows_testing import assert_routes

CASES = dict(requests(9))
(FIRST, OWNER), *_ = CASES.items()


@pytest.fixture(autouse=True)
def trained():
    with Team(MEMBERS, name="support", store="team.db") as team:
        warm(team)


def check(cases, *options):
    Path("cases.csv").write_text("\n".join(map(";".join, [("request", "member"), *cases.items()])))
    return CliRunner().invoke(
        app, ["check", "cases.csv", "--store", "team.db", *options], catch_exceptions=False
    )


def contents():
    with closing(sqlite3.connect("team.db")) as database:
        return list(database.iterdump())


def test_a_check_lists_what_changed_and_fails_past_a_limit():
    passed = check(CASES)
    assert (passed.exit_code, passed.stdout) == (0, "support: 9 right, 0 wrong and 0 unsure, of 9\n")
    harder = CASES | {FIRST: "boss", "I love this weather": "boss"}
    failed = check(harder)
    assert (failed.exit_code, failed.stdout.splitlines()) == (
        1,
        [
            f"wrong   expected boss, got {OWNER}: {FIRST!r}",
            "unsure  expected boss, got no choice: 'I love this weather'",
            "support: 8 right, 1 wrong and 1 unsure, of 10",
            "10.0% are wrong, and the limit is 0.0%.",
        ],
    )
    assert check(harder, "--max-wrong", "0.1").exit_code == 0
    assert check(harder, "--max-wrong", "0.1", "--max-unsure", "0").exit_code == 1

    earlier = json.loads(check(harder, "--json").stdout)
    earlier["results"][1]["chosen"] = None
    Path("earlier.json").write_text(json.dumps(earlier))
    changed, _, _ = check(harder, "--baseline", "earlier.json").stdout.splitlines()
    assert changed.startswith("right") and changed.endswith("(before: no choice)")


def test_a_check_changes_nothing_in_the_store():
    before = contents()
    assert check(CASES | {FIRST: "boss", "I love this weather": "boss"}).exit_code == 1
    assert contents() == before


def test_a_check_that_could_check_nothing_does_not_pass():
    assert check({"I love this weather": "boss"}).exit_code == 1
    for outcome, cause in [
        (check(CASES | {FIRST: "sales"}), "by sales, who is not a member"),
        (check(CASES | {FIRST: ""}), "no request or no member"),
        (check(CASES, "--name", "sales"), "teams: ['support']"),
        (check(CASES, "--store", "typo.db"), "no stored team"),
        (check(CASES, "--encoder", "nowhere.py:encode"), "cannot be loaded"),
        (check(CASES, "--baseline", "cases.csv"), "is not the output"),
    ]:
        assert (outcome.exit_code, cause in outcome.stderr) == (2, True), outcome.stderr
    assert not Path("typo.db").exists()


def test_the_pytest_helper_does_the_same():
    assert len(assert_routes(CASES, store="team.db", max_unsure=0).results) == 9
    with pytest.raises(AssertionError, match=f"expected boss, got {OWNER}"):
        assert_routes(CASES | {FIRST: "boss"}, store="team.db")
    with pytest.raises(UsageError, match="no stored team"):
        assert_routes(CASES)


def test_a_stored_team_keeps_its_own_settings_and_needs_its_own_encoder():
    with Team(MEMBERS, name="strict", store="team.db", instructions="Be careful.", tolerance=0) as team:
        warm(team)
    assert "9 unsure" in check(CASES, "--name", "strict").stdout
    learn = ["replay", "cases.csv", "--learn", "--json", "--name", "strict", "--store", "team.db"]
    assert json.loads(CliRunner().invoke(app, learn).stdout)["saved"] == 0
    assert "9 right" in check(CASES, "--name", "strict", "--tolerance", "0.03").stdout

    Team(MEMBERS, name="own", store="team.db", encoder=lambda text: [len(text), 1]).close()
    assert "an encoder of its own" in check(CASES, "--name", "own").stderr


def test_a_team_is_checked_under_the_prompt_that_it_last_ran_with():
    @routes(MEMBERS, name="own", store="team.db")
    def choose(request):
        return owner(request)

    with choose.team:
        for request, _ in requests(72):
            choose(request)
    under = "own: 9 right, 0 wrong and 0 unsure, of 9, under the prompt and model that it last ran with\n"
    assert check(CASES, "--name", "own").stdout == under
    assert check(CASES, "--name", "own", "--prompt", "").stdout.count("9 unsure, of 9\n") == 1
    for command in (["export", "own.zip", "--store", "team.db"], ["import", "own.zip"]):
        assert CliRunner().invoke(app, command).exit_code == 0
    assert assert_routes(CASES, name="own", max_unsure=0).as_last_run  # An export has no decisions.


@pytest.mark.parametrize("changed", [Conditions("New", "small"), Conditions("Old", "large")])
def test_a_check_follows_a_change_of_prompt_or_model_and_its_undoing(changed):
    first = Conditions("Old", "small")
    with Team(MEMBERS, name="live", store="team.db", selector=owner) as team:
        for request, member in requests(72):
            team.teach([request], member, conditions=first)
        for conditions, expected in [(changed, "9 unsure"), (first, "9 right")]:
            team.route(["Refund the zeppelin" if conditions is changed else FIRST], conditions=conditions)
            team.savings()  # This stores the decision.
            assert expected in check(CASES, "--name", "live").stdout


def test_nothing_is_learned_under_a_prompt_of_which_only_the_store_knows():
    with Team(MEMBERS, name="support", store="team.db", selector=owner) as team:
        team.route([FIRST], conditions=Conditions(prompt="A new rule"))
    with closing(Inspection("team.db")) as inspection, Team.reopen("support", "team.db") as team:
        last = inspection.last_conditions("support")
        with pytest.raises(UsageError, match="Only a frozen team"):
            team.teach([FIRST], OWNER, conditions=last)
        with pytest.raises(UsageError, match="Only a frozen team"):
            team.route([FIRST], conditions=last, selector=owner)
    unsure = check(CASES).stdout
    learned = CliRunner().invoke(
        app, ["replay", "cases.csv", "--learn", "--name", "support", "--store", "team.db"]
    )
    assert learned.exit_code == 0
    assert check(CASES, "--prompt", "A new rule").stdout.count("unsure  ") == unsure.count("unsure  ") > 0
