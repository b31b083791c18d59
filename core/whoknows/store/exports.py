"""Moves teams between stores, by way of a file.

The file is a ZIP archive: a manifest, and a snapshot of each team as JSON. So every part has a checksum, a
file that was cut short has no directory, and only one team need be in memory at a time.

A snapshot has the members, settings, evidence, warm-up examples and plugins' budgets, and how risky the
latest turns were. It has no message text and no past decisions.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from whoknows.directory.features import CONTEXT
from whoknows.errors import UsageError
from whoknows.fold.traces import Kind
from whoknows.members import Member
from whoknows.store.database import Transaction, open_database
from whoknows.store.encoding import unpack_features
from whoknows.store.rosters import read_member, read_profile, team_names
from whoknows.store.snapshots import Snapshot, restore, take

File = str | os.PathLike[str]

VERSION = 2
"""Goes up with any change to `Snapshot`, or to the meaning of a column in it."""
_MANIFEST = "whoknows.json"
_ZIP = b"PK\x03\x04"
# A wrong byte in a header can look like encryption, another method, or a place before the file's start.
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, OSError, ValueError


class _Header(BaseModel):
    """What the manifest of every version has."""

    format: Literal["whoknows.teams"]
    version: int


class _Manifest(_Header):
    teams: list[str]


@dataclass(frozen=True, slots=True)
class Moved:
    """A team that was exported or imported."""

    name: str
    entries: int
    """Its picks, corrections and other pieces of evidence."""


def export_teams(
    file: File, store: File | None = None, *, names: Collection[str] = (), replace: bool = False
) -> list[Moved]:
    """Save what teams have learned to a file that only its owner can read. Workers may go on writing.

    Args:
        file: It appears whole or not at all.
        store: As for `Team`. It is only read.
        names: The teams. By default, all.
        replace: Whether an earlier export may be overwritten. No other file ever is.

    Returns:
        The teams that were saved.

    Raises:
        UsageError: The store has no such team, or the file exists or cannot be written.
        StoreError: The store cannot be read.
    """
    path, moved = Path(file).expanduser(), list[Moved]()
    if path.exists() and not (replace and _is_export(path)):
        remedy = (
            "Use `replace` to overwrite it" if _is_export(path) else "It is no export, so it is left alone"
        )
        raise UsageError(f"{path} exists already. {remedy}.")
    with closing(open_database(store, read_only=True)) as database:
        chosen = _choose(team_names(database), names, "The store")
        # The fastest level, since vectors hardly shrink further.
        with _draft_of(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
            for name in chosen:
                if snapshot := take(database, name):  # Unless it was pruned meanwhile.
                    archive.writestr(_part(len(moved)), snapshot.model_dump_json())
                    moved.append(Moved(name, len(snapshot.entries)))
            manifest = _Manifest(
                format="whoknows.teams", version=VERSION, teams=[each.name for each in moved]
            )
            archive.writestr(_MANIFEST, manifest.model_dump_json())
    return moved


def import_teams(
    file: File, store: File | None = None, *, names: Collection[str] = (), replace: bool = False
) -> list[Moved]:
    """Put exported teams into a store, all of them or none. Running teams take them up on their next turn.

    Args:
        file: What `export_teams` wrote.
        store: As for `Team`. It is made if need be.
        names: The teams. By default, all in the file.
        replace: Whether a team that the store has already may be replaced. All that it has learned is erased.

    Returns:
        The teams that were imported.

    Raises:
        UsageError: The file is damaged, cut short, newer or no export, it has no such team, or the store
            has one of the teams already.
        StoreError: The store cannot be written.
    """
    path = Path(file).expanduser()
    with _open(path) as archive:
        numbers = {name: number for number, name in enumerate(_read_manifest(archive, path).teams)}
        parts = {name: _part(numbers[name]) for name in _choose([*numbers], names, str(path))}
        # A first reading, so that a damaged file neither makes a store nor holds up its workers.
        moved = [Moved(name, len(snapshot.entries)) for name, snapshot in _snapshots(archive, parts, path)]

        def work(tx: Transaction) -> None:
            taken = sorted(name for (name,) in tx.execute("SELECT name FROM teams") if name in parts)
            if taken and not replace:
                raise UsageError(
                    f"The store has {taken[:20]} already. Use `replace` to erase what was learned there."
                )
            for name, snapshot in _snapshots(archive, parts, path):
                restore(tx, name, snapshot)

        with closing(open_database(store)) as database:
            database.write(work, erases=replace)
    return moved


def _choose(present: Sequence[str], names: Collection[str], where: str) -> list[str]:
    wanted = {names} if isinstance(names, str) else set(names)
    if missing := sorted(wanted - set(present)):
        raise UsageError(f"{where} has no team named {missing[0]!r}. It has {present[:20]}.")
    if not present:
        raise UsageError(f"{where} has no team.")
    return sorted(wanted or present)


def _part(number: int) -> str:
    """By number, because a team's name may be any text."""
    return f"teams/{number}.json"


