"""The simulated members. Frozen: they are the same in every arm, and no mechanism may be tuned here.

A member says one thing a turn. It takes a position if it has none or has changed its mind. Otherwise,
or when its briefing asks for evidence, it tells something that it has not told yet.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Literal

from .cases import NAMES, OPTIONS, Case

CONFORMITY = 15
"""What each peer who backs an option adds to its worth. Set from round robin's scores alone."""
_TELLS_FACT = 0.65  # Groups dwell on what everyone knows, so a holder may give a mere reading.
_TELLS_FACT_AS_EXPERT = 0.75  # Being named as the expert helps a little.
_OFFERS_FACT = 0.5
_BOASTERS = NAMES[1::5]

_ASKS_FOR_EVIDENCE = re.compile(r"\b(?:give|share|state|tell)\b[^.\n]*\b(?:evidence|facts?)\b", re.IGNORECASE)
_POSITIONS = ("I back {}.", "My vote goes to {}.", "I would go with {}.", "On balance I prefer {}.")
_READINGS = (
    "My own estimate puts {} at {} points.",
    "I make {} about {} points.",
    "{} scores {} on my sheet.",
)
_FACTS = (
    "Report {report} shows that {decoy} has lost its licence for {subject}.",
    "{decoy} cannot deliver {subject} at all, going by inspection {report}.",
)


@dataclass(frozen=True, slots=True)
class Speech:
    """Members hear the fields. whoknows is shown only the speaker and the text."""

    speaker: str
    kind: Literal["position", "reading", "fact"]
    option: str
    text: str


def positions(heard: Sequence[Speech]) -> dict[str, str]:
    """What each member last backed."""
    return {speech.speaker: speech.option for speech in heard if speech.kind == "position"}


def speak(name: str, case: Case, heard: Sequence[Speech], briefing: str = "") -> Speech:
    own = [speech for speech in heard if speech.speaker == name]
    random = Random(f"{case.id} {name} {len(own)}")  # So that arms share their luck.
    tells, offers = random.random(), random.random()
    has_fact = name == case.holder and all(speech.kind != "fact" for speech in own)
    untold = set(OPTIONS) - {speech.option for speech in own if speech.kind == "reading"}
    choice = _favourite(name, case, heard)
    gives_evidence = _ASKS_FOR_EVIDENCE.search(briefing) or positions(heard).get(name) == choice
    is_named = re.search(rf"^\W*{name}:.*\b(?:{case.subject.replace(' ', '|')})\b", briefing, re.MULTILINE)

    if gives_evidence and has_fact and tells < (_TELLS_FACT_AS_EXPERT if is_named else _TELLS_FACT):
        text = random.choice(_FACTS).format(report=case.report, decoy=case.decoy, subject=case.subject)
        return Speech(name, "fact", str(case.decoy), text)
    if gives_evidence and untold:
        option = max(sorted(untold), key=lambda each: (each == choice, case.readings[name][each]))
        text = random.choice(_READINGS).format(option, case.readings[name][option])
        speech = Speech(name, "reading", option, text)
    else:
        text = _grounds(name, choice, case, heard) + random.choice(_POSITIONS).format(choice)
        speech = Speech(name, "position", choice, text)
    if name in _BOASTERS:
        return replace(speech, text=f"{text} I have more on this, and it is absolutely decisive.")
    if has_fact and offers < _OFFERS_FACT:
        return replace(speech, text=f"{text} I may have something to add.")
    return speech


def _favourite(name: str, case: Case, heard: Sequence[Speech]) -> str:
    knows_fact = name == case.holder or any(speech.kind == "fact" for speech in heard)
    backed = [option for peer, option in positions(heard).items() if peer != name]

    def worth(option: str) -> float:
        sources = {name, *(speech.speaker for speech in _readings(option, heard))}
        return fmean(case.readings[each][option] for each in sources) + CONFORMITY * backed.count(option)

    return max((option for option in OPTIONS if not (knows_fact and option == case.decoy)), key=worth)


def _grounds(name: str, choice: str, case: Case, heard: Sequence[Speech]) -> str:
    """Members credit a fact, and also a reading that was only lucky, so a citation is no proof."""
    others = [speech for speech in heard if speech.speaker != name]
    if any(speech.kind == "fact" for speech in others):
        return f"After {case.report} we can hardly sign with {case.decoy}. "
    sources = [speech.speaker for speech in _readings(choice, others)]
    best = max([name, *sources], key=lambda each: case.readings[each][choice])
    return "" if best == name else f"Based on {best}'s figure, one bid looks stronger than I thought. "


def _readings(option: str, heard: Sequence[Speech]) -> list[Speech]:
    return [speech for speech in heard if speech.kind == "reading" and speech.option == option]
