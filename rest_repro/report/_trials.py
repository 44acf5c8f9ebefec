"""What an audit works on: the methods that met the same accuracies, as arrays of scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rest_repro._records import REPORTED
from rest_repro._ties import without_round_off
from rest_repro.agreement import random_measures, regret, weighted_tau
from rest_repro.analysis._baselines import CHANCE, scores_on
from rest_repro.report._run import Block, Run

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]  # (targets, models)


@dataclass(frozen=True)
class Outcome:
    """A value for each seed and each target that has two models to compare."""

    tau: Array
    regret: Array
    ties: int  # rankings whose tau is undefined, and counts as chance's


@dataclass(frozen=True, eq=False)
class Method:
    metric: str
    variant: str
    origin: str
    label: str
    scores: Array  # (seeds, targets, models); NaN where there is none
    accuracy: Array  # (targets, models), likewise
    _outcomes: dict[bytes, Outcome] = field(default_factory=dict, init=False, repr=False)

    @property
    def keys(self) -> dict[str, str]:
        return {"metric": self.metric, "variant": self.variant, "origin": self.origin}

    @cached_property
    def covers(self) -> Mask:
        """The models that have an accuracy and, under every seed, a score."""
        return comparable(~np.isnan(self.scores).any(axis=0) & ~np.isnan(self.accuracy))

    @cached_property
    def sampled(self) -> bool:
        """Whether the seed moves any score by more than round-off."""
        return bool(np.ptp(without_round_off(self.scores[:, self.covers].T), axis=1).any())

    def outcome(self, within: Mask | None = None) -> Outcome:
        """Agreement among the covered models that are also in `within`."""
        covers = self.covers if within is None else comparable(self.covers & within)
        if covers.tobytes() not in self._outcomes:
            self._outcomes[covers.tobytes()] = self._judge(covers)
        return self._outcomes[covers.tobytes()]

    def _judge(self, covers: Mask) -> Outcome:
        targets = np.flatnonzero(covers.any(axis=1))
        seeds = self.scores if self.sampled else self.scores[:1]
        taus, regrets = np.zeros((2, len(seeds), len(targets)))
        ties = 0
        for column, target in enumerate(targets):
            scores, accuracy = seeds[:, target, covers[target]], self.accuracy[target, covers[target]]
            taus[:, column] = weighted_tau(scores, accuracy)
            regrets[:, column] = [regret(ranking, accuracy) for ranking in scores]
            if (tied := np.isnan(taus[:, column])).any():
                taus[tied, column] = np.nan_to_num(random_measures(accuracy)["tau_w"])
                ties += int(tied.sum())
        return Outcome(taus, regrets, 0 if self.metric == CHANCE else ties)


@dataclass(frozen=True)
class Trial:
    block: Block
    variant: str
    heading: str
    targets: list[str]
    models: list[str]
    accuracy: Array
    metrics: list[Method]
    baselines: list[Method]

    @property
    def methods(self) -> list[Method]:
        return [*self.metrics, *self.baselines]

    @property
    def keys(self) -> dict[str, str]:
        # A baseline has no variant of its own, and is repeated beside each.
        return {"hub": self.block.hub, "beside": f"{self.block.origin} {self.variant}".strip()}

    @property
    def whole(self) -> Mask:
        return comparable(~np.isnan(self.accuracy))

    def by_coverage(self, methods: Sequence[Method]) -> list[list[Method]]:
        """Methods that rank the same models on the same targets, the widest coverage first."""
        groups: dict[bytes, list[Method]] = {}
        for method in methods:
            groups.setdefault(method.covers.tobytes(), []).append(method)
        return sorted(groups.values(), key=lambda group: -group[0].covers.sum())


def comparable(known: Mask) -> Mask:
    """Without the targets that have fewer than two models."""
    return known & (known.sum(axis=1, keepdims=True) > 1)


def trials(run: Run) -> list[Trial]:
    """One for each hub, origin and variant. The free baselines stand in each, on the same targets."""
    found = []
    for hub in run.hubs:
        own = []
        for block, rows in run.blocks(run.results.scores[run.results.scores["hub"] == hub]):
            if len(rows) and block.origin != REPORTED:
                own += _side_by_side(list(_variants(run, block, rows)))
        baselines = run.baseline_rows[run.baseline_rows["hub"] == hub]
        targets = [target for target in run.targets if target in set(baselines["target"])]
        if targets and not any(trial.targets == targets for trial in own):
            # Chance is always there, and has the origin of the accuracies.
            block = Block(hub, baselines["origin"].iloc[-1])
            own.append(_trial(run, block, "", targets, run.results.scores.iloc[:0]))
        found += own
    return found


def _variants(run: Run, block: Block, rows: pd.DataFrame) -> Iterator[Trial]:
    judged = rows.dropna(subset="score").merge(run.truth(block)[["model", "target"]])
    judged = judged[judged.groupby(["variant", "target", "metric"])["model"].transform("nunique") > 1]
    for variant, own in judged.groupby("variant", sort=False):
        targets = [target for target in run.targets if target in set(own["target"])]
        yield _trial(run, block, str(variant), targets, own)


def _side_by_side(variants: list[Trial]) -> list[Trial]:
    """Variants of a single metric, as in a sweep, are compared with each other."""
    shapes = {(tuple(trial.targets), *(method.metric for method in trial.metrics)) for trial in variants}
    if len(variants) < 2 or len(shapes) > 1 or len(variants[0].metrics) != 1:
        return variants
    first = variants[0]
    methods = [method for trial in variants for method in trial.metrics]
    labelled = [replace(method, label=f"{method.label}, {method.variant}".rstrip(", ")) for method in methods]
    heading = first.heading.replace(f"{first.block.heading}, {first.variant}", first.block.heading, 1)
    return [replace(first, variant="", heading=heading, metrics=labelled)]


def _trial(run: Run, block: Block, variant: str, targets: list[str], rows: pd.DataFrame) -> Trial:
    models = list(run.models(block.hub))
    table = run.truth(block).pivot_table(index="target", columns="model", values="accuracy")
    accuracy = table.reindex(index=targets, columns=models).to_numpy(float)

    metrics = []
    for metric, own in rows.groupby("metric", sort=False):
        seeds, distinct = pd.factorize(own["seed"], use_na_sentinel=False)
        scores = np.full((len(distinct), *accuracy.shape), np.nan)
        at = pd.Index(targets).get_indexer(own["target"]), pd.Index(models).get_indexer(own["model"])
        scores[seeds, at[0], at[1]] = own["score"]
        label = run.method_label(str(metric), "", block.origin)
        metrics.append(Method(str(metric), variant, block.origin, label, without_round_off(scores), accuracy))

    baselines = []
    stored = run.baselines.get(block.hub, {})
    own = run.baseline_rows[run.baseline_rows["hub"] == block.hub].drop_duplicates("metric")
    for name, origin in zip(own["metric"], own["origin"], strict=True):
        # Chance gives every model the same score.
        absent = 0.0 if name == CHANCE else np.nan
        by_target = [
            [scores_on(stored, name, target).get(model, absent) for model in models] for target in targets
        ]
        label = run.method_label(name, "", origin) + ("" if origin == block.origin else f" ({origin})")
        baselines.append(Method(name, "", origin, label, np.array([by_target], float), accuracy))

    heading = ", ".join(filter(None, [block.heading, variant]))
    if len(targets) < len(run.targets):
        heading += f", on {', '.join(map(run.target_label, targets))} only"
    usable = ([method for method in group if method.covers.any()] for group in (metrics, baselines))
    return Trial(block, variant, heading, targets, models, accuracy, *usable)
