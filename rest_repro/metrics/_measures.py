"""The measures in which a user reads a head's quality, each with what guessing would get."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro.metrics._linalg import Floats, class_sums

# Classes are uneven where the largest has more than this many times the images of the smallest.
_UNEVEN = 1.5

Targets = NDArray[Any]


@dataclass(frozen=True)
class Measure:
    name: str
    # Of outputs (N, C), targets and R weightings of the rows (R, N): one value for each weighting.
    weighted: Callable[[Floats, Targets, Floats], Floats]
    guessing: Callable[[Targets], float]  # the value to expect without looking at the images
    percent: bool = True

    def value(self, outputs: Floats, targets: Targets) -> float:
        return float(self.weighted(outputs, targets, np.ones((1, len(targets))))[0])


def measure_for(targets: Targets, task: str) -> Measure:
    if task != "classification":
        return MEAN_AVERAGE_PRECISION if task == "multilabel" else R_SQUARED
    counts = np.unique(targets, return_counts=True)[1]
    return BALANCED_ACCURACY if counts.max() > _UNEVEN * counts.min() else ACCURACY


def recalls(outputs: Floats, labels: Targets, weights: Floats) -> Floats:
    """(R, C) in percent, for the classes that occur."""
    numbers, hits = np.unique(labels, return_inverse=True)[1], outputs.argmax(axis=1) == labels
    found, every = (class_sums(one.T, numbers, numbers.max() + 1) for one in (weights * hits, weights))
    return 100 * (found / every).T


def average_precisions(outputs: Floats, flags: Targets, weights: Floats) -> Floats:
    """(R, T) in percent, for the tags that occur."""
    columns = []
    for scores, present in zip(outputs.T, flags.T, strict=True):
        if present.any():
            order = np.argsort(-scores, kind="stable")
            ordered = weights[:, order]
            found = ordered * present[order]
            last_of_tie = np.searchsorted(-scores[order], -scores[order], side="right") - 1
            precision = (found.cumsum(axis=1) / ordered.cumsum(axis=1))[:, last_of_tie]
            columns.append((precision * found).sum(axis=1) / found.sum(axis=1))
    return 100 * np.column_stack(columns)


def _accuracy(outputs: Floats, labels: Targets, weights: Floats) -> Floats:
    return 100 * (weights @ (outputs.argmax(axis=1) == labels)) / weights.sum(axis=1)


def _r_squared(outputs: Floats, numbers: Targets, weights: Floats) -> Floats:
    errors, centred = outputs.ravel() - numbers.ravel(), numbers.ravel() - numbers.mean()
    return 1 - weights @ errors**2 / (weights @ centred**2 - (weights @ centred) ** 2 / weights.sum(axis=1))


def _precision_of_a_random_order(flags: Targets) -> float:
    """Above a rare tag's share of the images, since each of its images also counts itself."""
    rows, positives = len(flags), flags.sum(axis=0)[flags.any(axis=0)]
    harmonic = (1 / np.arange(1, rows + 1)).sum()
    return float(100 * np.mean((positives - 1 + harmonic * (rows - positives) / rows) / (rows - 1)))


ACCURACY = Measure("accuracy", _accuracy, lambda labels: float(100 * np.bincount(labels).max() / len(labels)))
BALANCED_ACCURACY = Measure(
    "balanced accuracy", lambda *given: recalls(*given).mean(axis=1), lambda labels: 100 / len(set(labels))
)
MEAN_AVERAGE_PRECISION = Measure(
    "mean average precision",
    lambda *given: average_precisions(*given).mean(axis=1),
    _precision_of_a_random_order,
)
R_SQUARED = Measure("R²", _r_squared, lambda numbers: 0.0, percent=False)
