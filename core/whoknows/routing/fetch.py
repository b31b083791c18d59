"""The program that downloads a model. `download.py` runs this file by its path, in a process of its own."""

import os
import sys
import threading
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import hf_hub_download, metadata_load, model_info
from huggingface_hub.errors import HfHubHTTPError

_SETTINGS = ("modules.json", "*_Pooling/config.json", "config_sentence_transformers.json")
_BACKGROUND_LIMIT = 600  # seconds


def fetch_files(cache: str, repository: str, revision: str, force: str, *names: str) -> None:
    """Put some files into the hub's cache. Nobody may be waiting, so this must end by itself."""
    timer = threading.Timer(_BACKGROUND_LIMIT, _give_up)
    timer.daemon = True
    timer.start()
    for name in names:
        hf_hub_download(repository, name, revision=revision, cache_dir=cache, force_download=bool(force))


def fetch_model(folder: str, repository: str, *preferred: str) -> None:
    """Put one ONNX file of a model into `folder`, with all that says how to use it. Prints its name."""
    revision, names = _listing(repository)
    graphs = [name for name in preferred if name in names] or _matching(names, "*.onnx")
    if not graphs:
        sys.exit(
            'it has no ONNX form. Name a copy that has one, or export it with "sentence-transformers[onnx]"'
        )
    if graphs[0] not in preferred and len(graphs) > 1:
        sys.exit(f"it has no model.onnx. Download it, and give the path of one of {graphs}")
    if "tokenizer.json" not in names:
        sys.exit("it has no tokenizer.json")
    for name in _matching(names, "tokenizer.json", "README.md", *_SETTINGS, graphs[0], f"{graphs[0]}?data*"):
        hf_hub_download(repository, name, revision=revision, local_dir=folder)
    if not _matching(names, *_SETTINGS) and "README.md" in names:
        _fetch_settings_of_original(Path(folder))
    print(graphs[0])


def _fetch_settings_of_original(folder: Path) -> None:
    """A copy made for Transformers.js does not say how to pool. The model that its card names does."""
    original = (metadata_load(folder / "README.md") or {}).get("base_model")
    if isinstance(original, list) and len(original) == 1:
        original = original[0]
    if not isinstance(original, str):
        return
    try:
        revision, names = _listing(original)
        for name in _matching(names, *_SETTINGS, "README.md"):
            hf_hub_download(original, name, revision=revision, local_dir=folder)
    except HfHubHTTPError as error:
        if error.response.status_code not in (401, 403, 404):  # One that is gated or gone has nothing to add.
            raise


def _listing(repository: str) -> tuple[str | None, list[str]]:
    info = model_info(repository, timeout=30)
    return info.sha, [each.rfilename for each in info.siblings or ()]


def _matching(names: list[str], *patterns: str) -> list[str]:
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]


def _give_up() -> None:
    print("it took more than ten minutes", file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    try:
        if job == "model":
            fetch_model(*arguments)
        else:
            fetch_files(*arguments)
    except Exception as error:
        sys.exit(" ".join(str(error).split()))
