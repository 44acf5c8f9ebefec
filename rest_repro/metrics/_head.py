"""The linear head that a user leaves with: ridge regression, with its penalty tuned by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro.metrics._linalg import Floats, without_noise
from rest_repro.metrics._measures import BALANCED_ACCURACY, measure_for
from rest_repro.metrics._ridge import held_out_errors, members_of
from rest_repro.metrics._targets import Supervised, check_supervised

FOLDS = 10
# As multiples of the centred features' mean squared length, so that they mean the same for every model.
PENALTIES = np.logspace(-3, 2, 11)


@dataclass(frozen=True)
class Head:
    """Linear in the raw features, so that it is one layer of any library."""

    weight: Floats  # (outputs, width)
    bias: Floats
    penalty: float
    held_out: Floats  # each row's outputs from the fit that left out its fold

    def outputs(self, features: ArrayLike) -> Floats:
        """A class is the largest, a tag one above 0.5, and a number is in the labels' own units."""
        return np.asarray(features) @ self.weight.T + self.bias


def fit_head(features: ArrayLike, targets: ArrayLike, task: str, groups: ArrayLike | None = None) -> Head:
    """An output for each class that occurs, in their order; for each tag; or for the number."""
    data = check_supervised(features, targets, groups, task, "A head")
    return tuned_head(data, balanced=measure_for(data.labels, task) is BALANCED_ACCURACY)


def tuned_head(data: Supervised, *, balanced: bool) -> Head:
    """Tuned by squared error, which is smooth: tuning by accuracy would flatter the held-out accuracy."""
    weights = 1 / np.bincount(data.labels)[data.labels] if balanced else np.ones(len(data.labels))
    weights /= weights.mean()
    roots, targets = np.sqrt(weights)[:, None], data.target_matrix()
    centre = weights @ data.matrix / len(weights)
    design = data.matrix - centre
    design *= roots
    basis, values = _left_singular(design)
    folds, scale = members_of(fold_numbers(data)), values.sum() / len(design)

    def errors_with(penalty: float) -> Floats:
        shrinkage = values / (values + penalty * scale)
        return held_out_errors(basis, roots.ravel(), roots * targets, folds, shrinkage)

    trials = ((penalty, errors_with(penalty)) for penalty in PENALTIES)
    penalty, errors = min(trials, key=lambda trial: np.square(trial[1]).sum())
    mean = weights @ targets / len(weights)
    weight = ((roots * (targets - mean)).T @ basis / (values + penalty * scale)) @ basis.T @ design
    return Head(weight, mean - weight @ centre, float(penalty), targets - errors / roots)


def _left_singular(design: Floats) -> tuple[Floats, Floats]:
    """The left singular vectors that are not round-off, and their squared values."""
    wide = len(design) <= design.shape[1]
    values, vectors = np.linalg.eigh(design @ design.T if wide else design.T @ design)
    kept = without_noise(values) > 1e-10 * values.max()
    values, vectors = values[kept], vectors[:, kept]
    return vectors if wide else design @ (vectors / np.sqrt(values)), values


def fold_numbers(data: Supervised) -> NDArray[np.intp]:
    """Units dealt out in the order of their labels, so that each fold is like the whole.

    With few images a class, there are as many folds as a class has images: a fold that left out only some
    classes would handicap just those that it is tested on.
    """
    first_rows = np.unique(data.units, return_index=True)[1]
    labels: NDArray[Any] = data.labels[first_rows].reshape(len(first_rows), -1)
    count = min(FOLDS, len(first_rows))
    if data.task == "classification":
        count = min(count, max(2, np.bincount(labels.ravel()).max()))
    folds = np.empty(data.units.max() + 1, np.intp)
    folds[data.units[first_rows[np.lexsort(labels.T)]]] = np.arange(len(first_rows)) % count
    return folds[data.units]
