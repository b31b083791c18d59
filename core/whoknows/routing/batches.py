"""What a warm-up asks a model to write, and how its replies are read. Nothing here does I/O."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from pydantic_core import from_json

from whoknows.directory.priors import NOBODY
from whoknows.fold.names import resolve, without_reasoning
from whoknows.fold.transcript import clip, digest
from whoknows.store.examples import Examples
from whoknows.store.rosters import Profile

_FEWEST, _MOST, _IN_ALL = 12, 50, 600  # examples for a member. In a large team each has less ground to cover.
_ROSTER, _LONGEST = 16_000, 500
_LISTED = re.compile(r'^\s*(?:(?:[-*•]|\d+[.)])\s+|(?="))(.+?),?\s*$', re.MULTILINE)
_OPENS_JSON = re.compile(r"[\[{]")
_MOST_VALUES = 200
# The names that models give the fields when they write each example as an object.
_TEXT_FIELD = re.compile("request|message|text|query|question|utterance|example|prompt|input|content")
_MEMBER_FIELD = re.compile("member|agent|route|assign|target|destination|^to$|_to$|^name$")
_VARY = (
    "Write them as real users would, in the language that they are likely to write in. Vary the subject, "
    "length, tone and wording. Do not name any member."
)


@dataclass(frozen=True, slots=True)
class Batch:
    """The examples that one call writes."""

    kind: Literal["member", "instructions", "nobody"]
    member: str
    basis: str
    """The text that they are written from. They are written again only if that changes."""

    @property
    def id(self) -> str:
        return digest(self.kind, self.member, *self.basis.replace("\0", " ").split())

    @property
    def label(self) -> str:
        return self.member or self.kind

    def prompt(self, profile: Profile) -> str:
        room = max(_ROSTER // len(profile.members), 60)
        roster = (
            f"- {m.name}: {clip(' '.join(m.description.split()), room, ' … ')}" for m in profile.members
        )
        count = min(max(_IN_ALL // len(profile.members), _FEWEST), _MOST)
        listed = "Reply with a JSON list of strings and nothing else."
        task = {
            "member": f"Write {count} different requests that should go to {self.member}, and to no other "
            f"member. Cover all of its work, which is: {clip(self.basis, 4000)}\n{_VARY} {listed}",
            "nobody": "Write 30 different messages that users might send and that are no member's work. Make "
            f"half of them close to the team's subjects. {_VARY} {listed}",
            "instructions": "Write up to 40 different requests that the instructions send to another member "
            f"than their subject alone would suggest. {_VARY} Reply with a JSON object and nothing else. Its "
            "keys are the members that the instructions name for them, and its values are lists of requests. "
            "If the instructions make no such exceptions, reply with {}.",
        }[self.kind]
        parts = ["A router sends each request to one member of this team:\n" + "\n".join(roster)]
        if profile.instructions:
            parts.append(f"The router's instructions:\n{profile.instructions}")
        return "\n\n".join([*parts, task])

    def read(self, reply: str, profile: Profile) -> Examples | None:
        """The examples in a model's reply, or None if it has none. One that was cut off keeps its start."""
        text, names = without_reasoning(reply), [member.name for member in profile.members]
        values = list(_json_values(text))
        found: defaultdict[str, list[str]] = defaultdict(list)
        for member, example in _examples_in(values, self.member, names):
            found[member].append(example)
        if self.kind == "instructions":
            return {member: _tidy(texts) for member, texts in found.items()} if values else None
        listed = _LISTED.findall(text)
        texts = _tidy(found.get(self.member, [])) or _tidy(listed if len(listed) > 3 and not found else [])
        return {self.member: texts} if texts else None


def batches(profile: Profile) -> list[Batch]:
    wanted = [Batch("member", member.name, member.description) for member in profile.members]
    if profile.instructions.strip():
        wanted.append(Batch("instructions", NOBODY, profile.instructions))
    return [*wanted, Batch("nobody", NOBODY, "")]


def current_examples(profile: Profile, written: Mapping[str, Examples]) -> Examples:
    """Those of the `written` batches that fit the team as it is now, by member."""
    examples: defaultdict[str, list[str]] = defaultdict(list)
    for batch in batches(profile):
        for member, texts in written.get(batch.id, {}).items():
            examples[member] += texts
    return dict(examples)


def _json_values(text: str) -> Iterator[object]:
    """Each list or object in a text, whatever stands between them."""
    end = 0
    for opening in islice(_OPENS_JSON.finditer(text), _MOST_VALUES):
        if opening.start() >= end:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value, length = _value_at_start(text[opening.start() :])
                end = opening.start() + length
                yield value


def _value_at_start(text: str) -> tuple[object, int]:
    """With its length. It may be JSON, or have Python's quotes and last commas, or be cut off."""
    with suppress(ValueError):
        return json.JSONDecoder(strict=False).raw_decode(text)
    closed = text[: max(text.rfind("]"), text.rfind("}")) + 1]
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(closed), len(closed)
    return from_json(text, allow_partial=True), len(text)


def _examples_in(value: object, member: str, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each request and whose it is. That is `member`, unless a key or a field around it names another."""
    if isinstance(value, str):
        yield member, value
    elif isinstance(value, list | set):
        for each in value:
            yield from _examples_in(each, member, names)
    elif isinstance(value, dict):
        fields = {str(key).casefold(): each for key, each in value.items()}
        for key in [key for key in fields if _MEMBER_FIELD.search(key)]:
            if isinstance(fields[key], str) and (named := resolve(fields[key], names)):
                member = named
                del fields[key]
        for key in _keys_of_requests(fields, names):
            yield from _examples_in(fields[key], resolve(key, names) or member, names)


def _keys_of_requests(fields: Mapping[str, object], names: Sequence[str]) -> list[str]:
    """Beside a request, an object may hold an id, a tone, a reason or an answer."""
    texts = {key: each for key, each in fields.items() if isinstance(each, str)}
    nested = [key for key, each in fields.items() if isinstance(each, list | dict)]
    if any(resolve(key, names) for key in fields):
        return [key for key in fields if key in nested or resolve(key, names)]
    if lists := [key for key in nested if _TEXT_FIELD.search(key)]:
        return lists
    if numbered := [key for key in texts if key[-1:].isdigit()]:
        return numbered
    named = [key for key in texts if _TEXT_FIELD.search(key)]
    if nested and not named:
        return nested
    if not texts or "error" in fields:
        return []
    return [max(named or texts, key=lambda key: len(texts[key]))]


def _tidy(texts: Iterable[str]) -> list[str]:
    bare = (text.strip(' \n"') for text in texts)
    distinct = dict.fromkeys(clip(text, _LONGEST, " ") for text in bare if text)
    return list(distinct)[: 2 * _MOST]
