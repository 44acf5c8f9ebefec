"""A measure's value on some predictions, and how far it could be from the value on new images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rest_repro.metrics._linalg import Floats
from rest_repro.metrics._measures import ACCURACY, Labels, Measure

LEVEL = 0.05
_DRAWS = 200
_TAILS = 2.0


@dataclass(frozen=True)
class Figure:
    value: float
    # How the value moves under random weightings of the groups. They are the same weightings for every
    # model, so the difference of two models' shifts is that of a paired comparison.
    shifts: list[float]
    size: float  # the effective number of independent observations
    chance_level: float
    varied: float | None = None  # for regression: how few groups in effect hold the variance, or the errors

    @property
    def standard_error(self) -> float:
        return float(np.std(self.shifts))


def figure_of(
    measure: Measure, outputs: Floats, labels: Labels, weights: Floats, groups: NDArray[np.intp]
) -> Figure:
    """`weights` are the measure's `image_weights`."""
    groups = np.unique(groups, return_inverse=True)[1]
    # Both accuracies are weighted means of hits. Reweighting within each class would hide how little two or
    # three images of a class can tell.
    summary = ACCURACY if measure.task == "classification" else measure
    value = min(float(summary.weighted(outputs, labels, weights[None])[0]), float(measure.perfect))
    # The Bayesian bootstrap: unlike resampling, it never leaves a class without images.
    drawn = np.random.default_rng(0).exponential(size=(_DRAWS, groups.max() + 1))[:, groups]
    drawn *= weights
    values = summary.weighted(outputs, labels, drawn)
    if not measure.percent:  # without the weight of one extreme target, R² has no lower bound
        values = np.maximum(values, min(value, 0) - 1)
    size = effective_size(measure, labels, weights, groups)
    # Its variance is too small by (n - 1) / (n + 1), for a mean or a label's precision of n observations.
    count = max(2, size / labels.any(axis=0).sum() if measure.task == "multilabel" else size)
    shifts = (values - values.mean()) * np.sqrt((count + 1) / (count - 1))
    varied = None
    if measure.task == "regression":
        deviations = (labels.ravel() - labels.mean(), labels.ravel() - outputs.ravel())
        varied = min(kish_size(np.bincount(groups, np.square(one))) for one in deviations if one.any())
    return Figure(value, shifts.tolist(), float(size), measure.chance_level(labels, weights), varied)


def effective_size(measure: Measure, labels: Labels, weights: Floats, groups: NDArray[np.intp]) -> float:
    """Kish's effective sample size. Large groups and rare classes or labels lower it."""
    if measure.task == "multilabel":
        sizes = effective_positives(labels, weights, groups)
        return min(kish_size(np.bincount(groups, weights)), len(sizes) ** 2 / (1 / sizes).sum())
    return kish_size(np.bincount(groups, weights))


def effective_positives(flags: Labels, weights: Floats, groups: NDArray[np.intp]) -> Floats:
    """For each label that occurs."""
    return np.array([kish_size(np.bincount(groups, weights * one)) for one in flags.T if one.any()])


def kish_size(weights: NDArray[np.number]) -> float:
    """How many observations of equal weight these are worth."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def quantile(size: float, level: float) -> float:
    """Of Student's t, for a two-sided test."""
    from scipy.special import stdtrit

    return float(stdtrit(max(size - 1, 1), 1 - level / 2))


def interval(
    measure: Measure, figure: Figure, widening: float = 1.0, level: float = LEVEL
) -> tuple[float, float]:
    """Wilson's for a percentage, so that no error on a few images is not taken for certainty."""
    value, error, count = figure.value, widening * figure.standard_error, figure.size
    t = quantile(count, level)
    if not measure.percent:
        return _r_squared_interval(figure, t * error, level)
    share = min(value / 100, 1)
    if 0 < share < 1 and error > 1e-9:
        count = min(count, share * (1 - share) / (error / 100) ** 2)
    centre, scale = share + t**2 / (2 * count), 100 / (1 + t**2 / count)
    half = t * (share * (1 - share) / count + (t / (2 * count)) ** 2) ** 0.5
    return max(0.0, min(value, scale * (centre - half))), min(100.0, max(value, scale * (centre + half)))


def _r_squared_interval(figure: Figure, reach: float, level: float) -> tuple[float, float]:
    """Where a few extreme targets hold the variance, more extreme ones may lie outside the sample.

    No bootstrap can show those, so the odds R² / (1 - R²) are taken to be no surer than a variance of so few.
    """
    from scipy.special import expit, logit

    value = figure.value
    low, high = value - reach, min(1.0, value + reach)
    if not (figure.varied and 0 < value < 1):
        return low, high
    on_odds = _TAILS * quantile(figure.varied, level) / figure.varied**0.5
    return min(low, float(expit(logit(value) - on_odds))), max(high, float(expit(logit(value) + on_odds)))
