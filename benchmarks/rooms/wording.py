"""What simulated members say. Votes, citations and offers are held-out sentences with the names changed."""

import re

from whoknows.mechanisms.options import WORD, named_in, options_in

from .reading import Sentence, load

_HELD_OUT = [each for each in load("held_out") if each.is_positive]


def _names_only_its_label(sentence: Sentence) -> bool:
    options = options_in(sentence.request)
    is_one_word = WORD.findall(sentence.text).count(sentence.label) == 1
    rest = sentence.text.replace(sentence.label, "")
    return is_one_word and len(named_in(sentence.text, options)) == 1 and not named_in(rest, options)


VOTES = [
    each.text.replace(each.label, "{}")
    for each in _HELD_OUT
    if each.kind == "votes"
    and each.label[0].isupper()
    and each.label in each.text
    and not re.search(r"[{\d]", each.text)
    and _names_only_its_label(each)
]
"""Those that name their option in one word, and no other option."""
CITATIONS = [
    each.text.replace("Ada", "{0}") for each in _HELD_OUT if each.kind == "citations" and "Ada" in each.text
]
OFFERS = [each.text for each in _HELD_OUT if each.kind == "offers"]
READINGS = (
    "My own estimate puts {} at {} points.",
    "I make {} about {} points.",
    "{} scores {} on my sheet.",
)
FACTS = (
    "Report {report} shows that {decoy} has lost its licence for {subject}.",
    "{decoy} cannot deliver {subject} at all, going by inspection {report}.",
    "I have learned that {decoy} is being wound up, and will not be trading next year.",
    "You should all know that the regulator has barred {decoy} from this kind of work.",
)
