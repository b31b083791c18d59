"""What members' own work has shown, for plugins that go by it. Being picked earns nothing here."""

from collections.abc import Sequence

import numpy as np

from whoknows.directory.features import Features
from whoknows.directory.table import Table
from whoknows.fold.traces import VERDICTS, Kind

# Requests that differ in two words can belong to different members, and it takes many to tell which words.
_CREDIT_NEIGHBOURS, _CREDIT_WEIGHT = 256, 0.3
_CHANCE_NEIGHBOURS, _CHANCE_WEIGHT = 128, 0.075
_BENEFIT_OF_DOUBT = 10  # successes that every member starts with, so that early bad luck does not bar it


def credit(table: Table, features: Features, names: Sequence[str]) -> dict[str, float]:
    """What each member's own work has earned on like requests."""
    index, earned = table.index, table.index.facts["earned"]
    weight = (earned != 0) * np.float32(_CREDIT_WEIGHT)
    near = index.near_request(features, index.similarity(features), weight, _CREDIT_NEIGHBOURS)
    sums = np.bincount(index.facts["member"][near.rows], near.votes * earned[near.rows], len(index.members))
    return {name: float(sums[index.number(name)]) for name in names}


def chance(table: Table, features: Features, name: str) -> float:
    """A transcript shows failures far more often than successes, so a person's verdicts set the odds."""
    index, succeeded = table.index, table.index.facts["earned"] > 0
    judged = table.rows_with(VERDICTS, name)
    usual = (succeeded[judged].sum() + _BENEFIT_OF_DOUBT) / (len(judged) + _BENEFIT_OF_DOUBT)
    usual = usual if succeeded[judged].any() else 1  # Some programs report only what went wrong.
    weight = np.zeros(len(succeeded), np.float32)
    weight[table.rows_with(VERDICTS | {Kind.DEFERRAL}, name)] = _CHANCE_WEIGHT
    near = index.near_request(features, index.similarity(features), weight, _CHANCE_NEIGHBOURS)
    return float(np.clip(usual + near.votes @ (succeeded[near.rows] - usual), 0.01, 1))
