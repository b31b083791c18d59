"""What has been done in a conversation. A rule such as "verify the customer first" turns on it."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from cachetools import LRUCache

from whoknows.fold.transcript import read_transcript
from whoknows.store.forks import lock_held_across_forks

Chat = Sequence[Mapping[str, Any] | None]
"""OpenAI-style chat messages, with None for one to skip."""

_CONVERSATIONS = 4096
_VERDICT = 200
"""The length up to which a result may be a tool's yes or no."""
_FLAG = re.compile(r"\b(?:true|false)\b", re.IGNORECASE)
_NO = re.compile(r"\W*(?:\w+\W+){0,3}(?:no|not|invalid|incorrect|wrong|unverified|mismatch)\b", re.IGNORECASE)


def tools_done(chat: Chat, start: int = 0) -> frozenset[str]:
    """The tools that have succeeded in `chat`, from the message at `start` on.

    A tool that works but answers no, as with `{"verified": false}`, is listed with that answer, and so is
    never taken for one that answered yes.
    """
    done = set()
    for index in range(start, len(chat)):
        if not (message := chat[index]) or message.get("role") not in ("tool", "function"):
            continue
        content = message.get("content")
        if not isinstance(content, str):
            content = read_transcript([message], ())[0].text
        verdict = _verdict(content[: _VERDICT + 1])
        if verdict is not None and message.get("is_error") is not True:
            done |= {name + verdict for name in _tools_behind(chat, index, message)}
    return frozenset(done)


def calls_before(chat: Chat, index: int) -> Sequence[Mapping[str, Any]]:
    """The tool calls of the message that the result at `index` answers."""
    for earlier in range(index - 1, -1, -1):
        if (message := chat[earlier]) and message.get("role") not in ("tool", "function"):
            return message.get("tool_calls") or ()
    return ()


def call_behind(chat: Chat, index: int) -> Mapping[str, Any] | None:
    """The tool call whose result is at `index`, if the two share an id."""
    wanted = (chat[index] or {}).get("tool_call_id")
    return next((call for call in calls_before(chat, index) if wanted and call.get("id") == wanted), None)


def _tools_behind(chat: Chat, index: int, result: Mapping[str, Any]) -> list[str]:
    """The tool that a result names as its `tool`, or else whose call it answers, or else all that it may."""
    if tool := result.get("tool"):
        return [tool]
    call = call_behind(chat, index)
    calls = [call] if call else calls_before(chat, index) or [result]
    return [str(each.get("function", each).get("name") or "") for each in calls]


@lru_cache(maxsize=8192)
def _verdict(text: str) -> str | None:
    """None if the result reports a failure. Cached, since some hosts have all read on each turn."""
    if read_transcript([{"role": "tool", "content": text}], ())[0].failed:
        return None
    if len(text) > _VERDICT:
        return ""
    flags = [flag.lower() for flag in _FLAG.findall(text)]
    if "false" in flags:
        return f" ({', '.join(flags)})"
    return " (no)" if _NO.match(text) else ""


class DoneSoFar:
    """`tools_done`, remembered by message id, so that a long conversation is not read again on each turn."""

    def __init__(self) -> None:
        self._known: LRUCache[Hashable, frozenset[str]] = LRUCache(_CONVERSATIONS)
        self._lock = lock_held_across_forks()

    def of(self, chat: Chat, conversation: str | None) -> frozenset[str]:
        marks, start, before = [], 0, frozenset[str]()
        for index in reversed(range(len(chat))):
            # A host's ids may be unique only within a conversation.
            if not (conversation and (message := chat[index]) and message.get("id")):
                continue
            marks.append((conversation, index, message["id"]))
            with self._lock:
                known = self._known.get(marks[-1])
            if known is not None:
                start, before = index + 1, known
                break
        done = before | tools_done(chat, start)
        if marks and marks[0][1] == len(chat) - 1:
            with self._lock:
                self._known[marks[0]] = done
        return done
