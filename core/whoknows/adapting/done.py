"""What has been done in a conversation. A rule such as "verify the customer first" turns on it.

No list of words can tell a tool's yes from its no, so a tool is listed with its answer: "verify (approved)"
is not "verify (denied)". Prose, such as a member's reply, differs every time, and counts only as a no or not.
"""

import ast
import json
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from cachetools import LRUCache

from whoknows.adapting.tasks import text_in
from whoknows.fold.amounts import has_number
from whoknows.fold.transcript import Translated, read_transcript
from whoknows.fold.turn import Conditions
from whoknows.store.forks import lock_held_across_forks

Chat = Sequence[Mapping[str, Any] | None]
"""OpenAI-style chat messages, with None for one to skip."""
_A_NUMBER = "a number"
"""Listed beside the tools if any of them has returned one."""

_CONVERSATIONS = 4096
_ANSWER_WORDS = 4
"""A text of more words than this, numbers and capitalised words aside, is prose."""
_SHORT_PROSE = 200
_LONGEST_RECORD = 20_000
_WORD = re.compile(r"\w+(?:[@.'’+-]\w+)*")
_NAMES_SOMEONE = re.compile(r"name|address|^(?:customer|user|holder|owner)$|(?:^|_)id$", re.IGNORECASE)
_NO = re.compile(
    r"""^\W*(?:\w+\W+){0,3}(?:no|not|wrong)\b
      | \b(?:false|invalid|incorrect|unverified|unsuccessful|unauthori[sz]ed|ineligible|mismatch
           |failed|failure|pending|denied|declined|refused|rejected|b?locked|expired
           |cancell?ed|suspended|revoked|banned)\b
      | (?:not|n['’]t|unable\ to)\ (?:\w+\ ){0,3}(?:verif|match|authenticat|authori[sz])""",
    re.IGNORECASE | re.VERBOSE,
)


def tools_done(chat: Chat, start: int = 0, members: Collection[str] = ()) -> frozenset[str]:
    """The tools that have run without failing in `chat`, from the message at `start` on, with their answers.

    The result of a tool that has the name of one of `members` is that member's reply. Numbers are left out
    of the answers, and one more item says whether there were any.
    """
    chat, done = read_once(chat), set()
    for index in range(start, len(chat)):
        message = chat[index]
        if not message or message.get("role") not in ("tool", "function") or message.get("is_error") is True:
            continue
        content = message.get("content")
        text = content if isinstance(content, str) else read_transcript([message], ())[0].text
        if not _reports_failure(text[:_SHORT_PROSE]):
            for name in _tools_behind(chat, index, message):
                done.add(_listed(name, _gist(text) if name in members else _answer(text[:_LONGEST_RECORD])))
            if has_number(text[:_LONGEST_RECORD]):
                done.add(_A_NUMBER)
    return frozenset(done)


def conditions_after(done: Collection[str]) -> Conditions:
    """Those that come of what `tools_done` has found."""
    return Conditions(done=frozenset(done) - {_A_NUMBER}, has_number=_A_NUMBER in done)


def members_heard(chat: Chat, start: int = 0, members: Collection[str] = ()) -> frozenset[str]:
    """Those of `members` who have replied in `chat`, from the message at `start` on."""
    messages = filter(None, (chat[index] for index in range(start, len(chat))))
    return frozenset(
        _listed(each["name"], _gist(text_in(each.get("content"))))
        for each in messages
        if each.get("role") == "assistant" and each.get("name") in members and not each.get("tool_calls")
    )


def read_once(chat: Chat) -> Chat:
    """A view that keeps what it has translated. Each result leads back to its call through the others."""
    return Translated(range(len(chat)), cache(chat.__getitem__))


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


def _listed(name: str, answer: str) -> str:
    return f"{name} ({answer})" if answer else name


@lru_cache(maxsize=8192)
def _reports_failure(opening: str) -> bool:
    """Cached, like `_answer`, since some hosts have all read on each turn."""
    return read_transcript([{"role": "tool", "content": opening}], ())[0].failed


@lru_cache(maxsize=1024)
def _answer(result: str) -> str:
    """What a tool's result says, without the numbers and addresses that differ from user to user."""
    if result.lstrip().startswith(("{", "[")):
        for parse in (json.loads, ast.literal_eval):  # Some hosts pass on a result's `repr`.
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return ", ".join(sorted({*_facts(parse(result.strip()))}))
    return _wording(result)


def _facts(value: object, keys: tuple[str, ...] = ()) -> Iterator[str]:
    """A record's flags and short texts, each under the keys that lead to it."""
    path = ".".join(key for key in keys if not _is_particular(key))
    if isinstance(value, bool) or not value:
        yield f"{path}: {str(value).lower()}"
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _facts(inner, (*keys, str(key)))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _facts(inner, keys)
    elif isinstance(value, str):
        names_someone = keys and _NAMES_SOMEONE.search(keys[-1])
        if not names_someone and (wording := _wording(value)):
            yield f"{path}: {wording}"


def _wording(text: str) -> str:
    """The words of a short answer, or else the gist.

    A capitalised word may be a name, but it counts, since nothing tells "Ada Lovelace" from "High Risk".
    """
    if len(text) > _SHORT_PROSE:
        return ""
    words = [word for word in _WORD.findall(text) if not _is_particular(word)]
    is_prose = len([word for word in words[1:] if not word.istitle()]) >= _ANSWER_WORDS
    return _gist(text) if is_prose else " ".join(words).lower()


def _is_particular(word: str) -> bool:
    """Whether it is an address or a number. A lone 0 may well mean no."""
    return word != "0" and ("@" in word or any(map(str.isdigit, word)))


def _gist(prose: str) -> str:
    return "no" if len(prose) <= _SHORT_PROSE and _NO.search(prose) else ""


class SoFar:
    """What `read` finds in a chat, remembered by message id, so that a long one is not read on each turn."""

    def __init__(self, read: Callable[[Chat, int], frozenset[str]]) -> None:
        self._read = read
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
        done = before | self._read(chat, start)
        if marks and marks[0][1] == len(chat) - 1:
            with self._lock:
                self._known[marks[0]] = done
        return done
