"""Exporting, importing and pruning teams, through the commands."""

import json
import secrets
import threading
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
import time_machine
from typer.testing import CliRunner

from chat import MEMBERS, owner, requests, user, warm
from postgres_server import run_sql
from stores import another_address, eventually
from whoknows import Decision, StoreError, Team, UsageError
from whoknows.adapting import NoEncoder
from whoknows.maintenance import export_teams, import_teams, prune_teams
from whoknows.store import Database, open_database, snapshots
from whoknows_cli import app

SECRET = "Refund the zebra sanctuary"
PROBES = [text for text, _ in requests(72)[50:]] + ["Write a query about my refund", "Hello there"]


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def team(store, name="support", **options):
    return Team(MEMBERS, name=name, store=store, **{"encoder": NoEncoder(), **options})


def choices(opened):
    outcomes = [opened.begin([user(text)], conversation=text) for text in PROBES]
    decisions = [each if isinstance(each, Decision) else each.alone for each in outcomes]
    return [(each.member, each.sure, [(c.name, c.score) for c in each.candidates]) for each in decisions]


def read(store, query):
    with closing(open_database(store)) as database:
        return database.read(query)


def contents(store, name="support"):
    with closing(open_database(store)) as database:
        snapshot = snapshots.take(database, name)
    return snapshot and {key: rows if key == "risks" else sorted(rows) for key, rows in snapshot}


def exported(*names):
    for name in names:
        with team("source.db", name) as source:
            warm(source, 12)
    export_teams("teams.zip", "source.db")
    return Path("teams.zip")


def rewritten(part, change):
    with zipfile.ZipFile("teams.zip") as old, zipfile.ZipFile("changed.zip", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, json.dumps(change(json.loads(old.read(name)))) if name == part else old.read(name)
            )
    return "changed.zip"


def test_a_team_decides_the_same_after_a_move_there_and_back(store):
    Path("examples.json").write_text(json.dumps({"members": {"boss": {"examples": ["Who is on call?"]}}}))
    with team("source.db", instructions="Be brief.", selector=owner, excerpts=True, encoder=None) as source:
        source.warm_up("examples.json")
        for text, _ in requests(50):
            source.route([user(text)])
        source.feedback(source.route([user(SECRET)]), False, instead="boss")
        source.budget("probes", 5).add(2.5)
    team("source.db", "other").close()
    assert SECRET in str(read("source.db", "SELECT excerpt FROM decisions"))

    assert run("export", "a.zip", "--store", "source.db", "--name", "support").stdout.endswith(" 1 team.\n")
    assert run("import", "a.zip", "--store", store).exit_code == 0
    assert run("export", "b.zip", "--store", store).exit_code == 0
    assert run("import", "b.zip", "--store", "back.db").exit_code == 0

    assert Path("a.zip").stat().st_mode & 0o777 == 0o600
    with zipfile.ZipFile("a.zip") as archive:
        assert not any(b"zebra" in archive.read(name) for name in archive.namelist())
    assert all((before := contents("source.db")).values())
    assert contents(store) == contents("back.db") == before
    with (
        Team.reopen("support", "source.db", frozen=True) as first,
        Team.reopen("support", store, frozen=True) as second,
    ):
        assert (expected := choices(first)) == choices(second)
        assert {sure for _, sure, _ in expected} == {True, False}
    with Team.reopen("support", store) as moved:
        assert moved.savings().turns == 0  # What is measured there is that store's own traffic.


def test_an_export_has_every_column_that_belongs_to_a_team():
    tables = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    columns = read(":memory:", tables)
    of_teams = {"teams", *(table for table, column in columns if column == "team")} - {
        "decisions",
        "erasures",
        "pauses",
    }
    left_out = {c for table, c in columns if table in of_teams and c not in snapshots.COLUMNS[table]}
    assert left_out == {"team", "name", "epoch", "opened_at", "imported_at", "imported_risks"}


def test_a_running_team_notices_a_roll_back_and_keeps_its_history(store):
    with team(store, selector=owner) as running:
        text, member = requests(1)[0]
        warm(running)
        export_teams("good.zip", store)
        lines, before = running.lines(), contents(store)
        running.feedback(running.route([user(text)], conversation="spoilt"), False, instead="boss")
        assert running.route([user(text)]).member == "boss"
        assert running.savings().turns == 2
        assert "`replace`" in run("import", "good.zip", "--store", store).stderr
        assert contents(store) != before

        assert run("import", "good.zip", "--store", another_address(store), "--replace").exit_code == 0
        assert contents(store) == before
        with team(store, "support", tolerance=0.04) as colleague:  # It takes the count past the old one.
            for number in range(5):
                colleague.teach([user(f"Plan {'the next ' * number}meeting")], "boss")
            eventually(lambda: running.lines() == colleague.lines() != lines)
        assert running.route([user(text)]).member == member
        assert running.savings().turns == 3


