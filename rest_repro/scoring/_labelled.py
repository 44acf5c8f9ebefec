"""What the labels show: each model's estimate, which cannot be told from the first, and what limits that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import ModelCard
from rest_repro.features import Samples
from rest_repro.metrics import CrossValidation, Measure, kish_size, other_accuracy
from rest_repro.results import Estimate, OtherAccuracy, Search
from rest_repro.scoring._compare import Comparison
from rest_repro.scoring._score import Scores

_WEAKEST = 5
# Timings are noisy, and reading an image takes its time whichever model follows.
_ABOUT_EQUAL, _MARKEDLY, _READING_MS = 1.15, 1.5, 5.0
_MOST_SHRINKAGE = 0.85  # so that the order can still be seen
_FEW_GROUPS = 20  # in effect
_EXTREME_SHARE = 0.03  # of the targets. So many of a normal distribution hold a fifth of its variance


@dataclass(frozen=True)
class Cheaper:
    name: str
    largest_gap: float  # the upper end of the 95% interval of how far it is behind


@dataclass(frozen=True)
class Findings:
    estimates: dict[str, Estimate]  # best first
    contenders: list[str]  # the first, then those that cannot be told from it
    recommended: str | None  # None where no contender is significantly above the chance level
    selection_bias: float  # by which the first estimate was lowered
    cheaper: Cheaper | None
    left_out: list[str]  # the classes or labels that cross-validation cannot judge
    few_groups: bool  # the groups, and not the images, limit what can be shown
    extreme_rows: list[int]  # of the few regression targets that hold most of the variance, largest first

    @property
    def first(self) -> str:
        return self.contenders[0]

    @property
    def learnt(self) -> bool:
        return self.recommended is not None


def findings_of(scores: Scores, search: Search | None, named_first: str | None) -> Findings | None:
    """None where the labels give no estimate.

    `named_first` is the first model under a metric that the user named. It is recommended unless the labels
    speak against it.
    """
    if scores.estimates is None or not scores.estimates.comparison.models:
        return None
    samples, measure, comparison = scores.samples, scores.estimates.measure, scores.estimates.comparison
    models, order = comparison.models, comparison.order
    tried, best = len(search.entrants) if search else len(order), models[order[0]]
    # The rivals need not share the level: a winner must beat them all, which more rivals only make harder.
    behind = comparison.behind(len(search.rounds) if search else 1)
    # A tiny class can blunt the paired test, though the intervals lie apart.
    least = best.interval(measure)[0]
    contenders = [name for name in order if name not in behind and models[name].interval(measure)[1] >= least]
    above_chance = [name for name in contenders if models[name].is_above_chance(measure, tried)]
    raw = np.array([models[name].figure.value for name in order])
    # Round-off may leave a tied figure a hair above the one before it.
    values = np.minimum.accumulate(raw - _selection_biases(comparison, search))
    values = values.clip(0, 100) if measure.percent else values
    curves, names = {order[0]: scores.estimates.curve}, _names(samples)
    estimates = {
        name: _estimate(samples, measure, models[name], curves.get(name, []), float(value))
        for name, value in zip(order, values, strict=True)
    }

    cards = {model.name: model.card for model in scores.embeddings.entries}
    recommended = named_first if named_first in above_chance else order[0] if above_chance else None
    affordable = [
        name for name in above_chance if recommended and _is_cheaper(cards[name], cards[recommended])
    ]
    cheaper = None
    if recommended and (name := _cheapest(affordable, cards)):
        cheaper = Cheaper(name, sum(comparison.gap(recommended, name)))
    sizes = np.bincount(samples.groups.numbers)
    return Findings(
        estimates=estimates,
        contenders=contenders,
        recommended=recommended,
        selection_bias=float(raw[0] - values[0]),
        cheaper=cheaper,
        left_out=[name for number, name in enumerate(names) if number not in best.by_target],
        few_groups=bool(kish_size(sizes) < min(_FEW_GROUPS, sizes.sum() / 2)),
        extreme_rows=_extreme_rows(samples),
    )


def _selection_biases(comparison: Comparison, search: Search | None) -> NDArray[np.float64]:
    """By how much each figure is lowered, best first. Their order stays."""
    order, bias = comparison.order, comparison.selection_bias()
    values = np.array([comparison.models[name].figure.value for name in order])
    if search:  # every finalist was picked
        return np.full(len(order), max(bias, search.luck * comparison.models[order[0]].standard_error))
    # The figures above the mean of the close models shrink towards it, which is where equal models would lie.
    far_behind = comparison.behind(len(order) - 1)
    leads = np.maximum(values - values[[name not in far_behind for name in order]].mean(), 0)
    return leads * min(bias / leads[0], _MOST_SHRINKAGE) if leads[0] else leads


def _estimate(
    samples: Samples, measure: Measure, model: CrossValidation, curve: list[tuple[int, float]], value: float
) -> Estimate:
    """`value` is less the selection bias. The upper bound stays, since there may have been none."""
    lowered = model.figure.value - value
    (low, high), least = model.interval(measure), 0 if measure.percent else -np.inf
    weakest, names = sorted(model.by_target, key=model.by_target.__getitem__)[:_WEAKEST], _names(samples)
    other = None
    if model.other and (named := other_accuracy(measure)):
        other = OtherAccuracy(named.name, max(0, model.other.value - lowered), model.other.chance_level)
    points = [*curve, (len(samples.weights), model.figure.value)]
    return Estimate(
        measure=measure.name,
        value=value,
        low=float(np.clip(low - lowered, least, value)),
        high=high,
        baseline=model.figure.chance_level,
        curve=[(images, float(max(least, point - lowered))) for images, point in points],
        weakest={names[number]: model.by_target[number] for number in weakest},
        other=other,
    )


def _names(samples: Samples) -> list[str]:
    """Of a head's outputs. It has none for a class without images."""
    names, labels = samples.annotations.target_names, np.asarray(samples.labels)
    return [names[label] for label in np.unique(labels)] if samples.annotations.class_count else names


def _costs(card: ModelCard) -> tuple[float, float]:
    return _READING_MS + (card.latency_ms or 0), card.parameters or 0


def _is_cheaper(card: ModelCard, than: ModelCard) -> bool:
    """Markedly faster; or as fast, and markedly smaller."""
    (time, size), (other_time, other_size) = _costs(card), _costs(than)
    faster = bool(card.latency_ms) and _MARKEDLY * time <= other_time
    return faster or (time <= _ABOUT_EQUAL * other_time and 0 < _MARKEDLY * size <= other_size)


def _cheapest(names: list[str], cards: dict[str, ModelCard]) -> str | None:
    """The fastest; of those that are about as fast, the smallest; and of those that are left, the first."""
    for kind in range(2):
        costs = {name: _costs(cards[name])[kind] for name in names}
        names = [name for name in names if costs[name] <= _ABOUT_EQUAL * min(costs.values())]
    return next(iter(names), None)


def _extreme_rows(samples: Samples) -> list[int]:
    if samples.annotations.task != "regression":
        return []
    targets = np.asarray(samples.labels)
    squares = np.square(targets - targets.mean())
    order = np.argsort(-squares, kind="stable")
    count = np.searchsorted(np.cumsum(squares[order]), squares.sum() / 2) + 1
    return order[:count].tolist() if count <= max(1, _EXTREME_SHARE * len(targets)) else []
