"""Who knows, how surely, and why."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from whoknows.directory.assessment import Assessment, Lesson
from whoknows.directory.calibration import Calibration
from whoknows.directory.cues import CUES, Reading, read_cues
from whoknows.directory.echoes import Echoes
from whoknows.directory.features import Features, Occasion, Vector
from whoknows.directory.shelf import Neighbours, Shelf
from whoknows.directory.watch import Watch
from whoknows.fold.traces import Entry, Kind
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Form
from whoknows.fold.weights import Clock, Evidence, fold, prior_weight
from whoknows.names import FINISH

CUE_SET = digest(*CUES)
"""Tags stored lessons. Those made from other cues are worked out again from their features."""

_FEWEST_PICKS, _FEWEST_OF_A_FORM = 12, 5
# On a new subject, the chance of error may be at most the similarity to known requests, less this. The wary
# figure is for n-grams, which common phrases mislead, and for the gap that a change of duties leaves.
_FAMILIAR, _WARY = 0.12, 0.3
_FOLLOW_UPS = 4  # the turns that a wrong start costs in a dialogue
_USUAL_NOISE = 0.02  # up to this, what looks like the selector's noise is as likely the directory's error
_LEAST_OWN_RISK = 0.4  # the share of a risk that no noise excuses
_REDESCRIBED = 100  # picks within which a change is put down to the member's new description
_ECHOED = 0.03  # the most risk of a choice that is echoed, since an echo keeps none of the doubt
_MOST_CLUES, _MOST_REBUILT = 100, 300


class Directory:
    """A view of one team's entries, good until they age a step, a member changes or some are forgotten."""

    def __init__(self, priors: Mapping[str, Sequence[Features]], since: Mapping[str, int]) -> None:
        self.watch = Watch(since)
        self._shelf = Shelf()
        self.echoes = Echoes(self._shelf)
        self._by_words = [Calibration(occasion) for occasion in Occasion]
        self._by_meaning = [Calibration(occasion) for occasion in Occasion]
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)
        self._changes: list[Entry] = []
        self._features: dict[str, Features] = {}
        self._experience: Counter[str] = Counter()
        self._occasions: Counter[Occasion] = Counter()
        self._forms: Counter[Form] = Counter()
        self._random = Random(0)
        self._priors, self._since = priors, since
        self._descriptions = {name: self._put_priors(name) for name in priors}

    def entries(self, turn: str) -> Sequence[Entry]:
        return self._entries.get(turn, ())

    def learn(
        self,
        entries: Sequence[Entry],
        features: Mapping[str, Features],
        lessons: Mapping[str, Lesson],
        now: Clock,
    ) -> None:
        """Take in new entries, oldest first, with their requests' features and the picks' lessons."""
        self._features.update(features)
        for entry in entries:
            (self._changes if entry.kind is Kind.CHANGE else self._entries[entry.turn]).append(entry)
        touched = [each for turn in {entry.turn for entry in entries} for each in self.entries(turn)]
        learners = {entry.member for entry in self._changes}
        folded = fold([*touched, *self._changes], now)
        self._shelf.make_room(len(self._shelf.evidence) + len(folded))
        for evidence in folded:
            if self._shelf.row(evidence.request, evidence.member) is None and evidence.weight > 0:
                self._experience[evidence.member] += 1
                learners.add(evidence.member)
            self._shelf.put(evidence, self._features[evidence.request])
            self.echoes.drop_against(evidence, self._features[evidence.request])
        for name in learners & self._priors.keys():
            self._put_priors(name)
        for place, entry in enumerate(entries, -len(entries)):
            if entry.kind is Kind.CHANGE:
                self.watch.restart(entry.member)
            elif lesson := lessons.get(entry.id) or (place >= -_MOST_REBUILT and self._rebuild(entry)):
                self._take(entry, lesson)

    def assess(self, features: Features, names: Sequence[str]) -> Assessment:
        """Score `names` by meaning and n-grams, or by n-grams alone if `features` has no meaning."""
        reading = self._read(features, names, self.echoes.weights(features))
        calibration = self._calibration(features)
        chances = calibration.chances(reading.cues)
        leader = names[int(chances.argmax())]
        nearest = self._nearest(reading.near)
        nearness = next((near for each, near in nearest if each.member == leader and each.weight > 0), 0.0)
        error, stake = 1 - float(chances.max()), self._stake()
        # A follow-up or a colleague's turn is placed by the conversation. A new subject must be known.
        new_subject = features.form is Form.USER and features.speakers[:1] != (leader,)
        familiar = _FAMILIAR if self.watch.is_settled and features.meaning is not None else _WARY
        is_strange = new_subject and error > nearness - familiar
        # Asking a selector that errs is no safer than a choice that errs as often.
        risk = max(error - max(calibration.noise - _USUAL_NOISE, 0), error * _LEAST_OWN_RISK)
        return Assessment(
            scores=dict(zip(names, chances.tolist(), strict=True)),
            nearest=nearest,
            leader=leader,
            risk=risk * (stake if new_subject else 1),
            stake=stake,
            owner=reading.owner,
            nearness=nearness,
            doubt=self._doubt(features, reading, leader, names[reading.closest], is_strange),
            suspect=self.watch.suspects(leader),
            features=features,
            cues=reading.cues,
        )

    def lesson(self, features: Features, names: Sequence[str], picked: str, without: str = "") -> Lesson:
        """What the directory makes of a turn, for which `picked` was chosen, `without` its own evidence."""
        hidden = self.echoes.of(features)  # They would give the answer away.
        if without:
            hidden |= [evidence.request == without for evidence in self._shelf.evidence]
        examples = []
        for view in (replace(features, meaning=None), features)[: 1 if features.meaning is None else 2]:
            reading = self._read(view, names, self.echoes.weights(view) * ~hidden)
            calibration = self._calibration(view)
            examples.append(calibration.example(reading.cues, names.index(picked)))
        chances = calibration.chances(reading.cues)
        # A pick that came out of nowhere is a surprise even on a turn that was in doubt.
        risk = min(1 - chances.max(), chances[names.index(picked)] * (len(names) - 1))
        return Lesson(
            by_words=examples[0],
            by_meaning=None if features.meaning is None else examples[1],
            choices=len(names),
            leader=names[int(chances.argmax())],
            closest=names[reading.closest],
            risk=1 - (1 - float(risk)) * (1 - calibration.noise),
        )

    def rehearse(self, by_words: Assessment, by_meaning: Assessment) -> None:
        """Show the n-grams what meaning made of a turn, so that they learn when the encoder can be spared.

        The member is drawn by its score. Shown only leaders, they would take on none of the doubt.
        """
        drawn = self._random.choices(range(len(by_meaning.scores)), list(by_meaning.scores.values()))[0]
        calibration = self._calibration(by_words.features)
        calibration.add(calibration.example(by_words.cues, drawn), len(by_words.scores), by_selector=False)
        # Any other choice depends on more than the request.
        if (
            by_meaning.risk < _ECHOED
            and not by_meaning.features.speakers
            and self._priors.keys() <= {*by_meaning.scores, FINISH}
        ):
            self.echoes.add(by_meaning.leader, by_meaning.features)

    def _doubt(
        self, features: Features, reading: Reading, leader: str, closest: str, is_strange: bool
    ) -> str | None:
        """Calibration speaks only for turns like those it has seen. These are the ones that are not."""
        if len(self._calibration(features)) < _FEWEST_PICKS:
            return "too few picks so far"
        if self._forms[features.form] < _FEWEST_OF_A_FORM:
            return "too few picks after this kind of message"
        if is_strange:
            return "unlike any request seen before"
        if reading.is_contested:
            return "like requests have gone both well and badly"
        likeness = reading.near.similarity[self._descriptions[closest]]
        contenders = (
            [leader, closest] if features.form is Form.USER and likeness > _FAMILIAR / 2 else [leader]
        )
        return next((f"{name} is untried" for name in contenders if self.watch.is_untried(name)), None)

    def _stake(self) -> float:
        """How many turns ride on the choice for a new subject: more where users go on talking."""
        openings, replies = (self._occasions[each] for each in (Occasion.OPENING, Occasion.REPLY))
        return 1 + _FOLLOW_UPS * replies / (openings + replies + 1)

    def _calibration(self, features: Features) -> Calibration:
        return (self._by_words if features.meaning is None else self._by_meaning)[features.occasion]

    def _read(self, features: Features, names: Sequence[str], weight: Vector) -> Reading:
        descriptions = np.array([self._descriptions[name] for name in names])
        return read_cues(self._shelf, features, names, descriptions, weight)

    def _put_priors(self, name: str) -> int:
        # A description that is older than a change of duties describes the old ones.
        outdated = any(
            each.member == name and each.picks > self._since.get(name, 0) + _REDESCRIBED
            for each in self._changes
        )
        weight = 0 if outdated else prior_weight(self._experience[name])
        rows = [
            self._shelf.put(Evidence(f"prior {place}", name, weight, (Kind.PRIOR,)), features)
            for place, features in enumerate(self._priors[name])
        ]
        return rows[0]

    def _rebuild(self, entry: Entry) -> Lesson | None:
        if not entry.teaches or entry.member not in self._priors:
            return None
        return self.lesson(self._features[entry.request], list(self._priors), entry.member, entry.request)

    def _take(self, pick: Entry, lesson: Lesson) -> None:
        occasion = self._features[pick.request].occasion
        self._occasions[occasion] += 1
        self._forms[self._features[pick.request].form] += 1
        self._by_words[occasion].add(lesson.by_words, lesson.choices)
        if lesson.by_meaning is not None:
            self._by_meaning[occasion].add(lesson.by_meaning, lesson.choices)
            # Or the n-grams would put their own blind spots down to the selector.
            self._by_words[occasion].most_noise = self._by_meaning[occasion].noise
        self.watch.note(pick.picks, pick.member, lesson.leader, lesson.closest, lesson.risk)

    def _nearest(self, near: Neighbours) -> list[tuple[Evidence, float]]:
        opposed = np.flatnonzero((self._shelf.facts["weight"] < 0) & (near.similarity > _FAMILIAR))
        rows = np.concatenate([near.rows, opposed])
        rows = rows[np.argsort(-near.similarity[rows])[:_MOST_CLUES]]
        evidence = map(self._shelf.evidence.__getitem__, rows.tolist())
        return list(zip(evidence, near.similarity[rows].tolist(), strict=True))
