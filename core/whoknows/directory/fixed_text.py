"""Finds the text that a team's requests share whoever they are for, such as a greeting or a signature."""

import numpy as np

from whoknows.directory.features import ngrams, phrases_of
from whoknows.directory.index import Index, Rows, Source
from whoknows.fold.prose import words_of

_RUN, _SHARED = 10, 5
"""A phrase is fixed text if it was in half of some run of picks, each in a conversation of its own."""
_OVERLAP = 0.2  # of n-grams. Text that makes up less of a request does not decide it.
_MOST_ROWS = 256


def without_fixed_text(text: str, index: Index) -> str:
    """`text` without the phrases that say nothing of whose request it is. That may leave nothing.

    No phrase is stored. The n-grams of the first requests that came with it are enough to know it by, and
    when those have aged out it is found again.
    """
    facts, overlap = index.facts, index.overlap(ngrams(text))
    rows = np.flatnonzero((overlap > _OVERLAP) & (facts["source"] == Source.TRACE) & (facts["pick"] > 0))
    rows = rows[np.argsort(-overlap[rows])[:_MOST_ROWS]]
    rows = rows[np.argsort(facts["pick"][rows])]
    if not _runs(index, rows).size:
        return text
    phrases = phrases_of(text)
    fixed = {each for each in set(phrases) if _is_fixed(each, index, rows)}
    # One word alone, such as a label, may merely be common.
    if not any(len(words_of(each)) > 1 for each in fixed):
        return text
    return "".join(each for each in phrases if each not in fixed).strip()


def _is_fixed(phrase: str, index: Index, rows: Rows) -> bool:
    holders = rows[index.holding(ngrams(phrase), rows)]
    for start in _runs(index, holders).tolist():
        run = index.facts[holders[start : start + _SHARED]]
        # A phrase whose requests nearly all go to one member is evidence.
        is_mixed = np.bincount(run["member"]).max() < _SHARED - 1
        if is_mixed and len(set(run["conversation"].tolist())) == _SHARED:
            return True
    return False


def _runs(index: Index, rows: Rows) -> Rows:
    """Where enough of `rows`, which are in order, begin to follow each other closely."""
    picks = index.facts["pick"][rows]
    return np.flatnonzero(picks[_SHARED - 1 :] - picks[: 1 - _SHARED] < _RUN)
