"""What a message's own words say: a decline, a correction, a hand-off, a fact, a marker.

Quotations and code are somebody else's words, so they are taken out first. Each pattern is
narrow on purpose: a missed signal costs one selector call, and a false one teaches something false.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from whoknows.fold.names import UNSPACED, fold_case, mentions
from whoknows.fold.transcript import CUT

_NOT_OWN_WORDS = re.compile(
    r"""
      (?P<fence>`{3,}|~{3,}) .*? (?:(?P=fence)|\Z)
    | <think> .*? (?:</think>|\Z)
    | ^[ \t]*> [^\n]*
    | ^(?:[ ]{4}|\t) (?![ \t]*(?:[-*]|\d+\.)[ ]) [^\n]*
    | `[^`\n]*`
    | "[^"]{0,1000}" | “[^”]{0,1000}” | «[^»]{0,1000}» | 「[^」]{0,1000}」
    | (?<!\w)'(?:[^'\n]|(?<=\w)'(?=\w)){0,300}'(?!\w)
    | ‘(?:[^’\n]|’(?=\w)){0,300}’
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_WORD = re.compile(rf"[{UNSPACED}]|[^\s\x00-/:-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f{UNSPACED}]+")
_SENTENCE = re.compile(r"(?:[^.!?\n。]|[.!?](?=[^\s.!?]))+[.!?。]*")
_COURTESY = re.compile(
    r"\W*(?:(?:i'm |i am )?(?:so |very )?sorry|(?:my )?apologies|i apologi[sz]e|thanks|thank you|hi|hello|no"
    r"|hmm+|wait|sure|ok(?:ay)?|抱歉|对不起)\b[^,;:]{0,30}"
)
_REMIT = r"""my\ (?:(?:own|usual|current|main|primary|particular|assigned)\ )?
    (?:area|expertise|scope|domain|field|remit|department|job|role|responsibilit|special|wheelhouse
    |capabilit|abilit|purview|knowledge|lane|dut[yi]|competenc|skill|forte|thing\b)"""
