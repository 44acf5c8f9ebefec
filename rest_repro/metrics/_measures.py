"""The measures of a model's quality, for estimates, fine-tuning and ground truth alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._options import Task
from rest_repro.metrics._linalg import Floats, class_sums

# Classes are imbalanced where the largest has more than this many times the images of the smallest.
_IMBALANCE = 1.5

Labels = NDArray[Any]  # class numbers (N,), multi-label flags (N, C), or regression targets


@dataclass(frozen=True)
class Measure:
    name: str
    task: Task
    # Takes outputs (N, C), labels and R sets of sample weights (R, N). Gives R values, of which 1 is perfect.
    fraction: Callable[[Floats, Labels, Floats], Floats]
    # Takes labels and their weights (N,). Gives the `value` to expect without looking at the images.
    chance_level: Callable[[Labels, Floats], float]
    percent: bool = True

    def weighted(self, outputs: Floats, labels: Labels, weights: Floats) -> Floats:
        """One value for each row of sample weights."""
        return self.perfect * self.fraction(outputs, labels, weights)

    def value(self, outputs: Floats, labels: Labels) -> float:
        return float(self.weighted(outputs, labels, np.ones((1, len(labels))))[0])

    @property
    def perfect(self) -> int:
        return 100 if self.percent else 1

    @property
    def weighs_targets_equally(self) -> bool:
        """Whether a rare class or label counts as much as a common one."""
        return self.task != "regression" and self.fraction is not _accuracy

    def image_weights(self, labels: Labels, sampling_weights: Floats | None = None) -> Floats:
        """How much each image counts, with a mean of 1. The head is fitted under the same weights."""
        weights = np.ones(len(labels)) if sampling_weights is None else sampling_weights
        if self.fraction is _balanced_accuracy:
            weights = weights / np.bincount(labels, weights)[labels]
        return weights / weights.mean()

    def is_defined(self, labels: Labels) -> bool:
        """R² needs targets that differ, and average precision needs a positive."""
        if self.task == "regression":
            return bool(np.ptp(labels))
        return bool(labels.any() if self.task == "multilabel" else len(labels))


def measure_for(
    labels: Labels, task: str, name: str = "auto", sampling_weights: Floats | None = None
) -> Measure:
    """The measure of that name, or else the one that suits the set that these labels were sampled from."""
    if task != "classification":
        return MEAN_AVERAGE_PRECISION if task == "multilabel" else R_SQUARED
    if name == "auto":
        sizes = np.bincount(np.unique(labels, return_inverse=True)[1], sampling_weights).round(6)
        return BALANCED_ACCURACY if sizes.max() > _IMBALANCE * sizes.min() else ACCURACY
    return ACCURACY if name == "accuracy" else BALANCED_ACCURACY


def other_accuracy(measure: Measure) -> Measure | None:
    """Plain accuracy for balanced, and the reverse."""
    return {ACCURACY: BALANCED_ACCURACY, BALANCED_ACCURACY: ACCURACY}.get(measure)


def truth_measure(name: str, task: str) -> Measure:
    """The measure that a target's `measure` key names, or the task's usual one where that does not apply."""
    if task == "regression":
        return replace(R_SQUARED, name="R² in percent", percent=True)
    if task == "multilabel" and TRUTH_MEASURES[name].task != task:
        return MEAN_AVERAGE_PRECISION
    return TRUTH_MEASURES[name]


def recalls(outputs: Floats, labels: Labels, weights: Floats) -> Floats:
    """(R, C), for the classes that occur."""
    numbers, hits = np.unique(labels, return_inverse=True)[1], outputs.argmax(axis=1) == labels
    found, every = (class_sums(one.T, numbers, numbers.max() + 1) for one in (weights * hits, weights))
    return (found / every).T


def average_precisions(outputs: Floats, flags: Labels, weights: Floats) -> Floats:
    """(R, C), for the labels that occur."""
    curves = _precision_recall_curves(outputs, flags, weights)
    return np.column_stack(
        [(precision * positives).sum(axis=1) / positives.sum(axis=1) for precision, _, positives in curves]
    )


def _precision_recall_curves(
    outputs: Floats, flags: Labels, weights: Floats
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """For each label that occurs: precision, recall and the positives' weights, (R, N) by falling score."""
    for scores, present in zip(outputs.T, flags.T, strict=True):
        if present.any():
            order = np.argsort(-scores, kind="stable")
            ordered = weights[:, order]
            positives = ordered * present[order]
            last_of_tie = np.searchsorted(-scores[order], -scores[order], side="right") - 1
            found = positives.cumsum(axis=1)[:, last_of_tie]
            yield found / ordered.cumsum(axis=1)[:, last_of_tie], found / found[:, -1:], positives


