import gzip
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from chat import MEMBERS, calls, requests, result, says, user
from whoknows import Team
from whoknows_cli import app
from whoknows_cli.logs import files

LINES = [json.dumps({"messages": [user(text), says(member, "Done.")]}) for text, member in requests(40)]
LOG = "\n".join(LINES).encode()


def cli(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def replay(content, *options, name="log.jsonl", members=None):
    Path(name).write_bytes(content)
    Path("members.json").write_bytes(members or json.dumps(MEMBERS).encode())
    return cli("replay", name, "--members", "members.json", *options)


def test_replay_reports_savings_and_agreement_and_keeps_nothing():
    turns, saved, agreed, disagreement, measured = replay(LOG).stdout.splitlines()
    assert turns.split() == ["Turns:", "40"]
    assert 15 < int(saved.split()[3]) < 40
    assert agreed.endswith("100.0% of all turns, 100.0% of those decided alone")
    assert disagreement.endswith(" 0.0%, against a tolerance of 3.0%")
    assert re.fullmatch(r"By its own checks: +[\d.]+% \(95% interval [\d.]+% to [\d.]+%\)", measured)
    assert not Path(".whoknows").exists()


def test_a_log_as_people_save_it_gives_the_same_result():
    clean = replay(LOG).stdout
    assert replay(gzip.compress(LOG), name="log.jsonl.gz").stdout == clean
    assert replay(json.dumps(list(map(json.loads, LINES)), indent=2).encode()).stdout == clean
    assert replay(LOG.decode().encode("utf-16")).stdout == clean
    rows = [f'"{text}"; {member.title()} ' for text, member in requests(40)]
    sheet = "\r\n".join(["Routes, March", ";", "Frage;Team", *rows, ";"]).encode("utf-8-sig")
    assert replay(sheet, "--columns", "frage,team", name="log.csv").stdout == clean
    windows = b"\xef\xbb\xbf" + LOG.replace(b"\n", b"\r\n\r\n") + b"\r\n"
    assert replay(windows, members=b"\xef\xbb\xbf" + json.dumps(MEMBERS, indent=2).encode()).stdout == clean


def test_learning_warms_the_team_and_the_directory_shows_it():
    assert cli("directory").stdout == "No team has used this store yet.\n"
    replay(LOG, "--learn")
    with Team(MEMBERS) as team:
        assert team.route([user(requests(1)[0][0])]).reason == "directory"
    shown = cli("directory").stdout
    assert shown.startswith("boss+forge+ledger+quill: ") and "\n  ledger: Invoices and refunds" in shown
    assert "no team named 'sales'" in cli("directory", "--name", "sales").stderr


def test_conversations_may_bring_their_own_members_and_a_tool_call_is_one_turn():
    messages = [user("Refund it"), calls("a", "refund"), result("ok"), says("a", "Done."), says("x", "Hi")]
    lines = [json.dumps({"members": {"a": "Refunds", other: "Else"}, "messages": messages}) for other in "bc"]
    Path("log.jsonl").write_text("\n".join(lines))
    outcome = cli("replay", "log.jsonl")
    assert outcome.stdout.split()[:2] == ["Turns:", "2"]
    assert "Left out: 2 messages by x, who is not a member." in outcome.stderr


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (LOG + b'\n\n{"messages": [', {}, "log.jsonl, line 42: not valid JSON"),
        (LOG + b"\n[1]", {}, "log.jsonl, line 41: expected"),
        (b'{"messages": "hi"}', {}, 'line 1: "messages" must be a list'),
        (b'{"agent_states": {}}', {}, "line 1: it is not the state of a group chat"),
        ("request,member\nCafé bill,ledger".encode("cp1252"), {"name": "log.csv"}, "not UTF-8 text, near"),
        (b"[{'role': 'user'}]", {}, "with json.dump, not print"),
        (b'[{"role": "user", "content": "Hi"}, 7]', {}, "message 2 has no role"),
        (b'[{"role": "ledger", "content": "Hi"}]', {}, "'ledger' is no role"),
        (b'[{"role": "user", "content": [{"type": "tool_result"}]}]', {}, "Anthropic's messages"),
        (b'{"resourceSpans": [7]}', {}, "line 1: a field is missing, or of the wrong kind"),
        (b"PK\x03\x04", {"name": "log.xlsx"}, "Excel workbook"),
        (b"SQLite format 3\0", {"name": "log.db"}, "cannot be read as checkpoints or sessions"),
        (b"Frage;Team\nHallo;ledger", {"name": "log.csv"}, "pass --columns"),
        (b"text,intent,category\nHi,a,b", {"name": "log.csv"}, "line 2: any of ['intent', 'category']"),
        (b"text,label\nWell, hi,ledger", {"name": "log.csv"}, "line 2: more cells than columns"),
        (b'text,label\n"Hi,ledger\nHo,forge', {"name": "log.csv"}, "line 2: a cell's quotes do not match"),
        (b"text,label\nHi,sales", {"name": "log.csv"}, "Left out: 1 messages by sales"),
        (gzip.compress(LOG)[:-20], {"name": "log.gz"}, "not a whole gzip file"),
        (b"[" * 10**5, {}, "line 1: maximum recursion"),
        (b"", {}, "no turn to replay"),
        (LOG, {"members": b'{"a": "", "A": ""}'}, "members.json: The members 'a' and 'A'"),
        (LOG, {"members": b'{"a": "x",\n"a": "y"}'}, "'a' is given twice"),
        (LOG, {"members": b"[1]"}, "members.json: expected descriptions by name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_and_nothing_is_learned(content, options, message):
    outcome = replay(content, "--learn", **options)
    assert (outcome.exit_code, message in outcome.stderr, Path(".whoknows").exists()) == (1, True, False)


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "LARGEST_DOCUMENT", 2**20)
    assert "line 1: more than 1 MB" in replay(gzip.compress(b"x" * 2**25), name="log.gz").stderr


def test_json_has_the_counts_and_the_disagreements_by_pair():
    moved = [json.dumps({"text": text, "label": "boss"}) for text, member in requests(9) if member == "forge"]
    content = "\n".join([*LINES, *LINES, *moved]).encode()
    report = json.loads(replay(content, "--json").stdout)
    [pair] = report["disagreements"]
    assert (pair["logged"], pair["chosen"], report["turns"]) == ("boss", "forge", 80 + len(moved))
    assert report["agreed"] == report["turns"] - pair["turns"]
    assert (report["disagreement"], report["tolerance"]) == (pair["turns"] / report["turns"], 0.03)
    assert "the log has boss, whoknows chose forge" in replay(content).stdout
    assert json.loads(replay(content, "--json", "--tolerance", "0").stdout)["saved"] < report["saved"]


def test_learning_from_bare_names_keeps_the_stored_descriptions():
    Team(MEMBERS, name="support").close()
    Path("log.jsonl").write_bytes(LOG)
    assert cli("replay", "log.jsonl", "--learn", "--name", "support").exit_code == 0
    assert "ledger: Invoices and refunds" in cli("directory").stdout


def test_a_table_sorted_by_member_is_shuffled_and_any_label_is_a_member():
    labels = {"ledger": "human", "forge": "supervisor", "quill": "7"}
    rows = sorted(f"{labels[member]}\t{text}" for text, member in requests(15))
    Path("log.tsv").write_text("\n".join(["Intent\tUtterance", *rows]))
    report = json.loads(cli("replay", "log.tsv", "--json", "--encoder", "none").stdout)
    assert (report["turns"], report["shuffled"], report["members"]) == (15, True, sorted(labels.values()))


def test_the_encoder_may_be_a_function_in_a_file():
    Path("own.py").write_text("def encode(text):\n    print(text)\n    return [len(text), 1]")
    assert requests(1)[0][0] in replay(LOG, "--encoder", "own.py:encode").stdout
    assert "does not exist" in replay(LOG, "--encoder", "nowhere").stderr


def test_each_reply_of_a_long_conversation_is_read_once_for_who_has_been_heard(monkeypatch):
    read = []
    monkeypatch.setattr("whoknows.adapting.done._gist", lambda reply: read.append(reply) or "")
    chat = [each for text, member in requests(40) for each in (user(text), says(member, "Done."))]
    assert replay(json.dumps(chat).encode(), "--prompt", "Verify first.").exit_code == 0
    assert len(read) == 39
