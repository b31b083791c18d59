"""The folder that a request's paths must stay inside."""

from collections.abc import Sequence
from pathlib import Path

from whoknows import UsageError

MOST_FILES = 100
MOST_BYTES = 2**20


class Workspace:
    """Resolves paths within the folder `root`, following links.

    Raises:
        UsageError: `root` is not a folder.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        if not self.root.is_dir():
            raise UsageError(f"The workspace {root} is not a folder.")

    def folder(self, cwd: str) -> Path:
        """The real path of a folder that is given in full or from the workspace.

        Raises:
            UsageError: It is not a folder, or lies outside.
        """
        path = self._inside(self.root, cwd)
        if not path.is_dir():
            raise UsageError(f"The cwd {cwd!r} is not a folder.")
        return path

    def read(self, folder: Path, files: Sequence[str]) -> dict[Path, str]:
        """The text of each file by its real path. `files` are given in full or from `folder`.

        Raises:
            UsageError: One is missing, lies outside or is not UTF-8 text, or they are too many or too large.
        """
        if len(files) > MOST_FILES:
            raise UsageError(f"There are {len(files)} files, and the limit is {MOST_FILES}. Split the task.")
        texts, room = {}, MOST_BYTES
        for path, file in {self._inside(folder, file): file for file in files}.items():
            data = _read(path, file, room + 1)
            room -= len(data)
            if room < 0:
                raise UsageError(
                    f"The file {file!r} is too large: all files together may hold {MOST_BYTES >> 20} MiB."
                )
            texts[path] = _text(data, file)
        return texts

    def _inside(self, folder: Path, given: str) -> Path:
        try:
            path = (folder / given).resolve()
            # Before looking for it, so that an error tells nothing of what lies outside.
            if path.is_relative_to(self.root) and path.exists():
                return path
        except (OSError, RuntimeError, ValueError) as error:
            raise UsageError(f"The path {given!r:.200} cannot be followed: {error!s:.200}") from error
        if path.is_relative_to(self.root):
            raise UsageError(f"The path {given!r} does not exist in {folder}.")
        raise UsageError(f"The path {given!r:.200} leads outside the workspace, {self.root}.")


def _read(path: Path, file: str, size: int) -> bytes:
    if not path.is_file():  # Opening a pipe would wait for ever.
        raise UsageError(f"The path {file!r} is not a regular file. Name each file.")
    try:
        with path.open("rb") as stream:
            return stream.read(size)
    except OSError as error:
        raise UsageError(f"The file {file!r} cannot be read: {error.strerror}.") from error


def _text(data: bytes, file: str) -> str:
    if b"\0" in data:
        raise UsageError(f"The file {file!r} is binary. Only UTF-8 text can be sent.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"The file {file!r} is binary, or not saved as UTF-8 text.") from error
