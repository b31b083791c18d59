"""Reads the end of a chat into bounded values, however long the chat and however odd its messages."""

import hashlib
import re
import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, overload

from whoknows.fold.masks import mask

Role = Literal["user", "member", "tool"]

WINDOW = 48
"""How many of the latest messages are read."""
LOOK_BACK = 400
"""How far before the window the user's last message is looked for."""
MESSAGE_LIMIT = 8000
"""How many characters of a message are read: three quarters from its start, the rest from its end."""
CUT = "\n[…]\n"
_MOST_PARTS = 64
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "member"), "member"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_SYSTEM_ROLES = ("system", "developer")
_TEXT_PARTS = (None, "text", "input_text", "output_text", "tool_result")

# Code executors speak as members, but what they say is a program's output.
_EXIT_CODE = re.compile(r"exitcode: (-?\d+)")
# Most hosts do not flag a failed result. One that failed says so at once.
_TOOL_ERROR = re.compile(
    r"""
      \W*(?: [a-z]*(?:error|exception)(?:\ ?[:!(\]-]|\.?$|\ (?:executing|calling|while|occurred|code|\d))
           | traceback\ \(most | (?:failed|unable)\ to\b | could\ not\b | no\ such\b | unauthori[sz]ed\b
           | http\ [45]\d\d\b | [45]\d\d:?\ (?:bad|forbidden|internal|not|service|too|unauthori)
           | (?:[a-z]+\ ){0,3}(?:failed|not\ found|timed\ out|denied)(?:\ ?[:.!(-]|$|\ (?:with|after|for)\b) )
    | \{ .{0,80}? (?<=["']) (?: (?:success|ok)\W+false | status(?:_code)?\W+(?:[45]\d\d\b|error|fail)
                              | error["']:\ ?(?!null|none|false|0|""|''|\[\]|\{\})\S )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_GLIMPSE = reprlib.Repr()
_GLIMPSE.maxlevel, _GLIMPSE.maxstring, _GLIMPSE.maxdict, _GLIMPSE.maxlist = 3, MESSAGE_LIMIT, 16, 16


@dataclass(frozen=True, slots=True)
class Message:
    """One message, as hooks see it."""

    id: str
    number: int
    """Its place in the transcript, from 1: the N of a `^N` marker."""
    role: Role
    speaker: str | None
    """The member who wrote it, if it is on the roster."""
    text: str
    calls: tuple[str, ...] = ()
    """The tools that it calls."""
    arguments: str = ""
    """A digest of what it calls them with."""
    failed: bool = False
    handoff: str | None = None
    """The member to whom the host says that it hands over."""
    declined: bool = False
    """Whether the host says that the speaker declined the work."""
    attachments: tuple[str, ...] = ()
    """The types of the parts of a user's message that are not text, such as "image_url"."""
    key: str = ""
    """As `id`, but made from the masked text and without the arguments. Only this one is stored."""


class Translated(Sequence[Any]):
    """A host's messages, each turned into a chat message only when it is read.

    whoknows reads only the two ends of a transcript, so an adapter that passes this view costs
    as little after ten thousand messages as after ten. `translate` returns None for one to skip.
    """

    def __init__(self, messages: Sequence[Any], translate: Callable[[Any], object]) -> None:
        self._messages, self._translate, self._length = messages, translate, len(messages)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(self._length)[index]]
        return self._translate(self._messages[range(self._length)[index]])


def read_transcript(chat: Sequence[object], names: Collection[str]) -> tuple[Message, ...]:
    """The latest messages, after the user's last one if that lies before them."""
    start = max(len(chat) - WINDOW, 0)
    recent = [(index, chat[index]) for index in range(start, len(chat))]
    if start and not any(_role(raw, names) == "user" for _, raw in recent):
        earlier = (*range(start - 1, max(start - LOOK_BACK, 0), -1), *range(min(start, 3)))
        asked = ((index, raw) for index in earlier if _role(raw := chat[index], names) == "user")
        recent[:0] = islice(asked, 1)
    messages: list[Message] = []
    for index, raw in recent:
        if message := _read(raw, index + 1, messages[-1] if messages else None, names):
            messages.append(message)
    return tuple(messages)


def read_system(chat: Sequence[object]) -> str:
    """The system messages that open the chat or are among its latest."""
    places = sorted({*range(min(len(chat), 4)), *range(max(len(chat) - WINDOW, 0), len(chat))})
    found = (raw for place in places if _given_role(raw := chat[place]) in _SYSTEM_ROLES)
    texts = dict.fromkeys(clip(_text(_field(raw, "content")), MESSAGE_LIMIT).strip() for raw in found)
    return _clean(clip("\n".join(filter(None, texts)), MESSAGE_LIMIT))[0]


