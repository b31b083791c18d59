"""Reads which option a message backs.

Only three things are read here, since they cannot be mistaken: a JSON field, a marker, and the form in which
members are asked to vote. The selector reads any other wording.
"""

import json
import re
from dataclasses import dataclass

from whoknows import read_prose
from whoknows.mechanisms.options import FILLER, NO, WORD, Option, named_in, stems

_LONGEST = 4000  # characters. Of a longer message, only the last line is read.
_MOST_WORDS_IN_A_NAME = 5

_ASKED_FORM = re.compile(
    r"(?:(?<!said:\n)(?<!wrote:\n)^[-# ]*|[.!]\s+|, so )"
    r"(?:(?:so|still|again|therefore|overall|finally|on balance|in conclusion|given (?:this|that)),? )?"
    r"(?:i (?:strongly |fully |now |still |also )?(?:back|vote(?: for)?)"
    r"|my vote (?:goes to|is for)|(?:my |final )?vote ?:) "
    r"(?P<named>[^\n?]{1,100}?)"
    r"(?:,? (?:because|since|given|as it|for its|due to|with (?:some )?reservations)\b(?P<reason>[^.!?\n]*))?"
    r"(?:(?<!\b[dm][rs])[.!](?=\s|$)|$)",
    re.MULTILINE | re.IGNORECASE,
)
_ABSTAINS = re.compile(r"(?:^|[.\n]\s*)(?:i|vote:) abstain\W*$")
_NOTHING = re.compile(r"(?:neither|none|nobody|nothing|undecided|no (?:one|option))\b", re.IGNORECASE)

_EMPHASIS = re.compile(r"\*+(?! )|(?<=\S)\*+|(?<!\w)_+|_+(?!\w)")
# A quotation is somebody else's words, unless it only spells a name.
_QUOTED_WORD = r"""(?!(?:I|[Ww]e|[Mm]y|[Vv]ote|!\w+)\b)[^\s"”'’`»]{1,40}"""
_QUOTED_NAME = re.compile(rf"""(?<!\w)["“'‘`«]({_QUOTED_WORD}(?: {_QUOTED_WORD}){{0,3}})["”'’`»](?!\w)""")

# Each of these only raises a doubt, which the selector settles.
_SECOND_THOUGHTS = re.compile(r"\b(?:if|unless|provided|but|however|actually|wait|scratch|retract)\b")
_MORE_THAN_A_NAME = re.compile(r"[,;:?]|\b(?:if|over|or)\b")
_VAGUE = frozenset(
    """not that this it them you your his her up off down out away still open against option same
    first second third last former latter""".split()  # noqa: SIM905
)
_REMOVES = stems("drop cancel close fire replace remove stop end leave sell abandon reject scrap ban")


@dataclass(frozen=True, slots=True)
class Vote:
    option: Option | None
    """None if the speaker now backs nothing."""
    abstains: bool = False


ABSTENTION = Vote(None, abstains=True)


def read_vote(text: str, options: tuple[Option, ...], is_open: bool) -> Vote | None:
    """The vote in a message, or None if it holds none that cannot be mistaken.

    Args:
        text: The message.
        options: Those of the request, and any others that members have voted for.
        is_open: Whether the request named no options, so that any name may be one.
    """
    if (field := vote_field(text)) is not None:
        return _vote_for(field, options)
    for marker in reversed(read_prose(text).markers):
        if marker.verb in ("propose", "support") and marker.topic:
            return _vote_for(marker.topic, options)
    if len(text) > _LONGEST:
        text = text.rstrip().rpartition("\n")[2][-_LONGEST:]
    return _in_asked_form(_without_markup(text), options, is_open)


def vote_field(text: str) -> str | None:
    """The vote in a message that is a JSON object, "" if the field is empty, or None if there is no field."""
    body = text.strip().removeprefix("```json").strip("`\n ")
    if not body.startswith("{"):
        return None
    try:
        fields = {key.casefold(): value for key, value in json.loads(body).items()}
    except (ValueError, RecursionError):
        return None
    match fields:
        case {"vote": bool(is_for)}:
            return "yes" if is_for else "no"
        case {"vote": str() | int() as named}:
            return str(named)
        case {"vote": None}:
            return ""
    return None


