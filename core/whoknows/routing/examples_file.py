"""A warm-up's examples as a JSON file that a person can edit and keep with the code."""

import json
import uuid
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from whoknows.directory.priors import NOBODY
from whoknows.errors import UsageError
from whoknows.routing.batches import Batch, batches
from whoknows.store.examples import Examples
from whoknows.store.rosters import Profile


class NotSaved(UsageError):
    """The file cannot be written. The store has the examples all the same."""


class _Member(BaseModel, extra="forbid"):
    description: str | None = None
    """What the examples were written from. Without it, they hold for any description."""
    examples: list[str]


class _Instructions(BaseModel, extra="forbid"):
    text: str | None = None
    examples: dict[str, list[str]]


class _File(BaseModel, extra="forbid"):
    members: dict[str, _Member] = {}
    instructions: _Instructions | None = None
    nobody: list[str] | None = None


def read_examples(path: Path, profile: Profile) -> dict[str, Examples]:
    """The file's batches by id, without those that were written from another description or instructions."""
    file, descriptions = _parse(path), {member.name: member.description for member in profile.members}
    named = {*file.members, *(file.instructions.examples if file.instructions else ())}
    if unknown := sorted(named - descriptions.keys() - {NOBODY}):
        raise UsageError(f"{path} has examples for {unknown}, but the members are {list(descriptions)}.")
    found: dict[Batch, Examples] = {}
    for name, each in file.members.items():
        basis = descriptions.get(name, "") if each.description is None else each.description
        found[Batch("member", name, basis)] = {name: each.examples}
    if told := file.instructions:
        basis = profile.instructions if told.text is None else told.text
        found[Batch("instructions", NOBODY, basis)] = told.examples
    if file.nobody is not None:
        found[Batch("nobody", NOBODY, "")] = {NOBODY: file.nobody}
    current = {batch.id for batch in batches(profile)}
    return {batch.id: examples for batch, examples in found.items() if batch.id in current}


def save_examples(path: Path, profile: Profile, written: Mapping[str, Examples]) -> None:
    """A file that has them all already is left as it is, so that it may be read-only."""
    kept = {batch: written[batch.id] for batch in batches(profile) if batch.id in written}
    if path.exists() and read_examples(path, profile).keys() == {batch.id for batch in kept}:
        return
    file = _File()
    for batch, examples in kept.items():
        if batch.kind == "member":
            file.members[batch.member] = _Member(description=batch.basis, examples=[*examples[batch.member]])
        elif batch.kind == "nobody":
            file.nobody = [*examples[NOBODY]]
        else:
            file.instructions = _Instructions.model_validate({"text": batch.basis, "examples": examples})
    text = json.dumps(file.model_dump(exclude_none=True), indent=2, ensure_ascii=False)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")  # Several workers may save at once.
    try:
        draft.write_text(f"{text}\n", "utf-8", "backslashreplace")
        draft.replace(path)
    except OSError as error:
        raise NotSaved(f"The examples are stored, but {path} cannot be written: {error.strerror}.") from error


def _parse(path: Path) -> _File:
    try:
        return _File.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "its top"
        raise UsageError(f"{path} is not a file of examples. At {where}: {fault['msg']}.") from error
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as JSON: {error}") from error