def opening(chat: Sequence[object]) -> tuple[str, bool]:
    """What stands in for a conversation's id, and whether the host gave it as its first message's."""
    for index in range(min(len(chat), WINDOW)):
        if message := _read(raw := chat[index], 0, None, ()):
            given = _label(_field(raw, "id"))
            return given or message.key, bool(given)
    return "", False


def digest(*parts: object) -> str:
    text = "\0".join(map(str, parts))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


def clip(text: str, limit: int, cut: str = CUT) -> str:
    """At most `limit` characters of `text`. Requests come first and conclusions last, so both ends stay."""
    if len(text) <= limit:
        return text
    tail = limit // 4
    return text[: limit - tail - len(cut)] + cut + text[-tail:]


def _read(raw: object, number: int, previous: Message | None, names: Collection[str]) -> Message | None:
    if isinstance(raw, str):
        raw = {"role": "user", "content": raw}
    if not (role := _role(raw, names)):
        return None
    name = _label(_field(raw, "name"))
    text, fingerprint, masked = _clean(
        clip(_text(_field(raw, "content")) or _text(_field(raw, "refusal")), MESSAGE_LIMIT)
    )
    speaker = name if name in names else None
    failed = _field(raw, "is_error") is True
    if role == "tool":
        failed = failed or bool(_TOOL_ERROR.match(" ".join(text[:200].split())))
        # The name on a result is the executor's or the tool's. In the second case the caller ran it.
        speaker = speaker or (previous.speaker if previous else None)
    elif role == "member" and (exit_code := _EXIT_CODE.match(text)):
        role, failed = "tool", exit_code[1] != "0"
    # A user's message may come straight from a request's body, so none of its fields steers the turn.
    is_user = role == "user"
    calls, arguments = ((), "") if is_user else _calls(raw)
    # Without the host's id, a message is known by what it says and what it follows.
    given = _label(_field(raw, "id"))
    _, before, masked_before = _clean(previous.text) if previous else (None, None, None)
    return Message(
        id=digest(given or before, role, name, fingerprint, *calls, arguments),
        key=digest(given or masked_before, role, name, masked, *calls, ""),
        number=number,
        role=role,
        speaker=speaker,
        text=text,
        calls=calls,
        arguments=arguments,
        failed=failed,
        handoff=None if is_user else _label(_field(raw, "handoff")),
        declined=_field(raw, "declined") is True or bool(_label(_field(raw, "refusal"))),
        attachments=_attachments(_field(raw, "content")) if is_user else (),
    )


def _role(raw: object, names: Collection[str]) -> Role | None:
    """None for a message to skip. A role that is unknown, such as "customer", is a user's."""
    if raw is None or (given := _given_role(raw)) in _SYSTEM_ROLES:
        return None
    return _ROLES.get(given) or ("member" if not given and _label(_field(raw, "name")) in names else "user")


def _given_role(raw: object) -> str:
    return (_label(_field(raw, "role")) or "").strip().lower()


def _attachments(content: object) -> tuple[str, ...]:
    parts = content[:_MOST_PARTS] if isinstance(content, list | tuple) else ()
    types = (_label(_field(part, "type")) for part in parts)
    return tuple(dict.fromkeys(clip(kind, 40, "…") for kind in types if kind and kind not in _TEXT_PARTS))


@lru_cache(maxsize=1024)
def _clean(text: str) -> tuple[str, str, str]:
    """The text without the lone surrogates that no encoder or model accepts, its digest, and its mask's."""
    return text.encode(errors="replace").decode(), digest(text), digest(mask(text))


def _text(content: object, depth: int = 0) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, int | float):
        return str(content) if abs(content) < 1e100 else ""
    if content is None or depth > 2:
        return ""
    if isinstance(content, list | tuple):
        parts = (clip(_text(part, depth + 1), MESSAGE_LIMIT) for part in content[:_MOST_PARTS])
        return "\n".join(filter(None, parts))
    return _text(_field(content, "text"), depth + 1) or _text(_field(content, "content"), depth + 1)


def _calls(raw: object) -> tuple[tuple[str, ...], str]:
    """The names of the tools that a message calls, and a digest of their arguments."""
    calls = _field(raw, "tool_calls")
    if not isinstance(calls, list | tuple):
        calls = [_field(raw, "function_call")]
    named: list[tuple[str, object]] = []
    for call in calls[:_MOST_PARTS]:
        inner = _field(call, "function")
        function = call if inner is None else inner
        if name := _label(_field(function, "name")):
            named.append((name, function))
    arguments = (_GLIMPSE.repr(_field(each, key)) for _, each in named for key in ("arguments", "args"))
    return tuple(name for name, _ in named), digest(*arguments) if named else ""


def _label(value: object) -> str | None:
    return value[:500] if isinstance(value, str) and value else None


def _field(raw: object, name: str) -> object:
    return raw.get(name) if isinstance(raw, dict | Mapping) else getattr(raw, name, None)
