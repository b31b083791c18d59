"""Runs one program on one task, with no shell, and leaves nothing of it behind."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from tempfile import TemporaryFile
from typing import IO

import psutil

from whoknows import WhoknowsError
from whoknows.queue import HOPS_VARIABLE, Job, Limits

_WATCHDOG = Path(__file__).with_name("watchdog.py")
_MOST_OUTPUT = 4 * Limits().size  # In bytes. More than this cannot be a result that the queue would keep.
_MOST_LOG = 256 * 2**20
_TAIL = 4096

_EVERY_PROGRAM = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_*"),
    *("XDG_*_HOME", "XDG_*_DIR", "XDG_*_DIRS"),
    # How an interpreter finds its libraries.
    *("LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONHOME", "NODE_PATH", "JAVA_HOME"),
    # Without these, work would go round the proxy that the user chose.
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    # Windows.
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERNAME", "USERPROFILE"),
    *("HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES*", "PROCESSOR_*"),
)
# With the inspector's token, a program could approve work, and delegate through the webhook.
_NO_PROGRAM = "WHOKNOWS_TOKEN"


class TargetError(WhoknowsError):
    """A target could not do the work. The message is for the caller, once keys are masked in it."""


def inherited(named: Iterable[str]) -> dict[str, str]:
    """The variables that any program needs, and those `named`, in which `*` stands for any letters."""
    patterns = [pattern.upper() for pattern in (*_EVERY_PROGRAM, *named)]
    return {
        name: value
        for name, value in os.environ.items()
        if name != _NO_PROGRAM and any(fnmatchcase(name.upper(), pattern) for pattern in patterns)
    }


def is_delegated() -> bool:
    """Whether this process is part of delegated work.

    Ancestors count, because an MCP client passes few of its variables on to the servers that it starts.
    """
    for process in (psutil.Process(), *psutil.Process().parents()):
        with suppress(psutil.Error):
            if process.environ().get(HOPS_VARIABLE, "0") not in ("", "0"):
                return True
    return False


def locate(program: str) -> str:
    """The full path of a program.

    Raises:
        TargetError: It is not on the PATH.
    """
    if found := shutil.which(program):
        return str(Path(found).absolute())
    raise TargetError(f"The program {program} is not installed, or not on the server's PATH.")


def run_program(command: Sequence[str], prompt: str, job: Job, cwd: Path, env: Mapping[str, str]) -> str:
    """Run `command` in `cwd`, with `prompt` as its input and no variables but `env`, and return its output.

    Raises:
        TargetError: It could not start, ended with a status other than 0, or printed too much.
    """
    # Files, not pipes: nothing blocks on a program that does not read, or on a child that outlives it.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        try:
            process = Popen(
                [locate(command[0]), *command[1:]],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=cwd,
                env={**env, "PWD": str(cwd), **job.env},
                start_new_session=True,
            )
        except OSError as error:
            raise TargetError(f"The program {command[0]} could not be started: {error.strerror}.") from error
        _supervise(process, job, stdout, stderr)
        if _size(stdout) > _MOST_OUTPUT or _size(stderr) > _MOST_LOG:
            raise TargetError("The program printed far more than a result may hold.")
        if process.returncode:
            said = _read(stderr, _TAIL) or _read(stdout, _TAIL)
            raise TargetError(f"The program ended with status {process.returncode}. {said}")
        return _read(stdout, _MOST_OUTPUT)


def _supervise(process: Popen[bytes], job: Job, stdout: IO[bytes], stderr: IO[bytes]) -> None:
    watchdog = [sys.executable, "-P", str(_WATCHDOG), str(process.pid)]
    try:
        # In a session of its own, or it would die with a server whose whole group is killed.
        with Popen(watchdog, stdin=PIPE, stdout=DEVNULL, start_new_session=True) as guard:
            while not job.cancelled and _size(stdout) <= _MOST_OUTPUT and _size(stderr) <= _MOST_LOG:
                with suppress(TimeoutExpired):
                    process.wait(0.05)
                    break
            assert guard.stdin
            guard.stdin.close()
            with suppress(TimeoutExpired):  # Until it is waited for, the watchdog takes it to be alive.
                process.wait(5)
    finally:
        process.kill()
        process.wait()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _read(file: IO[bytes], most: int) -> str:
    """The file's text or, if it is longer than `most` bytes, its last lines."""
    if file.seek(max(0, _size(file) - most)):
        file.readline()  # Half a line could hold half a key, which no mask would find.
    return file.read().decode("utf-8-sig", errors="replace").rstrip("\r\n")
