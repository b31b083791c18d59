"""Reads whoknows.toml. No error quotes a value, since a key may have been pasted in by mistake."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from whoknows import Member, UsageError
from whoknows_cli.targets.settings import Settings

MOST_BYTES = 64 * 1024
MOST_TARGETS = 100

# These mean "choose for me" to a delegation.
_RESERVED = ("auto", "any", "none", "null")
_AT = "-at-offset-"


def _check_name(name: str) -> str:
    if not (re.fullmatch(r"[^\s:>]{1,64}", name) and name.isprintable()):
        raise ValueError("A target's name has up to 64 characters, and no space, colon or >")
    if name.casefold() in _RESERVED:
        raise ValueError(f"A target cannot be named {', '.join(_RESERVED)}")
    return name


class Config(BaseModel):
    """The contents of whoknows.toml."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder: str | None = None
    """The text model by which `auto` chooses, written as for `--encoder`. A path starts from the file."""
    targets: dict[Annotated[str, AfterValidator(_check_name)], Settings] = Field({}, max_length=MOST_TARGETS)


def read_config(path: Path) -> Config:
    """Read the configuration at `path`.

    Raises:
        UsageError: It cannot be read, or has a mistake. The message gives the file, the line and the cause.
    """
    text = _read(path)

    def mistake(keys: Sequence[str], cause: str) -> UsageError:
        return UsageError(f"{path}, line {_line_of(keys, text)}: {'.'.join(keys)}: {cause.rstrip('.')}.")

    try:
        config = Config.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise mistake(*_explain(error)) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    names = list(config.targets)
    if _clash(names):
        for count, name in enumerate(names, 1):  # Find the first that clashes with those before it.
            if cause := _clash(names[:count]):
                raise mistake(["targets", name], cause)
    folder = path.resolve().parent
    targets = {name: _anchored(settings, folder) for name, settings in config.targets.items()}
    return config.model_copy(update={"targets": targets})


def _clash(names: Sequence[str]) -> str:
    """Why these cannot be the members of one team, or ''."""
    try:
        Member.roster(map(Member, names))
    except UsageError as error:
        return str(error)
    return ""


def _explain(error: ValidationError) -> tuple[list[str], str]:
    """The keys that lead to the first mistake, and its cause."""
    first = error.errors()[0]
    keys = [key for key in first["loc"] if isinstance(key, str) and key != "[key]"]
    if first["type"] == "extra_forbidden":
        known = Settings.model_fields if len(keys) > 1 else ["[targets.NAME]", "encoder"]
        return keys, f"There is no such setting. Use {', '.join(known)}"
    if first["type"] in ("model_type", "dict_type"):
        return keys, "Start each target with a line such as [targets.local]"
    return keys, first["msg"].removeprefix("Value error, ")


def _read(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"The configuration {path} cannot be read: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise UsageError(f"The configuration {path} is larger than {MOST_BYTES >> 10} KiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None


def _line_of(keys: Sequence[str], text: str) -> int:
    """Where a key is set. tomllib keeps no positions, so each use of its name is first tagged with one."""
    as_a_key = rf"""(?<![\w-]){re.escape(keys[-1])}(?=["']?[ \t]*[=.\]])"""
    with suppress(tomllib.TOMLDecodeError):
        tagged = tomllib.loads(re.sub(as_a_key, lambda match: f"{match[0]}{_AT}{match.start()}", text))
        found: list[tuple[str, Any]] = [("", tagged)]
        for key in keys:
            entries = (entry for _, table in found if isinstance(table, dict) for entry in table.items())
            found = [(name, value) for name, value in entries if name.partition(_AT)[0] == key]
        marks = [name.partition(_AT)[2] for name, _ in found]
        offsets = [int(mark) for mark in marks if mark.isdecimal()]
        if offsets:
            return text.count("\n", 0, min(offsets)) + 1
    return _line_of(keys[:-1], text) if len(keys) > 1 else 1


def _anchored(settings: Settings, folder: Path) -> Settings:
    """A command runs in the workspace, whose own `worker.py` must not stand in for the user's."""

    def anchor(argument: str) -> str:
        with suppress(OSError, RuntimeError):  # Too long for a path, or the home of no user.
            if (file := folder / Path(argument).expanduser()).is_file():
                return str(file)
        return argument

    command = settings.command
    return settings.model_copy(update={"command": command and [*map(anchor, command)]})
