"""How well a metric's scores agree with the accuracies that the models reach on the target.

Every measure takes one score and one accuracy for each model. It is NaN where it is undefined: a value
is missing, or a correlation has fewer than two models or no spread. The order of the models never matters.
"""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._errors import InputError

__all__ = [
    "all_measures",
    "fixed_ranking",
    "kendall_tau",
    "mean_interval",
    "mean_pairwise_tau",
    "pearson",
    "random_measures",
    "random_tau_interval",
    "regret",
    "relative_accuracy",
    "weighted_pearson",
    "weighted_tau",
]

_Floats = NDArray[np.float64]
_RANDOM_RANKINGS = 10_000
_MOST_ENUMERATED = 7  # models, which have fewer permutations than _RANDOM_RANKINGS


def weighted_tau(scores: ArrayLike, accuracies: ArrayLike) -> Any:
    """Kendall's tau with most weight on the best models: `scipy.stats.weightedtau` at its defaults.

    Models lie along the last axis. Leading axes broadcast and give an array; one ranking gives a float.
    """
    x, y = _paired(scores, accuracies)
    pairs = _pair_counts(x, y)
    # The weights follow the order by score, then the order by accuracy; the other value breaks ties.
    by_score, by_accuracy = (1 / (_places(*keys) + 1) for keys in ((x, y), (y, x)))
    return _unless_missing((_tau(pairs, by_score) + _tau(pairs, by_accuracy)) / 2, x, y)


def kendall_tau(scores: ArrayLike, accuracies: ArrayLike) -> Any:
    """Kendall's tau-b. Broadcasts like `weighted_tau`."""
    x, y = _paired(scores, accuracies)
    return _unless_missing(_tau(_pair_counts(x, y), 1.0), x, y)


def pearson(scores: ArrayLike, accuracies: ArrayLike) -> float:
    """Pearson's linear correlation."""
    x, y = _one_ranking(scores, accuracies)
    return _correlation(x, y, np.ones(len(x)))


def weighted_pearson(scores: ArrayLike, accuracies: ArrayLike) -> float:
    """Pearson's correlation with weights M, M-1, ..., 1 by falling score. Tied models share their weights."""
    x, y = _one_ranking(scores, accuracies)
    return _correlation(x, y, _average_ranks(x))


def relative_accuracy(scores: ArrayLike, accuracies: ArrayLike, k: int = 1) -> float:
    """Rel@k: the best accuracy among the k top-scored models over the best of all.

    A tie for the k-th place gives the mean over every way of breaking it.
    """
    x, y = _one_ranking(scores, accuracies)
    shortfall = regret(x, y, k)
    return math.nan if math.isnan(shortfall) or y.max() <= 0 else float(1 - shortfall / y.max())


def regret(scores: ArrayLike, accuracies: ArrayLike, k: int = 1) -> float:
    """The accuracy lost by trying only the k top-scored models. Ties count as in `relative_accuracy`."""
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k is a number of models, so it must be a whole number of at least 1; got {k!r}.")
    x, y = _one_ranking(scores, accuracies)
    if not len(x) or np.isnan(x).any() or not np.isfinite(y).all():
        return math.nan
    taken = min(k, len(x))
    cut = np.sort(x)[-taken]
    certain, tied = y[x > cut], np.sort(y[x == cut])[::-1]
    free = taken - len(certain)
    # The i-th best tied model is the best one chosen when the other free places all go to worse ones.
    chances = [math.comb(len(tied) - 1 - i, free - 1) / math.comb(len(tied), free) for i in range(len(tied))]
    return float(np.dot(chances, y.max() - np.maximum(tied, certain.max(initial=-np.inf))))


# By their columns in agreement.csv.
MEASURES: dict[str, Callable[[ArrayLike, ArrayLike], Any]] = {
    "tau_w": weighted_tau,
    "tau": kendall_tau,
    "pearson": pearson,
    "pearson_w": weighted_pearson,
    "rel_at_1": relative_accuracy,
    "rel_at_3": partial(relative_accuracy, k=3),
    "regret": regret,
}