@contextmanager
def _draft_of(path: Path) -> Iterator[IO[bytes]]:
    """A private file, which takes the place of `path` once it is whole and on disk."""
    try:
        with TemporaryDirectory(prefix=".whoknows-", dir=path.parent) as folder:
            (draft := Path(folder, "export")).touch(0o600)
            with draft.open("wb") as opened:
                yield opened
                opened.flush()
                os.fsync(opened.fileno())
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error


def _is_export(path: Path) -> bool:
    try:
        with _open(path) as archive:
            return _MANIFEST in archive.namelist()
    except UsageError:
        return False


def _open(path: Path) -> zipfile.ZipFile:
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a file.")
        with path.open("rb") as opened:
            start = opened.read(len(_ZIP))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    if not _ZIP.startswith(start):
        raise UsageError(f"{path} is not an export of teams. Make one with `whoknows export`.")
    if not zipfile.is_zipfile(path):
        raise UsageError(f"{path} is cut short: its end is missing. Copy or export it again.")
    with _reading(path):
        return zipfile.ZipFile(path)


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> _Manifest:
    if _MANIFEST not in archive.namelist():
        raise UsageError(f"{path} is not an export of teams, or is damaged: it has no {_MANIFEST}.")
    with _reading(path):
        text = archive.read(_MANIFEST)
        if (version := _Header.model_validate_json(text).version) <= VERSION:
            return _Manifest.model_validate_json(text)
    raise UsageError(
        f"{path} has version {version}, and this release reads up to {VERSION}. Upgrade whoknows."
    )


def _snapshots(
    archive: zipfile.ZipFile, parts: Mapping[str, str], path: Path
) -> Iterator[tuple[str, Snapshot]]:
    for name, part in parts.items():
        with _reading(path):
            snapshot = Snapshot.model_validate_json(archive.read(part))
        try:
            _check(name, snapshot)
        except (ValueError, TypeError, AttributeError) as error:
            raise UsageError(f"{path} is damaged: its team {name!r:.80} cannot be opened. {error}") from error
        yield name, snapshot


def _check(name: str, snapshot: Snapshot) -> None:
    """Read a snapshot's columns as a team would, or the store would take what no command can then open."""
    if not (name.strip() and name.isprintable()):
        raise ValueError("A team's name must be one line of text.")
    seated = [each for each in snapshot.members if each.place is not None]
    members = Member.roster([read_member(each.name, each.description, each.details) for each in seated])
    read_profile(name, members, snapshot.teams[0].settings)
    for wording in snapshot.wordings:
        TypeAdapter(dict[str, str]).validate_json(wording.descriptions)
    for batch in snapshot.examples:
        TypeAdapter(dict[str, list[str]]).validate_python(json.loads(batch.texts or "{}"))
    for entry in snapshot.entries:
        Kind(entry.kind)
    for request in snapshot.requests:
        if len(unpack_features(request.shape, None, request.vectors, "").context) != CONTEXT:
            raise ValueError("A request's features are cut short.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "the top of a part"
        raise UsageError(f"{path} is damaged. At {where}: {fault['msg']}.") from error
    except _DAMAGE as error:
        raise UsageError(f"{path} is damaged: {str(error) or 'a part ends too soon'}.") from error
