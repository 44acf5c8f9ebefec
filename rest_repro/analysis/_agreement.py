"""From scores and accuracies to the measures of agreement. Every tau against accuracy is computed here."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rest_repro._ties import without_round_off
from rest_repro.agreement import MEASURES, random_measures

Array = NDArray[np.float64]
Record = dict[str, Any]  # a row of a table, by column


def measure_agreement(
    scores: ArrayLike, accuracy: ArrayLike, measures: Iterable[str] = MEASURES
) -> dict[str, Array]:
    """Each measure for each ranking, with the models along the last axis. NaN where it is undefined."""
    rankings = without_round_off(scores)
    # The weighted tau takes a whole grid of rankings at once.
    return {
        name: MEASURES[name](rankings, accuracy)
        if name == "tau_w"
        else np.apply_along_axis(MEASURES[name], -1, rankings, accuracy)
        for name in measures
    }


def or_chance(taus: ArrayLike, accuracy: ArrayLike) -> Array:
    """The taus, with the chance level in place of those that are undefined because all models tie."""
    undefined = np.isnan(taus)
    if not undefined.any():
        return np.asarray(taus, np.float64)
    return np.where(undefined, _chance_tau(tuple(np.unique(accuracy, return_counts=True)[1].tolist())), taus)


@lru_cache(maxsize=1024)
def _chance_tau(ties: tuple[int, ...]) -> float:
    """Cached, as it takes thousands of random orders. `ties` counts the models at each accuracy."""
    return float(np.nan_to_num(random_measures(np.repeat(np.arange(len(ties)), ties))["tau_w"]))


def agreement_row(scores: pd.Series, accuracy: pd.Series) -> Record:
    """The measures and `models` of a row of agreement.csv. Both arguments are indexed by model.

    Models without an accuracy are left out. With fewer than two left there is no row, and this is empty.
    """
    known = scores.index.intersection(accuracy.dropna().index)
    if len(known) < 2:
        return {}
    measures = measure_agreement(scores[known], accuracy[known])
    return {"models": len(known), **{name: float(value) for name, value in measures.items()}}