def _accuracy(outputs: Floats, labels: Labels, weights: Floats) -> Floats:
    return weights @ (outputs.argmax(axis=1) == labels) / weights.sum(axis=1)


def _balanced_accuracy(outputs: Floats, labels: Labels, weights: Floats) -> Floats:
    return recalls(outputs, labels, weights).mean(axis=1)


def _mean_average_precision(outputs: Floats, flags: Labels, weights: Floats) -> Floats:
    return average_precisions(outputs, flags, weights).mean(axis=1)


def _eleven_point_map(outputs: Floats, flags: Labels, weights: Floats) -> Floats:
    """VOC 2007's: the mean, over recalls 0, 0.1, ..., 1, of the best precision at that recall or above."""
    by_label = [
        np.mean([(precision * (recall >= tenths / 10)).max(axis=1) for tenths in range(11)], axis=0)
        for precision, recall, _ in _precision_recall_curves(outputs, flags, weights)
    ]
    return np.mean(by_label, axis=0)


def _r_squared(outputs: Floats, targets: Labels, weights: Floats) -> Floats:
    errors, centred = outputs.ravel() - targets.ravel(), targets.ravel() - targets.mean()
    return 1 - weights @ errors**2 / (weights @ centred**2 - (weights @ centred) ** 2 / weights.sum(axis=1))


def _majority_share(labels: Labels, weights: Floats) -> float:
    return float(100 * np.bincount(labels, weights).max() / weights.sum())


def _precision_of_a_random_order(flags: Labels, weights: Floats) -> float:
    """This exceeds a rare label's prevalence, because the precision at a positive counts that positive."""
    total, flags = weights.sum(), flags[:, flags.any(axis=0)]
    positives = weights @ flags
    # In units of a label's own positives, which a capped sample may weigh less than the other images.
    rows, count = total * flags.sum(axis=0) / positives, flags.sum(axis=0)
    harmonic = np.log(rows) + np.euler_gamma + 1 / (2 * rows)
    return float(100 * np.mean((count - 1 + harmonic * (rows - count) / rows) / np.maximum(rows - 1, 1)))


ACCURACY = Measure("accuracy", "classification", _accuracy, _majority_share)
BALANCED_ACCURACY = Measure(
    "balanced accuracy", "classification", _balanced_accuracy, lambda labels, weights: 100 / len(set(labels))
)
MEAN_AVERAGE_PRECISION = Measure(
    "mean average precision", "multilabel", _mean_average_precision, _precision_of_a_random_order
)
R_SQUARED = Measure("R²", "regression", _r_squared, lambda targets, weights: 0.0, percent=False)
# Ground truth uses the names of the transfer-learning papers, and reports no chance level.
TRUTH_MEASURES = {
    "top1": replace(ACCURACY, name="top-1 accuracy"),
    "mean_per_class": replace(BALANCED_ACCURACY, name="mean per-class accuracy"),
    "map11": replace(MEAN_AVERAGE_PRECISION, name="11-point mAP", fraction=_eleven_point_map),
}