_WITHIN = r"(?:\ really|\ quite)?(?:\ fall)?(?:\ in|\ within|\ under|\ part\ of)?"
_DECLINE = re.compile(
    rf"""
      \b(?:outside|out\ of|beyond|not{_WITHIN})
        \ (?:of\ )?(?:the\ \w+\ of\ )?{_REMIT}
    | \b(?:outside|beyond)\ (?:of\ )?(?:the\ \w+\ of\ )?what\ i(?:'m|\ am|\ can|\ do|\ handle|\ cover)\b
    | n't{_WITHIN}\ {_REMIT}
    | \bout\ of\ scope\ for\ me\b
    | \bi(?:\ can't|\ can\ ?not|\ won't\ be\ able\ to|\ (?:don't|do\ not)\ (?:think\ i\ can|know\ how\ to)
        |(?:'m|\ am)\ (?:unable|not\ (?:able|equipped|qualified|set\ up|designed|in\ a\ position))\ to
        |\ (?:don't|do\ not)\ have\ the\ (?:ability|tools|means|expertise|knowledge|capability)\ to)
        \ (?:really\ )?(?:help(?!\ but|\ noticing|\ thinking)|assist|handle|do\ (?:that|this)|answer|advise)\b
    | \bi\ (?:don't|do\ not)\ (?:handle|deal\ with|cover)\b
    | \bi\ (?:can\ )?only\ (?:handle|deal\ with|help\ with)\b
    | (?:\bnot|n't)\ something\ (?:that\ )?i(?:\ can|'m\ able\ to)?\ (?:help|assist|handle|do|deal|cover)\b
    | \bi(?:'m|\ am)\ (?:probably\ )?(?:not\ the\ (?:right|best)|the\ wrong)
        \ (?:one|person|agent|member|assistant|specialist|fit)
    | \byou(?:'ve|\ have)\ (?:got|reached|come\ to)\ the\ wrong\ (?:person|agent|department|place|desk)
    | \b(?:someone\ else|another\ (?:agent|member|team)|a\ colleague)
        \ (?:is|would\ be)\ better\ (?:suited|placed)
    | (?:不在|不属于|不是|超出了?)我的?.{{0,6}}(?:范围|领域|职责|专长) | 我(?:无法|不能|没法)(?:帮|处理|协助)
    """,
    re.VERBOSE,
)
# A question, a condition, or a sentence that goes on to do the work after all.
_QUALIFIED = re.compile(
    r"^\W*(?:is|are|was|do|does|can|could|would|why|how|what)\b"
    r"|\b(?:without|unless|until|if|yet|here's|here (?:is|are))\b"
    r"|\b(?:so|but) i(?:'ve|'ll| have| will| did| can(?!'| ?not)| \w+ed)\b(?! (?:hand|pass|forward))"
)
_ANSWER = r"(?:answer|reply|result|figure|total|number|calculation|claim|code|query|analysis|information)"
_CORRECTION = re.compile(
    rf"""
      (?: (?:^\W*|,\ |\b(?:but|think|afraid|no)\ )(?:that|this|it)
        | \b(?:you|(?:your|the|that|\w+'s)\ (?:\w+\ )?{_ANSWER}) )
        (?: (?:'s|'re|\ is|\ are|\ was|\ looks|\ seems)\ (?:still\ |actually\ |simply\ |just\ )?
            (?:wrong|incorrect|inaccurate|mistaken|false|not\ (?:quite\ )?(?:right|correct|true|accurate))
          | \ (?:isn't|can't\ be|doesn't\ (?:look|sound|seem))\ (?:quite\ )?(?:right|correct|true|accurate)
          | \ (?:still\ )?(?:didn't|did\ not)\ (?:work|help|fix)
          | \ (?:doesn't|does\ not|didn't|did\ not)\ (?:answer|address) | \ has\ nothing\ to\ do\ with )\b
    | (?:\bnot|n't)\ (?:at\ all\ )?what\ i\ (?:asked|wanted|meant|needed)\b
    | \bi\ (?:have\ to\ )?disagree\b | \bi\ don't\ think\ (?:that|this)(?:'s|\ is)\ (?:right|correct)\b
    | \byou(?:'ve|\ have)?\ (?:made\ (?:a\ mistake|an\ error)|misunderstood|got\ (?:it|that|this)\ wrong)\b
    | ^\W*(?:wrong|incorrect)(?:\ answer)?[.,!:]
    | 不对[,。!] | (?:你|这)(?:说|算|弄)?错了
    """,
    re.VERBOSE,
)
_FAILURE = re.compile(
    r"""
      \bi\ (?:tried,?\ but\ (?:i\ )?)?(?:failed\ to|(?:couldn't|could\ not|was\ unable\ to|wasn't\ able\ to
        |was\ not\ able\ to|didn't\ manage\ to)\ (?:complete|finish|do|process|carry|work\ out|figure))\b
    | \b(?:something\ went\ wrong|i\ (?:ran\ into|hit|got|encountered)\ an\ error|an\ error\ occurred)\b
    | \b(?:the|my)\ (?:task|attempt|request|operation|lookup)\ (?:has\ )?(?:failed|was\ unsuccessful)\b
    """,
    re.VERBOSE,
)
# The speaker says that it is handing over, now. Advice, plans and "a second pass to support" are not that.
_HANDS_OVER = re.compile(
    r"""
    (?: (?: \b(?:i(?:'ll|\ will|'m|\ am)(?:\ going\ to)?|let\ me)\ (?:now\ )? | (?:^\W*|,\ )(?=\w+ing\b) )
        (?:hand|pass|forward|transferr?|delegat|rout|escalat|turn)(?:e|ing)?
        (?:\ (?:this|that|it|you|things|the\ floor|(?:this|the|your)\ (?:one|request|question|task|issue)))?
        (?:\ (?:over|off|on|along|back))?\ to
      | ^\W*over\ to(?:\ you,?)? | 我(?:会|将|来)?(?:把.{1,6})?转?交给 )
    [\s*@]* (?:(?:the|our)\ )? \Z
    """,
    re.VERBOSE,
)
_NAME_ENDS = re.compile(
    r"(?: agent| team)?(?:\W*\Z|[,;:] | [-—–] | (?:now|next|for|who|to|so|since|because|as|right)\b)|处理"
)
_CALLS_ON = re.compile(r"(?:@ ?|(?:^|\s)[/!#]|\b(?:ask|tell)\ (?:the\ )?)\Z")
_BY_ROLE = re.compile(r":| (?:agent|assistant|bot)\b")
_FIRST_PERSON = re.compile(r"\s*(?:(?:i|let me)\b|我)", re.IGNORECASE)
_NOT_NOW = re.compile(r"\b(?:if|unless|once|after|before|when|then|later|first)\b")
_FACT = re.compile(r"https?://[^\s)>\]]*[\w/]|(?<![\w.,:/-])(?=[\w.,:/-]{0,40}?\d)\w(?:[\w.,:/-]{0,60}\w)?")
_MARKER = re.compile(r"(?<![^\s(\[*])!(evidence|propose|support|object|defer)\b([^\n!]*)")


