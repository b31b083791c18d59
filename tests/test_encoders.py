# ruff: noqa: F811 - a fixture is imported, and then named as an argument
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from chat import MEMBERS, requests
from hub_server import hub  # noqa: F401
from whoknows import Team, UsageError
from whoknows.adapting.encoders import NotReady, fetch_encoder
from whoknows.routing import download
from whoknows.routing.encoder import MINILM, MiniLM, as_encoder
from whoknows_cli import app

TEXT = "Refund invoice 7"
MULTILINGUAL = os.environ.get("WHOKNOWS_TEST_MULTILINGUAL")


def once_ready(encoder):
    while True:
        try:
            return encoder.encode(TEXT)
        except NotReady:
            time.sleep(0.05)


def python(code, **env):
    ended = subprocess.run([sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True)
    assert not ended.returncode, ended.stderr
    return ended.stdout.strip()


def test_a_silent_hub_is_waited_for_once_and_the_model_still_arrives(hub, monkeypatch):
    encoder = MiniLM()
    with pytest.raises(NotReady):
        encoder.encode(TEXT)
    monkeypatch.setattr(download, "PATIENCE", 1000)
    with pytest.raises(NotReady):
        encoder.encode(TEXT)
    hub.answers.set()
    assert np.array_equal(once_ready(encoder), MINILM.encode(TEXT))
    asked = hub.asked
    assert (MiniLM().encode(TEXT).shape, hub.asked) == ((384,), asked)


def test_a_failed_download_is_tried_again_and_a_damaged_one_replaced(hub, caplog):
    hub.status = 403
    hub.answers.set()
    with pytest.raises(NotReady):
        (encoder := MiniLM()).encode(TEXT)
    while "could not be downloaded" not in caplog.text:
        time.sleep(0.05)
    hub.status = 200
    once_ready(encoder)
    encoder.download.files()[0].write_bytes(b"half a model")
    assert np.array_equal(once_ready(MiniLM()), MINILM.encode(TEXT))


def test_the_command_fills_the_cache_or_says_why_not(hub):
    hub.status = 403
    hub.answers.set()
    failed = CliRunner().invoke(app, ["fetch-encoder"])
    assert (failed.exit_code, "could not be downloaded" in failed.stderr) == (1, True)
    hub.status = 200
    assert str(Path.cwd() / "cache") in CliRunner().invoke(app, ["fetch-encoder"]).stdout


FORK_WHILE_LOADING = """
import os, sys, threading, time
from whoknows.adapting.encoders import NotReady
from whoknows.routing import download
from whoknows.routing.encoder import MINILM

def encode():
    while True:
        try:
            return MINILM.encode("Refund")
        except NotReady:
            time.sleep(0.05)

threading.Thread(target=encode).start()
while not {moment}:
    time.sleep(0.001)
child = os.fork()
encode()
if not child:
    os._exit(0)
print(os.waitpid(child, 0)[1], sys.modules.keys() & {{"httpx", "httpx2", "requests"}})
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_loading_survives_a_fork_imports_no_http_library_and_leaves_no_device_id(hub, monkeypatch):
    """`openai` fails if it finds httpx2 half imported by another thread."""
    hub.answers.set()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    (home := Path.cwd() / "home").mkdir()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(home))
    for moment in ("threading.active_count() > 2", "'onnxruntime' in sys.modules"):
        assert python(FORK_WHILE_LOADING.format(moment=moment), **folders) == "0 set()"
    assert [path for path in home.rglob("*") if path.is_file() and "huggingface" not in path.parts] == []


FORK_WHILE_ENCODING = """
import itertools, os, signal, threading
from whoknows.routing.encoder import MINILM

def encode():
    for number in itertools.count():
        MINILM.encode(f"Refund {number}")

MINILM.encode("Refund")
threading.Thread(target=encode, daemon=True).start()
statuses = set()
for _ in range(40):
    if not (child := os.fork()):
        signal.alarm(20)
        MINILM.encode("An invoice")
        os._exit(0)
    statuses.add(os.waitpid(child, 0)[1])
print(statuses, flush=True)
os._exit(0)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_child_that_is_forked_while_another_thread_encodes_can_encode():
    fetch_encoder()
    assert python(FORK_WHILE_ENCODING) == "{0}"


def folder(name, files):
    shutil.copytree(fetch_encoder(), name)
    for path, content in files.items():
        Path(name, path).parent.mkdir(exist_ok=True)
        Path(name, path).write_text(json.dumps(content))
    return name


def test_a_folder_is_pooled_as_it_says_and_named_by_its_content():
    flags = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False, "include_prompt": True}
    plain = as_encoder(folder("plain", {}))
    first = as_encoder(folder("first", {"1_Pooling/config.json": flags}))
    named = as_encoder(Path(folder("named", {"1_Pooling/config.json": {"pooling_mode": "cls"}})))
    assert np.array_equal(plain.encode(TEXT), MINILM.encode(TEXT))
    assert not np.allclose(first.encode(TEXT), plain.encode(TEXT), atol=0.01)
    assert plain.name != first.name == named.name == as_encoder("first/onnx/model_quantized.onnx").name


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"onnx/model_quantized.onnx": "a pointer"}, "cannot be used"),
        ({"1_Pooling/config.json": {"pooling_mode": ["cls", "max"]}}, "pools by cls and max"),
        ({"modules.json": [{"type": "models.Dense", "path": "2_Dense"}]}, "lacks the layer Dense"),
    ],
)
def test_a_folder_that_would_give_wrong_vectors_is_refused(files, cause):
    with pytest.raises(UsageError, match=cause):
        as_encoder(folder("model", files))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (7, "must be a function"),
        ("nowhere", "does not exist"),
        (".", "no tokenizer.json"),
        (lambda text: None, "one vector"),
        (lambda text: [[1, 2], [3, 4]], "one vector"),
        (lambda text: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_bad_encoder_is_refused(given, cause):
    with pytest.raises(UsageError, match=cause):
        as_encoder(given)


def publish(hub, name, files, has_onnx=True):
    hub.models[name] = place = Path.cwd() / "published" / name
    shutil.copytree(hub.folder, place, ignore=None if has_onnx else shutil.ignore_patterns("onnx"))
    for path, content in files.items():
        (place / path).parent.mkdir(exist_ok=True)
        (place / path).write_text(content if isinstance(content, str) else json.dumps(content))
    hub.answers.set()
    return place


def test_a_model_on_the_hub_is_used_as_its_files_say_and_found_again_offline(hub):
    prompts = {"prompts": {"query": "query: ", "document": "passage: "}}
    files = {"1_Pooling/config.json": {"pooling_mode": "cls"}, "config_sentence_transformers.json": prompts}
    original = publish(hub, "acme/embed", files)
    Team(MEMBERS, name="support", store="team.db", encoder="acme/embed").close()
    encoder, asked = as_encoder("acme/embed"), hub.asked
    assert np.array_equal(encoder.encode(TEXT), as_encoder(original).encode(f"query: {TEXT}"))
    assert not np.allclose(encoder.encode(TEXT), MINILM.encode(f"query: {TEXT}"), atol=0.01)

    encoder.encode.cache_clear()
    with Team.reopen("support", "team.db") as team:
        assert team.route([MEMBERS["ledger"]]).member == "ledger" and encoder.encode.cache_info().misses
    assert str(Path.cwd() / "assets") in CliRunner().invoke(app, ["fetch-encoder", "acme/embed"]).stdout
    assert hub.asked == asked
    Path("cases.csv").write_text(f'text,label\n"{MEMBERS["ledger"]}",ledger')
    checked = CliRunner().invoke(app, ["check", "cases.csv", "--store", "team.db", "--max-unsure", "1"])
    assert checked.exit_code == 0, checked.output
    learn = ["replay", "cases.csv", "--store", "team.db", "--name", "support", "--learn"]
    Path("cases.csv").write_text("text,label\nRefund my order,ledger\nFix the parser,forge")
    assert CliRunner().invoke(app, learn).exit_code == 0
    assert hub.asked == asked  # Neither command has fetched the default encoder.


def test_a_copy_in_onnx_takes_its_pooling_and_prefix_from_the_original(hub):
    card = 'Each input text should start with "query: " or "passage: ".'
    pooling = {"1_Pooling/config.json": {"pooling_mode": "cls"}}
    publish(hub, "acme/original", pooling | {"README.md": card}, has_onnx=False)
    publish(hub, "other/copy", {"README.md": "---\nbase_model: acme/original\n---\nWith ONNX weights."})
    expected = as_encoder(publish(hub, "acme/local", pooling)).encode(f"query: {TEXT}")
    assert np.array_equal(as_encoder("other/copy").encode(TEXT), expected)
    with pytest.raises(UsageError, match=r"acme/original .* no ONNX form"):
        Team(MEMBERS, encoder="acme/original")
    with pytest.raises(UsageError, match=r"no folder here, and acme/unknown .*404"):
        Team(MEMBERS, encoder="acme/unknown")


def test_a_function_is_named_by_what_it_returns():
    def model(seed, noise=0.0):
        return lambda text: np.random.default_rng([seed, len(text)]).normal(size=64) + noise

    assert len({as_encoder(model(seed)).name for seed in range(20)}) == 20
    assert as_encoder(model(1)).name == as_encoder(model(1, 1e-6)).name
    assert as_encoder(lambda text: [3, 4]).encode(TEXT) == pytest.approx([0.6, 0.8])
    assert as_encoder(MINILM) is MINILM


@pytest.mark.skipif(not MULTILINGUAL, reason="`make multilingual` exports the model, and runs this")
def test_the_multilingual_example_and_the_commands_with_its_model():
    example = Path(__file__).parents[1] / "examples" / "multilingual" / "route.py"

    def right(*encoder):
        printed = subprocess.check_output([sys.executable, "-X", "utf8", example, *encoder])
        return int(printed.splitlines()[-1].split()[0])

    assert right(MULTILINGUAL) >= max(10, right() + 1)

    Path("english.csv").write_text("\n".join(["text,label", *map(",".join, requests(144))]))
    cases = ["text,label", "Reembolsa mi pedido,ledger", "Schreib einen Blogbeitrag über Remote-Arbeit,quill"]
    Path("cases.csv").write_text("\n".join(cases), "utf-8")
    for command in (["replay", "english.csv", "--learn"], ["check", "cases.csv"]):
        outcome = CliRunner().invoke(app, [*command, "--encoder", MULTILINGUAL])
        assert outcome.exit_code == 0, outcome.output