def test_each_export_is_of_one_instant_while_a_worker_writes(store):
    stop = threading.Event()

    def work(worker):
        for number in count():
            worker.teach([user(f"Refund order {number}")], "ledger", conversation=str(number))
            if stop.is_set():
                return

    with team(another_address(store)) as worker:
        (writing := threading.Thread(target=work, args=[worker])).start()
        seen = set()
        try:
            while len(seen) < 8:
                export_teams("live.zip", store, replace=True)
                import_teams("live.zip", "copy.db", replace=True)
                copy = contents("copy.db")
                assert copy["teams"][0].sequence == len(copy["entries"])
                assert {each.request for each in copy["entries"]} == {each.id for each in copy["requests"]}
                seen.add(len(copy["entries"]))
        finally:
            stop.set()
            writing.join()


def test_an_import_that_fails_at_its_last_team_changes_nothing(store):
    exported("first", "second")
    with team(store, "first") as old:
        warm(old, 3)
    before = contents(store, "first")
    doubled = rewritten("teams/1.json", lambda part: part | {"entries": part["entries"] * 2})
    with pytest.raises(StoreError):
        import_teams(doubled, store, replace=True)
    assert (contents(store, "first"), contents(store, "second")) == (before, None)


def test_a_bad_file_is_refused_with_its_cause_and_makes_no_store():
    whole = exported("support").read_bytes()

    def refusal(file, *options):
        result = run("import", file, "--store", "new.db", *options)
        assert result.exit_code == 1 and not Path("new.db").exists()
        return result.stderr

    for length in (0, 2, len(whole) // 2, len(whole) - 1):
        Path("cut.zip").write_bytes(whole[:length])
        assert "is cut short" in refusal("cut.zip")
    assert "version 99" in refusal(
        rewritten("whoknows.json", lambda part: part | {"version": 99, "teams": 0})
    )
    assert "damaged. At entries.0" in refusal(
        rewritten("teams/0.json", lambda part: part | {"entries": [[]]})
    )
    assert "not an export" in refusal("source.db")
    assert "No such file" in refusal("missing.zip")
    assert "no team named 'sales'. It has ['support']" in refusal("teams.zip", "--name", "sales")

    # Some bytes, such as those of a date, mean nothing. A change to any other must be noticed.
    for at in [*range(4, 50, 2), *range(50, len(whole), 499), *range(len(whole) - 200, len(whole), 2)]:
        Path("flipped.zip").write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            import_teams("flipped.zip", "flipped.db", replace=True)
        except UsageError as error:
            assert "damaged" in str(error) or "cut short" in str(error)
        else:
            assert contents("flipped.db") == contents("source.db")


def _member(**changes):
    def change(part):
        first = dict(zip(snapshots.COLUMNS["members"], part["members"][0], strict=True)) | changes
        return part | {"members": [[*first.values()], *part["members"][1:]]}

    return change


def _settings(text):
    at = snapshots.COLUMNS["teams"].index("settings")
    return lambda part: part | {"teams": [[*row[:at], text, *row[at + 1 :]] for row in part["teams"]]}


def test_an_export_whose_team_could_not_be_opened_is_refused():
    exported("support")
    for change, cause in [
        (lambda part: part | {"members": []}, "at least one member"),
        (_member(name="FINISH"), "Rename the member"),
        (_member(name=" "), "not blank"),
        (_member(name="QUILL"), "the same name"),
        (_member(details="{"), "cannot be opened"),
        (_member(details='{"tools": 7}'), "list of texts"),
        (_member(details='{"rank": 1}'), "rank"),
        (_settings("[]"), "cannot be opened"),
        (_settings('{"tolerance": 7}'), "share of turns"),
        (_settings('{"instructions": 7}'), "must be text"),
    ]:
        with pytest.raises(UsageError, match=f"is damaged.*{cause}"):
            import_teams(rewritten("teams/0.json", change), "new.db")
        assert not Path("new.db").exists()


def test_an_export_overwrites_only_an_export_and_only_when_told():
    exported("support")
    assert "`replace`" in run("export", "teams.zip", "--store", "source.db").stderr
    assert "left alone" in run("export", "source.db", "--store", "source.db", "--replace").stderr
    assert "cannot be written" in run("export", "nowhere/teams.zip", "--store", "source.db").stderr
    assert run("export", "new.zip", "--store", "missing.db").exit_code == 1
    assert run("export", "teams.zip", "--store", "source.db", "--replace").exit_code == 0
    assert {path.name for path in Path().iterdir() if "source.db" not in path.name} == {"teams.zip"}


def test_teams_move_out_of_a_store_of_any_format_without_changing_it(old_store):
    store, _ = old_store
    before = Path("store.db").read_bytes()
    moved = export_teams("old.zip", store)
    assert Path("store.db").read_bytes() == before
    assert import_teams("old.zip", "new.db") == moved and moved[0].entries
    with Team.reopen("support", store) as old, Team.reopen("support", "new.db") as new:
        assert new.lines() == old.lines()


def test_an_export_of_the_first_version_is_imported(store):
    import_teams(Path(__file__).parent / "fixtures" / "export1.zip", store)
    with Team.reopen("support", store) as imported:
        assert imported.lines() == [f"{name}: A colleague (4 picks)" for name in ("ledger", "forge")]
        assert imported.route([user("Refund invoice 99")]).member == "ledger"


def test_pruning_lists_unused_teams_and_erases_them_only_when_confirmed(store):
    names = ["decides", "lapsed", "frozen", "reopened", "taught", "undated"]
    teams = {name: team(store, name, selector=owner) for name in names}
    warm(teams["lapsed"], 3).route([user("Refund my order")])
    teams["lapsed"].budget("probes", 5).add(1)
    teams["lapsed"].close()
    today = datetime.now(UTC)
    with closing(open_database(store)) as database:
        for change in (
            "teams SET opened_at = opened_at - 100 * 86400",
            "decisions SET at = at - 100 * 86400",
            "teams SET opened_at = NULL WHERE name = 'undated'",
        ):
            database.write(lambda tx, change=change: tx.execute(f"UPDATE {change}"))
    teams["decides"].route([user("@quill hello")])
    teams["taught"].teach([user("Refund my order")], "ledger")
    for each in (*teams.values(), team(store, "reopened")):
        each.close()

    listed = run("prune", "--store", store, "--keep", "frozen").stdout.splitlines()
    assert listed[0].startswith(f"lapsed: last used {today - timedelta(100):%Y}")
    assert listed[1] == "Nothing was changed. --yes would erase 1 team."
    assert "No team" in run("prune", "--store", store, "--days", "101", "--yes").stdout
    assert "at least 2" in run("prune", "--store", store, "--days", "0", "--yes").stderr
    assert "'frozn' to keep" in run("prune", "--store", store, "--keep", "frozn", "--yes").stderr
    assert len(Team.stored(store)) == len(names)

    erased = run("prune", "--store", store, "--keep", "frozen", "--undated", "--yes").stdout
    assert erased.endswith("undated: last use unknown\nErased 2 teams.\n")
    assert {name for (name,) in read(store, "SELECT name FROM teams")} == {*names} - {"lapsed", "undated"}
    for table in (*snapshots.PARTS, "decisions"):
        assert not read(store, f"SELECT 1 FROM {table} WHERE team = 'lapsed'")
    assert not any(b"lapsed" in path.read_bytes() for path in Path().glob("store.db*"))
    with team(store, "lapsed") as returned:
        assert all("no evidence yet" in line for line in returned.lines())


@pytest.mark.parametrize("use", ["route", "teach"])
def test_a_team_that_is_pruned_while_open_goes_on_as_a_new_one(store, use):
    with team(store) as running:
        warm(running, 3)
        with closing(open_database(store)) as database:
            database.write(lambda tx: tx.execute("UPDATE teams SET opened_at = 1"))
        assert prune_teams(another_address(store), days=90, erase=True)
        if use == "teach":
            running.teach([user("Refund my order")], "ledger")
        eventually(lambda: running.route([user("@quill hello")]) and read(store, "SELECT 1 FROM members"))
    assert [each.members for each in Team.stored(store)] == [running.members]
    assert run("directory", "--store", store).exit_code == 0


def test_a_team_that_routes_frozen_is_not_pruned(store):
    for name in ("frozen", "lapsed"):
        team(store, name).close()
    with closing(open_database(store)) as database:
        database.write(lambda tx: tx.execute("UPDATE teams SET opened_at = 1"))
    address, before = store, contents(store, "frozen")
    if "://" in store:
        role = f"reader_{secrets.token_hex(4)}"
        run_sql(
            store,
            f"""CREATE ROLE {role} LOGIN PASSWORD 'reads'; GRANT USAGE ON SCHEMA whoknows TO {role};
                GRANT SELECT ON ALL TABLES IN SCHEMA whoknows TO {role}""",
        )
        address = f"postgresql://{role}:reads@{store.partition('@')[2]}"
    with team(address, "frozen", frozen=True) as frozen:
        frozen.route([user("Refund my order")])
    assert [each.name for each in prune_teams(store, days=90, erase=True)] == ["lapsed"]
    assert contents(store, "frozen") == before


def test_a_team_that_is_used_while_others_are_pruned_is_spared(monkeypatch):
    with time_machine.travel(datetime.now(UTC) - timedelta(100)):
        for name in ("gone", "returns"):
            team("store.db", name).close()
    write = Database.write

    def open_one_first(database, work, **options):
        monkeypatch.setattr(Database, "write", write)
        team(database.name, "returns").close()
        return write(database, work, **options)

    monkeypatch.setattr(Database, "write", open_one_first)
    assert [each.name for each in prune_teams("store.db", days=90, erase=True)] == ["gone"]
