"""Means over seeds of a result table's rows, and the ensembles that the mean scores select."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import pandas as pd

from rest_repro._ties import places
from rest_repro.analysis._agreement import Record

# The measures that are undefined where all models tie, and that have a chance level.
CORRELATIONS = ["tau_w", "tau", "pearson"]


@dataclass(frozen=True)
class Mean:
    value: float = math.nan
    sd: float = math.nan  # the standard deviation over seeds
    models: tuple[int, ...] = ()  # how many it covers, for each target. Papers do not say
    ties: int = 0  # rankings in which all models tie


def mean_agreement(rows: Sequence[Record], measure: str, targets: Sequence[str]) -> Mean:
    """Over these targets and the seeds, from one method's rows of `Analysis.agreement`. Needs every cell."""
    # Plain records, since a table has hundreds of these means and pandas takes milliseconds for each.
    own = [row for row in rows if row["target"] in targets]
    if {row["target"] for row in own} != set(targets) or any(math.isnan(row[measure]) for row in own):
        return Mean()
    seeds = dict.fromkeys(row["seed"] for row in own)
    if len({(row["target"], row["seed"]) for row in own}) < len(targets) * len(seeds):
        return Mean()
    by_seed = [fmean(row[measure] for row in own if row["seed"] == seed) for seed in seeds]
    counted = sorted((row for row in own if row["models"]), key=lambda row: -row["models"])
    models = {row["target"]: row["models"] for row in counted}  # the fewest under any seed
    ties = sum(row["tied"] for row in own) if measure in CORRELATIONS else 0
    return Mean(fmean(by_seed), stdev(by_seed) if len(seeds) > 1 else math.nan, tuple(models.values()), ties)


def mean_scores(rows: pd.DataFrame) -> dict[tuple[str, str], Mean]:
    """By model and target, from one method's rows of the scores table."""
    cells = rows.groupby(["model", "target"])["score"].agg(["mean", "std"])
    return {key: Mean(mean, sd) for key, mean, sd in cells.itertuples()}


def mean_seconds(rows: pd.DataFrame) -> dict[str, Mean]:
    """By target, summed over the models, from one method's rows of the timings table."""
    means = {}
    for target, own in rows.groupby("target"):
        by_seed = own.groupby("seed", dropna=False)["seconds"].sum()
        means[str(target)] = Mean(by_seed.mean(), by_seed.std(), (own["model"].nunique(),))
    return means


def select_ensemble(rows: pd.DataFrame, size: int) -> tuple[list[str], int]:
    """The `size` best models of one method on one target, and how many tie for the last place, if any.

    Those that tie for it are left out.
    """
    scores = rows.groupby("model", sort=False)["score"].mean().dropna()
    place = pd.Series(places(scores), scores.index).sort_values(kind="stable")
    last = place[:size].max()
    if (place <= last).sum() <= size:
        return list(place.index[:size]), 0
    return list(place.index[place < last]), int((place == last).sum())
