"""Who knows, how surely, and why."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from whoknows.directory.assessment import Assessment, Forecast, Lesson, Overruled
from whoknows.directory.calibration import Calibration
from whoknows.directory.charges import Charge
from whoknows.directory.cues import read_cues
from whoknows.directory.doubts import UNCHECKED, find_doubt
from whoknows.directory.features import Features, Occasion, buckets_of
from whoknows.directory.fixed_text import without_fixed_text
from whoknows.directory.index import Source
from whoknows.directory.outcomes import SOME, hand_on, weigh_outcomes
from whoknows.directory.priors import NOBODY
from whoknows.directory.ratings import Ratings
from whoknows.directory.risk import RiskCurve
from whoknows.directory.search import Search
from whoknows.directory.surprises import Surprises
from whoknows.directory.table import Record, Table
from whoknows.directory.wording import Wording
from whoknows.fold.traces import RATINGS, Entry, Kind, Series
from whoknows.fold.turn import Form
from whoknows.fold.weights import Clock

# How much nearer than any pick an own choice must be, for a request to be coming back unchecked.
_RECURS = 0.6
_MOST_REBUILT = 300  # lessons, for picks that were stored with none that this release can read


class Directory:
    """A view of one team's entries. It takes in new ones, and is made again if any are forgotten."""

    def __init__(self, wording: Wording, priors: Mapping[str, Sequence[Features]]) -> None:
        self.table, self.surprises = Table(wording, priors), Surprises()
        self.ratings = Ratings(wording)
        self._picks: Counter[tuple[Occasion, Form]] = Counter()
        self._fits: dict[tuple[Occasion, bool], tuple[Calibration, RiskCurve]] = {}

    def entries(self, turn: str) -> Sequence[Entry]:
        return self.table.entries(turn)

    def has(self, entry: Entry) -> bool:
        return self.ratings.has(entry) or any(each.id == entry.id for each in self.entries(entry.turn))

    def learn(self, records: Sequence[Record], now: Clock) -> None:
        """Take in new records, oldest first."""
        for record in records:
            if record.entry.kind in RATINGS:
                self.ratings.add(record)
        if now.steps != self.table.steps:
            self.ratings.age(now)
        records = [record for record in records if record.entry.kind not in RATINGS]
        self.table.wordings.add(record.wording for record in records if record.wording)
        is_news = self.table.add(records, now)
        picks = [record for record in records if record.entry.series is Series.PICKS]
        self._picks.update((each.features.occasion, each.features.form) for each in picks)
        rebuilt = {record.entry.id for record in picks[-_MOST_REBUILT:]}
        for record, teaches in zip(records, is_news, strict=True):
            if record.entry.kind is Kind.CHANGE:
                self.surprises.clear(record.entry.member)
            lesson = record.lesson or (self._rebuild(record) if record.entry.id in rebuilt else None)
            if lesson:
                self._take_lesson(lesson, record, is_news=teaches)

    def note_choice(self, member: str, features: Features) -> None:
        self.table.add_choice(member, features)

    def assess(
        self, features: Features, names: Sequence[str], wording: Wording | None = None, conversation: str = ""
    ) -> Assessment:
        """Score `names` for a request. `wording` is the turn's, and `conversation` a digest of its id."""
        search = Search(self.table, features, names, wording or self.table.wordings.own)
        return self._assess(search, names, conversation)

    def without_fixed_text(self, text: str) -> str:
        return without_fixed_text(text, self.table.index)

    def has_had_word(self, member: str, word: str) -> bool:
        index = self.table.index
        is_own = (index.facts["member"] == index.number(member)) & (index.facts["weight"] > 0)
        return bool((index.have(*buckets_of(word)) & is_own).any())

    def stand_in(
        self, assessment: Assessment, member: str, others: Collection[str], wording: Wording, *, may_try: bool
    ) -> str | None:
        """Which of `others` to try, if ratings show that `member` fails such requests."""
        features = assessment.features
        # A conversation is not taken from a member halfway, nor a request from one whom a person named.
        if not self.ratings or assessment.is_vouched_for(member) or not features.is_new_subject(member):
            return None
        others = [name for name in others if name not in assessment.overruled]
        if wording.has_conditions:
            search = Search(self.table, features, [*assessment.scores], wording)
            others = [*filter(search.has_been_picked, others)]
        scores = {name: assessment.scores[name] for name in others}
        return self.ratings.stand_in(features, member, scores, wording.prompt, may_try=may_try)

    def _assess(self, search: Search, names: Sequence[str], conversation: str) -> Assessment:
        features, index = search.features, search.index
        calibration, curve = self._fits_for(features)
        cues = read_cues(index, features, search.in_favour, names, search.descriptions, search.weight)
        chances = dict(zip(names, calibration.chances(cues).tolist(), strict=True))
        overruled, disputed = self._outcomes(search, names, conversation)
        scores = hand_on(chances, overruled)
        leader = max(scores, key=scores.__getitem__)

        risk = curve.risk(scores[leader], search.novelty)
        doubt = find_doubt(search, leader, curve, self._picks[features.occasion, features.form])
        if not doubt and (wrong := disputed & {leader, max(chances, key=chances.__getitem__)}):
            doubt = f"{min(wrong)} may be wrong for such a request"
        recurs = (
            search.nearest(index.facts["source"] == Source.CHOICE)
            > search.nearest(search.is_checked) + _RECURS
        )
        declined = [name for name, each in overruled.items() if not each.by_person]
        forecast = Forecast(
            leader, scores[leader], search.novelty, risk, is_familiar=search.is_familiar_to(leader)
        )
        return Assessment(
            scores=scores,
            leader=leader,
            charge=Charge(risk, features.is_new_subject(leader), features.occasion is Occasion.RELAY),
            doubt=doubt,
            is_suspect=self.surprises.is_suspect(leader),
            recurs=recurs,
            trial_chance=max(map(self.table.declines.trial_chance, declined), default=0),
            forecast=None if doubt == UNCHECKED else forecast,
            overruled=overruled,
            owner=index.members[search.votes.argmax()] if search.votes.max() > 0.5 else None,
            best_described=names[search.similarity[search.descriptions].argmax()],
            nearest=self._nearest(search),
            features=features,
            cues=cues,
        )

    def _outcomes(
        self, search: Search, names: Sequence[str], conversation: str
    ) -> tuple[dict[str, Overruled], set[str]]:
        """Who is overruled, and who is in doubt because outcomes do not settle who is right."""
        speaker = next(iter(search.features.speakers), None)
        outcomes = weigh_outcomes(self.table, search.outcomes_near, names, conversation, speaker)
        overruled, disputed = dict(outcomes.overruled), set(outcomes.disputed)
        for name, each in outcomes.overruled.items():
            # A host's rule may keep the heir from such turns, for all that anyone has seen.
            if each.heir and search.has_conditions and not search.has_been_picked(each.heir):
                del overruled[name]
            if not each.heir or name not in overruled:
                disputed.add(name)
        return overruled, disputed

    def _take_lesson(self, lesson: Lesson, record: Record, *, is_news: bool) -> None:
        """Yet another copy of one request is no news, and would bend the fits to that request."""
        calibration, curve = self._fits_for(record.features)
        if is_news:
            calibration.add(lesson)
        if lesson.forecast:
            self.surprises.add(lesson.forecast, record.conversation)
            if is_news or record.entry.kind is Kind.OVERRULED:
                curve.add(lesson.forecast)

    def _fits_for(self, features: Features) -> tuple[Calibration, RiskCurve]:
        if (key := (features.occasion, features.meaning is None)) not in self._fits:
            self._fits[key] = Calibration(features.occasion), RiskCurve()
        return self._fits[key]

    def _rebuild(self, pick: Record) -> Lesson | None:
        """The lesson of a pick, from the rows that were there before it."""
        names = [name for name in self.table.priors if name != NOBODY]
        if pick.entry.member not in names:
            return None
        wording = self.table.wordings.named(pick.entry.wording)
        search = Search(self.table, pick.features, names, wording, before=pick.entry.sequence)
        return self._assess(search, names, pick.conversation).lesson(pick.entry.member)

    def _nearest(self, search: Search) -> list[tuple[str, tuple[Kind, ...], int, str, float]]:
        rows = np.union1d(search.near.rows, np.flatnonzero((search.weight < 0) & (search.similarity > SOME)))
        rows = rows[np.argsort(-search.similarity[rows], kind="stable")[: len(search.near.rows)]]
        similarities = zip(rows.tolist(), search.similarity[rows].tolist(), strict=True)
        return [(*self.table.describe(row), similarity) for row, similarity in similarities]
