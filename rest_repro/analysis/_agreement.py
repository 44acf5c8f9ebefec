"""From scores and accuracies to the measures of agreement. Every tau of the package is computed here."""

import pandas as pd

from rest_repro._ties import without_round_off
from rest_repro.agreement import all_measures


def agreement_of(scores: pd.Series, accuracy: pd.Series) -> dict[str, float]:
    """The measures and `models` of a row of agreement.csv. Both arguments are indexed by model.

    Models without an accuracy are left out. With fewer than two left there is no row, and this is empty.
    """
    known = scores.index.intersection(accuracy.dropna().index)
    if len(known) < 2:
        return {}
    return {"models": len(known), **all_measures(without_round_off(scores[known]), accuracy[known])}
