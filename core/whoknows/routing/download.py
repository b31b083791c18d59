"""Gets a model's files into the Hugging Face cache, without holding up a turn.

The hub's client runs in a process of its own. In a thread it would import its HTTP library while the
program's other threads run, and `openai` fails on finding that library half imported. A process can also
finish after a short script has ended, and leaves no lock held in a fork.
"""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whoknows.errors import WhoknowsError
from whoknows.store.forks import PerProcess

log = logging.getLogger("whoknows")

PATIENCE = 4.0
"""Seconds from the start of the first download until no turn waits for it."""
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 3600.0

_CHOSEN = "chosen.txt"
"""In the folder of a model from the hub, it names the ONNX file. It is written once all have arrived."""


class NotReady(WhoknowsError):
    """The encoder's model has not arrived yet. A later call may succeed."""


@dataclass
class _Attempt:
    """The thread that waits for a download in the background."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    thread: threading.Thread | None = None


class Download:
    """Some files of one revision of a repository on the hub."""

    def __init__(self, repository: str, revision: str, names: Sequence[str]) -> None:
        self._repository, self._revision, self._names = repository, revision, names
        self._wait_until: float | None = None
        self._retry_at, self._pause = 0.0, FIRST_PAUSE
        self._is_damaged = False
        self._attempt = PerProcess(_Attempt)

    def files(self) -> list[Path]:
        """Where the files are. If they are missing, a download goes on in the background.

        Raises:
            NotReady: They have not arrived.
        """
        if not self._has_arrived():
            self._wait_until = self._wait_until or time.monotonic() + PATIENCE
            if thread := self._start_if_due():
                thread.join(max(self._wait_until - time.monotonic(), 0))
            if not self._has_arrived():
                raise NotReady(f"{self._repository} has not been downloaded yet.")
        return self._paths()

    def fetch(self) -> list[Path]:
        """As `files`, but wait for the download, and say why it failed."""
        if not self._has_arrived():
            force = "force" if self._is_damaged else ""
            _fetch("files", _cache(), self._repository, self._revision, force, *self._names)
            self._is_damaged = False
        return self._paths()

    def reject(self, error: Exception) -> NotReady:
        """Note that the files could not be loaded, so that they are fetched again after a pause."""
        self._is_damaged = True
        failure = NotReady(f"{self._repository} could not be loaded: {error}")
        self._back_off(failure)
        return failure

    def _start_if_due(self) -> threading.Thread | None:
        attempt = self._attempt.get()
        with attempt.lock:
            is_running = attempt.thread and attempt.thread.is_alive()
            if not is_running and time.monotonic() >= self._retry_at:
                attempt.thread = threading.Thread(target=self._try, name="whoknows download", daemon=True)
                attempt.thread.start()
            return attempt.thread

    def _try(self) -> None:
        try:
            self.fetch()
        except (NotReady, OSError) as error:
            self._back_off(error)

    def _back_off(self, error: Exception) -> None:
        log.warning("N-grams work alone for now. %s", error)
        self._retry_at = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def _has_arrived(self) -> bool:
        return not self._is_damaged and all(map(os.path.isfile, self._paths()))

    def _paths(self) -> list[Path]:
        """By the cache's documented layout, because the client's own look-up imports its HTTP library."""
        snapshot = _cache() / f"models--{self._repository.replace('/', '--')}" / "snapshots" / self._revision
        return [snapshot / name for name in self._names]


def download_model(repository: str, preferred: Sequence[str]) -> tuple[Path, Path]:
    """A folder with a model from the hub, and its ONNX file. The hub is asked only once.

    Args:
        repository: As "owner/model".
        preferred: The names that the file may have, the best first.

    Raises:
        NotReady: It cannot be downloaded, or has no such file. The message says why.
    """
    from huggingface_hub.constants import HF_ASSETS_CACHE

    folder = Path(HF_ASSETS_CACHE, "whoknows", repository.replace("/", "--"))
    if not (folder / _CHOSEN).is_file():
        name = _fetch("model", folder, repository, *preferred)
        draft = folder / f"{_CHOSEN}.{os.getpid()}.{threading.get_ident()}"
        draft.write_text(name, "utf-8")
        draft.replace(folder / _CHOSEN)
    return folder, folder / (folder / _CHOSEN).read_text("utf-8")


def _fetch(job: str, place: Path, repository: str, *arguments: str) -> str:
    """Run `fetch.py`, and return what it printed."""
    if getattr(sys, "frozen", False):  # Its sys.executable would start the application again.
        raise NotReady("A bundled application cannot download a model. Give it `encoder=FOLDER`.")
    ended = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("fetch.py"), job, place, repository, *arguments],
        env={
            "HF_HUB_DISABLE_TELEMETRY": "1",
            **os.environ,
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path))),
        },
        input=b"",
        capture_output=True,
    )
    if ended.returncode:
        raise NotReady(f"{repository} could not be downloaded: {_last_line(ended.stderr)}")
    return _last_line(ended.stdout)


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]


def _cache() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)