def all_measures(scores: ArrayLike, accuracies: ArrayLike) -> dict[str, float]:
    """The columns of `agreement.csv`: tau_w, tau, pearson, pearson_w, rel_at_1, rel_at_3 and regret."""
    x, y = _one_ranking(scores, accuracies)
    return {name: measure(x, y) for name, measure in MEASURES.items()}


def random_measures(accuracies: ArrayLike) -> dict[str, float]:
    """The expected `all_measures` of a random order. pearson_w is NaN, since it depends on the scores' shape.

    Tied accuracies move tau_w off 0. It is then the mean over every order of up to seven models, or over
    10,000 seeded ones.
    """
    y = _numbers(accuracies, "accuracies")
    # The measures of the top models already average over the ways to break a tie.
    measures = all_measures(np.zeros(y.shape), y)
    counts = np.unique(y, return_counts=True)[1]
    if len(counts) > 1 and np.isfinite(y).all():
        measures |= {"tau_w": 0.0, "tau": 0.0, "pearson": 0.0}
        if len(counts) < len(y):
            measures["tau_w"] = _random_weighted_tau(tuple(counts.tolist()))
    return measures


def mean_interval(values: ArrayLike, level: float = 0.95) -> tuple[float, float, float]:
    """The mean of independent values, and the ends of its Student's t interval.

    Give one value for each target, or for each seed; to compare two metrics, give their differences. One
    value has NaN for its ends. A missing value makes all three NaN.
    """
    from scipy.special import stdtrit

    _check_level(level)
    x = _numbers(values, "values")
    if x.ndim != 1:
        raise InputError(f"Give one value for each target or for each seed; got shape {x.shape}.")
    if not len(x) or not np.isfinite(x).all():
        return math.nan, math.nan, math.nan
    mean = float(x.mean())
    if len(x) == 1:
        return mean, math.nan, math.nan
    half_width = float(stdtrit(len(x) - 1, (1 + level) / 2) * x.std(ddof=1) / math.sqrt(len(x)))
    return mean, mean - half_width, mean + half_width


def mean_pairwise_tau(rankings: ArrayLike) -> float:
    """How alike rankings are: the mean Kendall tau over their pairs, which is 1 if they are all the same.

    Takes (rankings, models). Leading axes are groups, whose pairs are pooled. A pair with no tau is left out.
    """
    table = _numbers(rankings, "rankings")
    if table.ndim < 2:
        raise InputError(f"Give a table of rankings by models; got shape {table.shape}.")
    first, second = np.triu_indices(table.shape[-2], 1)
    taus = kendall_tau(table[..., first, :], table[..., second, :])
    return math.nan if np.isnan(taus).all() else float(np.nanmean(taus))


def fixed_ranking(accuracies: ArrayLike) -> _Floats:
    """Scores of the baseline that never looks at the target: each model's mean rank on the other targets.

    Takes and returns a (models, targets) table. The worst model has rank 1, so higher is better.
    """
    table = _numbers(accuracies, "accuracies")
    if table.ndim != 2 or table.shape[1] < 2:
        raise InputError(
            f"A fixed ranking needs a table of models by two or more targets; got {table.shape}."
        )
    if np.isnan(table).any():
        raise InputError("A fixed ranking needs every accuracy. Drop the models or targets that have gaps.")
    ranks = np.column_stack([_average_ranks(target) for target in table.T])
    return (ranks.sum(axis=1, keepdims=True) - ranks) / (table.shape[1] - 1)