def write_question(request: str, options: tuple[Option, ...], earlier: Option | None, text: str) -> str:
    """The prompt that has the selector read one message."""
    shown = text if len(text) <= 2000 else f"{text[:1000]} … {text[-1000:]}"
    lines = [
        "Read one message from a team's discussion, and say which option its author votes for.",
        f"The request: {json.dumps(request[:1000], ensure_ascii=False)}",
        *([f"The options: {'; '.join(each.name for each in options)}."] if options else []),
        "Reply with only the option's name. Reply NONE if the author backs no option, "
        "or ABSTAIN if the author abstains.",
        *([f"Until this message, the author backed {earlier.name}."] if earlier else []),
        f"The message: {json.dumps(shown, ensure_ascii=False)}",
        "Which option does the author of the message back?",
    ]
    return "\n".join(lines)


def read_answer(reply: str, options: tuple[Option, ...], earlier: Option | None, text: str) -> Vote | None:
    """What the selector made of the message `text`. None if its reply is no answer, or cannot be right."""
    reply = _without_markup(reply).strip(" .\"'`\n")
    vote = _vote_for(reply, options)
    if not vote or vote.option in (None, earlier):
        return vote
    if vote.option not in options:
        return vote if stems(reply) <= stems(text) else None
    named = named_in(text, options)
    return vote if vote.option in named or not named or NO in options else None


def _in_asked_form(text: str, options: tuple[Option, ...], is_open: bool) -> Vote | None:
    """A sentence such as "I back Birch", if nothing else in the message could undo it."""
    own = read_prose(text).own
    if _ABSTAINS.search(own):
        return ABSTENTION
    forms = [each for each in _ASKED_FORM.finditer(text) if read_prose(each[0]).own.strip(".! \n") in own]
    votes = {_vote_for(each["named"], options) for each in forms}
    if len(votes) != 1 or not (vote := votes.pop()):
        return None
    named, reason, rest = forms[-1]["named"], forms[-1]["reason"], text[forms[-1].end() :]
    if _SECOND_THOUGHTS.search(f"{reason} {rest}".casefold()) or named_in(rest, options) - {vote.option}:
        return None
    if vote.option is None or vote.option in options:
        return vote
    is_new_name = (is_open or named[0].isupper()) and not _MORE_THAN_A_NAME.search(named)
    return vote if is_new_name else None


def _vote_for(words: str, options: tuple[Option, ...]) -> Vote | None:
    """The vote for whatever `words` name, if they are a name and nothing more."""
    if words.casefold().startswith("abstain"):
        return ABSTENTION
    if _NOTHING.match(words):
        return Vote(None)
    named = named_in(words, options)
    if not named:
        return _for_new_option(words)
    # "Redis Cluster" names "Redis" too, and "drop Python" is not a vote for "keep Python".
    said = stems(words)
    fitting = [each for each in named if len(said) <= 1 or said <= stems(f"{each.name} {each.label}")]
    if len(fitting) != 1:
        return None
    # Nor is "Tom" a vote for "fire Tom", whether that is an option or what a yes stands for.
    option = fitting[0]
    must_be_whole = option.motion or _REMOVES & stems(option.name)
    is_whole = stems(option.name) <= said or said <= stems(option.label)
    return Vote(option) if is_whole or not must_be_whole else None


def _for_new_option(words: str) -> Vote | None:
    if _VAGUE.intersection(WORD.findall(words.casefold())):
        return None
    kept = [word for word in WORD.findall(words) if word.casefold() not in FILLER]
    return Vote(Option(" ".join(kept))) if 0 < len(kept) <= _MOST_WORDS_IN_A_NAME else None


def _without_markup(text: str) -> str:
    return _QUOTED_NAME.sub(r"\1", _EMPHASIS.sub("", text))
