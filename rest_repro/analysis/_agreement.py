"""From scores and accuracies to the measures of agreement. Every tau against accuracy is computed here."""

from collections.abc import Iterable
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
        if name == "tau_w" or rankings.ndim == 1
        else np.apply_along_axis(MEASURES[name], -1, rankings, accuracy)
        for name in measures
    }


def or_chance(taus: ArrayLike, accuracy: ArrayLike) -> Array:
    """The taus, with the chance level in place of those that are undefined because all models tie."""
    undefined = np.isnan(taus)
    if not undefined.any():
        return np.asarray(taus, np.float64)
    return np.where(undefined, np.nan_to_num(random_measures(accuracy)["tau_w"]), taus)


def agreement_row(scores: pd.Series, accuracy: pd.Series) -> Record:
    """The measures and `models` of a row of agreement.csv. Both arguments are indexed by model.

    Models without an accuracy are left out. With fewer than two left there is no row, and this is empty.
    """
    accuracies = accuracy.to_dict()
    known = [(score, accuracies[model]) for model, score in scores.items() if pd.notna(accuracies.get(model))]
    if len(known) < 2:
        return {}
    measures = measure_agreement(*zip(*known, strict=True))
    return {"models": len(known), **{name: float(value) for name, value in measures.items()}}
