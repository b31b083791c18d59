"""The encoders that turn a text into a vector: the default, a model on the hub or in a folder, a function."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike, NDArray

from whoknows.directory.features import Vector, unit
from whoknows.errors import UsageError
from whoknows.hooks import Encoder
from whoknows.routing.download import Download, NotReady, download_model
from whoknows.routing.spelling import Speller
from whoknows.store.forks import PerProcess, lock_held_across_forks

__all__ = ["MINILM", "EncoderLike", "NotReady", "as_encoder", "can_be_found", "find_encoder", "hub_folder"]

EncoderLike = Encoder | Callable[[str], ArrayLike] | str | os.PathLike[str]

_MOST_TOKENS = 128
_REMEMBERED = 4096
_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
# By the names that sentence-transformers gives them. The two means differ only in length.
_POOLINGS: dict[str, Callable[[Vector], Vector]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len": lambda tokens: tokens.mean(axis=0),
    "weightedmean": lambda tokens: np.arange(1, len(tokens) + 1, dtype=np.float32) @ tokens,
    "lasttoken": lambda tokens: tokens[-1],
}
_ON_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.onnx)", re.ASCII)
_STORED_FROM_HUB = re.compile(rf"hub:({_ON_HUB.pattern})#[0-9a-f]+", re.ASCII)
_PROMPTS_FOR_LIKENESS = ("sts", "sentence-similarity", "classification", "clustering")
# A function's name depends on this text, so it never changes.
_PROBE = "Please refund invoice 7, fix the Python bug and write a blog post. ¿Dónde está mi pedido? 你好"

_LOADING = PerProcess(threading.RLock)
"""Held while a model loads, so that threads that want it at once load one copy."""


class _Running(threading.local):
    """A fork waits for each thread that is inside onnxruntime, or its child could hang on a mutex there."""

    def __init__(self) -> None:
        self.lock = lock_held_across_forks()


_RUNNING = _Running()


def as_encoder(given: EncoderLike) -> Encoder:
    """The encoder for a function from text to a vector, an `Encoder`, or a model.

    A model is given by its folder, its ONNX file, or its name on the hub. That is downloaded now.
    Its pooling and prefix come from its own files, or from those of the `base_model` that its card names.

    Raises:
        UsageError: It is none of these, or cannot encode a text.
    """
    if isinstance(given, str) and _is_on_hub(given):
        return _from_hub(given)
    if isinstance(given, str | os.PathLike):
        with _LOADING.get():
            return _open_folder(Path(given).expanduser().absolute())
    if isinstance(given, Encoder):
        if not (isinstance(given.name, str) and given.name and callable(given.encode)):
            raise UsageError("An Encoder needs a `name` that is text, and a method `encode(text)`.")
        return given
    if not callable(function := getattr(given, "encode", given)):
        raise UsageError(
            "The encoder must be a function from text to a vector, a model's name or folder, or an Encoder; "
            f"got {type(given).__name__}."
        )
    return _wrap(function)


def can_be_found(name: str) -> bool:
    """Whether the name that a store has for an encoder is enough to load it."""
    return name == MINILM.name or bool(_STORED_FROM_HUB.fullmatch(name))


def find_encoder(name: str) -> Encoder | None:
    """The encoder that a store has that name for, or None if only its user can supply it.

    Raises:
        UsageError: It is on the hub, and cannot be downloaded.
    """
    if from_hub := _STORED_FROM_HUB.fullmatch(name):
        return _from_hub(from_hub[1])
    return MINILM if name == MINILM.name else None


def hub_folder(repository: str) -> Path:
    """Download a model unless it is cached, and check that it runs. Raises `UsageError` if not."""
    if not _ON_HUB.fullmatch(repository):
        raise UsageError(f"A model's name on the hub has the form owner/model; got {repository!r}.")
    _from_hub(repository)
    return download_model(repository, _MODEL_FILES)[0]


def _load_files(model: Path, tokenizer_file: Path) -> tuple[Any, Any]:
    """A session and a tokenizer."""
    # Unless this is set before its import, onnxruntime stores a device id and reports to its maker.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()  # Windows' own event tracing ignores the variable.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # More gain nothing on one short text, and spin while they wait.
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return session, tokenizer


class _Model:
    """An ONNX transformer with its tokenizer."""

    def __init__(self, model: Path, tokenizer: Path, pooling: str = "mean", *, spells: bool = False) -> None:
        with _RUNNING.lock:
            self._session, self._tokenizer = _load_files(model, tokenizer)
        self._speller = Speller(self._tokenizer.get_vocab()) if spells else None
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self.pools_itself = "sentence_embedding" in outputs
        self._output = "sentence_embedding" if self.pools_itself else outputs[0]
        self._pool = _POOLINGS[pooling]
        self._unknown = {self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}

    def encode(self, text: str) -> Vector:
        text = self._speller.mend(text) if self._speller else text
        with _RUNNING.lock:
            encoding = self._tokenizer.encode(text)
            output = self._run(np.array([encoding.ids], np.int64))
        # To a model, texts in a script that it has no tokens for all look alike.
        tokens = zip(encoding.ids, encoding.special_tokens_mask, strict=True)
        known = [token not in self._unknown for token, is_added in tokens if not is_added]
        pooled = self._pool(output) if output.ndim == 2 else output
        return unit(pooled) * np.float32(np.mean(known or 0))

    def _run(self, ids: NDArray[np.int64]) -> Vector:
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        [batch] = self._session.run([self._output], {name: inputs[name] for name in self._inputs})
        return np.asarray(batch[0])


class MiniLM:
    """all-MiniLM-L6-v2, quantised: 23 MB, fetched from the Hugging Face hub when it is first needed.

    `encode` raises `NotReady` until the model has arrived, and may be called again at any time.
    """

    name = "all-MiniLM-L6-v2/int8"
    repository = "Xenova/all-MiniLM-L6-v2"

    def __init__(self) -> None:
        self.download = Download(
            self.repository,
            "751bff37182d3f1213fa05d7196b954e230abad9",
            ["onnx/model_quantized.onnx", "tokenizer.json"],
        )
        self._model: _Model | None = None
        self.encode = lru_cache(_REMEMBERED)(self._encode)

    def _encode(self, text: str) -> Vector:
        return (self._model or self._load()).encode(text)

    def _load(self) -> _Model:
        model, tokenizer = self.download.files()
        with _LOADING.get():
            try:
                self._model = self._model or _Model(model, tokenizer, spells=True)
            except Exception as error:  # Neither library has a base class for its errors.
                raise self.download.reject(error) from error
            return self._model


class _Folder:
    """A model as sentence-transformers or Transformers.js lays it out. Its name is a digest of its files."""

    def __init__(self, folder: Path, file: Path, prefix: str, source: str) -> None:
        modules = {each["type"].rpartition(".")[2]: each["path"] for each in _json(folder / "modules.json")}
        pooling = _pooling(_json(folder / modules.get("Pooling", "1_Pooling") / "config.json"))
        model = _Model(file, folder / "tokenizer.json", pooling)
        if not model.pools_itself and (rest := modules.keys() - {"Transformer", "Pooling", "Normalize"}):
            raise ValueError(f"its ONNX file lacks the layer {min(rest)}. Pass the model's `encode` instead")
        self.encode = lru_cache(_REMEMBERED)(lambda text: model.encode(prefix + text))
        self.encode(_PROBE)
        files = [file, *sorted(file.parent.glob(f"{file.name}?data*")), folder / "tokenizer.json"]
        self.name = source + _digest(files, f"{pooling} {prefix}")


def _is_on_hub(given: str) -> bool:
    return bool(_ON_HUB.fullmatch(given)) and not Path(given).exists()


def _from_hub(repository: str) -> Encoder:
    if repository == MINILM.repository:
        return MINILM
    try:
        folder, file = download_model(repository, _MODEL_FILES)
    except NotReady as error:
        raise UsageError(f"The encoder is no folder here, and {error}") from error
    with _LOADING.get():
        return _open_download(repository, folder, file)


@lru_cache(maxsize=8)
def _open_download(repository: str, folder: Path, file: Path) -> Encoder:
    try:
        prefix = _default_prefix(folder) or _prefix_for_likeness(folder)
        return _Folder(folder, file, prefix, f"hub:{repository}#")
    except Exception as error:
        raise UsageError(
            f"The encoder {repository}, which is in {folder}, cannot be used: {error}"
        ) from error


@lru_cache(maxsize=8)  # Teams share a model, which is large.
def _open_folder(path: Path) -> Encoder:
    if not path.exists():
        raise UsageError(f"The encoder {path} does not exist. Give a folder that holds an ONNX model.")
    homes = [path] if path.is_dir() else path.parents[:2]
    folder = next((each for each in homes if (each / "tokenizer.json").is_file()), None)
    if not folder:
        raise UsageError(f"The encoder {path} has no tokenizer.json.")
    found = [path] if path.is_file() else sorted([*path.glob("*.onnx"), *path.glob("onnx/*.onnx")])
    usual = [path / name for name in _MODEL_FILES if path / name in found]
    if not usual and len(found) != 1:
        advice = f"Name one of {[each.name for each in found]}" if found else "Export the model to ONNX"
        raise UsageError(f"The encoder {path} has no model.onnx. {advice}.")
    try:
        return _Folder(folder, (usual or found)[0], _default_prefix(folder), "onnx/")
    except Exception as error:
        raise UsageError(f"The encoder {path} cannot be used: {error}") from error


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _default_prefix(folder: Path) -> str:
    settings = _json(folder / "config_sentence_transformers.json")
    return str(settings.get("prompts", {}).get(settings.get("default_prompt_name"), ""))


def _prefix_for_likeness(folder: Path) -> str:
    """For a model that was never trained on a bare text, the prefix with which to compare two requests."""
    named = _json(folder / "config_sentence_transformers.json").get("prompts", {})
    prompts: dict[str, str] = {task.casefold(): prompt for task, prompt in named.items()}
    for task in _PROMPTS_FOR_LIKENESS:
        if prompts.get(task):
            return prompts[task]
    if prompts.get("document") or prompts.get("passage"):
        return prompts.get("query", "")
    card = folder / "README.md"  # The E5 family says so only there.
    said = card.read_bytes() if card.is_file() else b""
    return "query: " if b'"query: "' in said and b'"passage: "' in said else ""


def _pooling(config: dict[str, Any]) -> str:
    """Older releases of sentence-transformers have a flag for each mode, and newer ones name it."""
    flagged = [
        key.removeprefix("pooling_mode_").partition("_token")[0]
        for key, value in config.items()
        if key.startswith("pooling_mode_") and value is True
    ]
    named = config.get("pooling_mode") or flagged or "mean"
    mode = named if isinstance(named, str) else " and ".join(named)
    if mode not in _POOLINGS:
        raise ValueError(f"it pools by {mode}, and not by one of {', '.join(_POOLINGS)}")
    return mode


def _digest(files: Iterable[Path], settings: str) -> str:
    whole = hashlib.sha256(settings.encode())
    for path in files:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:16]


class _Function:
    """Named by what it returns, since two models may stand behind the same line of code."""

    def __init__(self, function: Callable[[str], ArrayLike]) -> None:
        self._function = function
        self.encode = lru_cache(_REMEMBERED)(self._encode)
        try:
            vector = self._encode(_PROBE)
        except Exception as error:
            raise UsageError(f"The encoder failed on a sample text: {error!r}") from error
        # Which side of 32 fixed planes the vector lies on. Rounding on another machine seldom changes that.
        planes = np.frombuffer(hashlib.shake_128(b"planes").digest(64 * vector.size), "<i2").reshape(32, -1)
        self.name = f"function/{vector.size}/{np.packbits(planes @ vector > 0).tobytes().hex()}"

    def _encode(self, text: str) -> Vector:
        vector = np.asarray(self._function(text), np.float32).squeeze()
        if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
            raise ValueError("it must return one vector of finite numbers")
        return unit(vector)


def _identity(function: object) -> tuple[int, int]:
    """A bound method is a new object each time that it is named, and a callable may have no hash."""
    return id(getattr(function, "__self__", None)), id(getattr(function, "__func__", function))


@cached(LRUCache(8), key=_identity, lock=lock_held_across_forks())
def _wrap(function: Callable[[str], ArrayLike]) -> Encoder:
    return _Function(function)


MINILM = MiniLM()