def random_tau_interval(models: int, level: float = 0.95, seed: int = 0) -> tuple[float, float]:
    """The central interval that holds the weighted tau of a random ranking with probability `level`."""
    _check_level(level)
    if models < 2:
        return math.nan, math.nan
    scores = np.random.default_rng(seed).random((_RANDOM_RANKINGS, models))
    taus = weighted_tau(scores, np.arange(models))
    low, high = np.quantile(taus, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf")
    return float(low), float(high)


@lru_cache(maxsize=1024)
def _random_weighted_tau(ties: tuple[int, ...]) -> float:
    """Cached, as it takes thousands of orders. `ties` counts the models at each accuracy, lowest first."""
    models = sum(ties)
    if models <= _MOST_ENUMERATED:
        orders = np.array(list(itertools.permutations(range(models))), dtype=np.float64)
    else:
        half = np.random.default_rng(0).random((_RANDOM_RANKINGS // 2, models))
        orders = np.vstack([half, -half])  # an order and its reverse nearly cancel
    return float(weighted_tau(orders, np.repeat(np.arange(len(ties)), ties)).mean())


def _check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level is a probability, so it must lie between 0 and 1; got {level}.")


def _numbers(values: ArrayLike, name: str) -> _Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be numbers, with NaN for a missing one: {error}.") from error


def _paired(scores: ArrayLike, accuracies: ArrayLike) -> tuple[_Floats, _Floats]:
    x, y = _numbers(scores, "scores"), _numbers(accuracies, "accuracies")
    leading = zip(x.shape[-2::-1], y.shape[-2::-1], strict=False)
    if not (x.ndim and x.shape[-1:] == y.shape[-1:] and all(a == b or 1 in (a, b) for a, b in leading)):
        raise InputError(f"Give one score and one accuracy for each model; got {x.shape} and {y.shape}.")
    return x, y


def _one_ranking(scores: ArrayLike, accuracies: ArrayLike) -> tuple[_Floats, _Floats]:
    x, y = _paired(scores, accuracies)
    if x.ndim > 1 or y.ndim > 1:
        raise InputError(f"This measure takes one ranking at a time; got shapes {x.shape} and {y.shape}.")
    return x, y


def _pair_counts(x: _Floats, y: _Floats) -> NDArray[np.int32]:
    """For each model: concordant less discordant partners, partners untied in x, partners untied in y."""
    counts = np.zeros((3, *np.broadcast_shapes(x.shape, y.shape)), dtype=np.int32)
    for partner in range(x.shape[-1]):
        in_x, in_y = (_compare(values, values[..., partner, None]) for values in (x, y))
        counts[0] += in_x * in_y
        counts[1] += np.abs(in_x)
        counts[2] += np.abs(in_y)
    return counts


def _compare(values: _Floats, other: _Floats) -> NDArray[np.int8]:
    return (values > other).view(np.int8) - (values < other).view(np.int8)


def _places(first: _Floats, second: _Floats) -> NDArray[np.intp]:
    """0 for the largest `first`, with ties broken by `second`."""
    return np.lexsort(np.broadcast_arrays(-second, -first)).argsort()


def _tau(pairs: NDArray[np.int32], weights: _Floats | float) -> _Floats:
    # A pair weighs the sum of its two models' weights, so the sums over pairs split into sums over models.
    concordance, untied_x, untied_y = (pairs * weights).sum(axis=-1)
    with np.errstate(invalid="ignore"):
        return np.clip(concordance / np.sqrt(untied_x * untied_y), -1, 1)


def _unless_missing(values: _Floats, x: _Floats, y: _Floats) -> Any:
    values = np.where(np.isnan(x).any(axis=-1) | np.isnan(y).any(axis=-1), np.nan, values)
    return values if values.ndim else float(values)


def _average_ranks(values: _Floats) -> _Floats:
    """1 for the smallest; tied values share the mean of their ranks."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") + 1) / 2


def _correlation(x: _Floats, y: _Floats, weights: _Floats) -> float:
    if len(x) < 2 or not np.isfinite([x, y]).all() or not (np.ptp(x) and np.ptp(y)):
        return math.nan
    # Rescaled first, since the squares of very small scores (GBC's can be 1e-200) would vanish.
    covariance = np.cov([(values - values.min()) / np.ptp(values) for values in (x, y)], aweights=weights)
    return float(np.clip(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), -1, 1))