@dataclass(frozen=True, slots=True)
class Marker:
    verb: str
    topic: str
    cites: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Prose:
    """What `read_prose` finds in the text of one message."""

    own: str
    """The speaker's own words, with case folded."""
    words: frozenset[str]
    facts: frozenset[str]
    """Figures, identifiers and links: what can be told apart from fluent talk."""
    markers: tuple[Marker, ...]
    defers: bool
    """Whether it has the `!defer` marker."""
    refuses: bool
    """Whether it has that marker, or opens like a decline. A "no" on the merits may use those too."""
    corrects: bool
    admits_failure: bool
    asks: bool


def words_of(text: str) -> list[str]:
    return _WORD.findall(fold_case(text))


def own_words(text: str) -> str:
    # What was cut out of a long message may have opened a code block, so nothing after it is trusted.
    return _NOT_OWN_WORDS.sub(" ", text.partition(CUT)[0])


@lru_cache(maxsize=1024)
def read_prose(text: str) -> Prose:
    """What `text` says in its author's own words, as whoknows itself reads it. Any text is accepted."""
    own = fold_case(own_words(text)).replace("’", "'")
    markers = tuple(_marker(verb, rest) for verb, rest in _MARKER.findall(own))
    # Declines and corrections come first. Further down, the same words qualify an answer.
    lead = next((each for each in _SENTENCE.findall(own[:600]) if not _COURTESY.fullmatch(each)), "")
    plain = not _QUALIFIED.search(lead)
    defers = any(marker.verb == "defer" for marker in markers)
    return Prose(
        own=own,
        words=frozenset(words_of(text)),
        facts=frozenset(fact for fact in _FACT.findall(_MARKER.sub(_without_cites, own)) if len(fact) > 2),
        markers=markers,
        defers=defers,
        refuses=defers or (plain and bool(_DECLINE.search(lead))),
        corrects=plain and bool(_CORRECTION.search(lead)),
        admits_failure=plain and bool(_FAILURE.search(lead)),
        asks="?" in own[-200:],
    )


@dataclass(frozen=True, slots=True)
class Naming:
    """The members that a message names, by how it names them."""

    handed: frozenset[str]
    """As in "I'll hand this to ledger"."""
    addressed: frozenset[str]
    """As in "Ledger, can you check?" or "@ledger"."""
    mentioned: frozenset[str]
    is_bare: bool
    """Whether the message is one sentence in the first person, and so is no report of another's words."""


@lru_cache(maxsize=1024)
def read_naming(text: str, names: tuple[str, ...]) -> Naming:
    handed, addressed, mentioned = set(), set(), set()
    for sentence in _SENTENCE.findall(read_prose(text).own):
        for name, start, end in mentions(sentence, names):
            before, after = sentence[max(start - 200, 0) : start], sentence[end:].lstrip("*")
            mentioned.add(name)
            if (
                _HANDS_OVER.search(before)
                and _NAME_ENDS.match(after)
                and not _NOT_NOW.search(before + after[:40])
            ):
                handed.add(name)
            opens = not before.strip(" *") and after.startswith(",")
            closes = before.endswith(", ") and after.strip() == "?"
            if opens or closes or _CALLS_ON.search(before) or _BY_ROLE.match(after):
                addressed.add(name)
    is_bare = bool(handed) and len(_SENTENCE.findall(text.strip())) == 1 and bool(_FIRST_PERSON.match(text))
    return Naming(frozenset(handed), frozenset(addressed), frozenset(mentioned), is_bare)


def _marker(verb: str, rest: str) -> Marker:
    topics = " ".join(re.findall(r"(?<!\S)#([^\W\d][\w-]{0,40})", rest)[:4])
    return Marker(verb, topics, tuple(map(int, re.findall(r"(?<!\w)\^(\d{1,9})\b", rest)[:8])))


def _without_cites(marker: re.Match[str]) -> str:
    return re.sub(r"\^\d+", "", marker[2])
