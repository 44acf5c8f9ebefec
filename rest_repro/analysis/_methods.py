"""A metric or a baseline as an array of scores beside the accuracies, which is what the audits work on."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rest_repro._ties import without_round_off
from rest_repro.agreement import mean_interval
from rest_repro.analysis._agreement import Array, Record, measure_agreement, or_chance
from rest_repro.analysis._baselines import CHANCE

Mask = NDArray[np.bool_]  # (targets, models)


@dataclass(frozen=True)
class Agreement:
    """Weighted tau and regret as (seeds, targets), on the targets that have two models to compare."""

    tau: Array
    regret: Array
    ties: int  # rankings in which all models tie

    @property
    def means(self) -> Record:
        return {"tau_w": float(self.tau.mean()), "regret": float(self.regret.mean()), "ties": self.ties}

    def with_intervals(self, *, difference: bool = False) -> Record:
        """The means, and Student's t intervals over targets and seeds, clipped to the measure's range."""
        record = self.means
        for name, values, low, high in (("tau_w", self.tau, -1, 1), ("regret", self.regret, 0, 100)):
            limits = (low - high, high - low) if difference else (low, high)
            for over, means in (("targets", values.mean(axis=0)), ("seeds", values.mean(axis=1))):
                record[f"{name}_{over}"] = tuple(np.clip(mean_interval(means)[1:], *limits).tolist())
        return record


@dataclass(frozen=True, eq=False)
class Method:
    metric: str
    variant: str
    origin: str
    scores: Array  # (seeds, targets, models); NaN where there is none
    accuracy: pd.DataFrame  # targets down and models across, likewise
    _agreements: dict[bytes, Agreement] = field(default_factory=dict, init=False, repr=False)

    @property
    def keys(self) -> dict[str, str]:
        return {"metric": self.metric, "variant": self.variant, "origin": self.origin}

    @cached_property
    def covers(self) -> Mask:
        """The models that have an accuracy and, under every seed, a score."""
        return comparable(~np.isnan(self.scores).any(axis=0) & self.accuracy.notna().to_numpy())

    @cached_property
    def is_partial(self) -> bool:
        """Whether it leaves out some of the models or targets that have accuracies."""
        return bool((self.covers != comparable(self.accuracy.notna().to_numpy())).any())

    @cached_property
    def targets(self) -> list[str]:
        """The targets that it covers."""
        return list(self.accuracy.index[self.covers.any(axis=1)])

    @cached_property
    def distinct_scores(self) -> Array:
        """The scores of one seed, unless the seed changes some score by more than round-off."""
        moves = np.ptp(without_round_off(self.scores[:, self.covers].T), axis=1).any()
        return self.scores if moves else self.scores[:1]

    def agreement(self, within: Mask | bool = True) -> Agreement:
        """Among the covered models that are also `within`."""
        covers = comparable(self.covers & within)
        if covers.tobytes() not in self._agreements:
            self._agreements[covers.tobytes()] = self._measure(covers)
        return self._agreements[covers.tobytes()]

    def agreement_on(self, target: str) -> Agreement:
        return self.agreement((self.accuracy.index == target)[:, None])

    def agreement_without(self, model: str) -> Agreement | None:
        """None where the model has no part in the agreement."""
        others = self.accuracy.columns != model
        return self.agreement(others) if self.covers[:, ~others].any() else None

    def _measure(self, covers: Mask) -> Agreement:
        targets = np.flatnonzero(covers.any(axis=1))
        taus, regrets = np.zeros((2, len(self.distinct_scores), len(targets)))
        ties = 0
        for column, target in enumerate(targets):
            scores = self.distinct_scores[:, target, covers[target]]
            accuracy = self.accuracy.to_numpy()[target, covers[target]]
            tau, regrets[:, column] = measure_agreement(scores, accuracy, ["tau_w", "regret"]).values()
            taus[:, column] = or_chance(tau, accuracy)
            ties += int(np.isnan(tau).sum())
        return Agreement(taus, regrets, 0 if self.metric == CHANCE else ties)


@dataclass(frozen=True, eq=False)
class MetricMethod(Method):
    """A metric, which unlike a baseline has rows in the scores table."""

    hub: str
    rows: pd.DataFrame  # only those of the models and targets that have an accuracy
    same_in: tuple[str, ...] = field(default=(), kw_only=True)  # other variants with the same scores

    def points(self, target: str) -> pd.DataFrame:
        """By model: the mean score over seeds, its standard deviation, and the accuracy."""
        by_model = self.rows[self.rows["target"] == target].groupby("model", sort=False)
        return by_model.agg(score=("score", "mean"), sd=("score", "std"), accuracy=("accuracy", "first"))

    def rank_differences(self) -> pd.DataFrame:
        """Place by score minus place by accuracy, 1 being the best: models down, targets across."""
        differences = {}
        for target in self.targets:
            place = self.points(target).apply(without_round_off).rank(ascending=False)
            differences[target] = place["score"] - place["accuracy"]
        return pd.DataFrame(differences, self.accuracy.columns).dropna(how="all")


def comparable(known: Mask) -> Mask:
    """Without the targets that have fewer than two models."""
    return known & (known.sum(axis=1, keepdims=True) > 1)


def stack(rows: pd.DataFrame, columns: list[str], seeds: pd.Series, accuracy: pd.DataFrame) -> Array:
    """Rows of a result table as (seeds, targets, models, columns), laid out like `accuracy`."""
    axes = [seeds.fillna(-1).unique(), accuracy.index, accuracy.columns]  # a replay has no seed
    cells = rows.fillna({"seed": -1}).groupby(["seed", "target", "model"])[columns].last()
    values = cells.reindex(pd.MultiIndex.from_product(axes)).to_numpy(float, na_value=np.nan)
    return values.reshape(*map(len, axes), len(columns))
