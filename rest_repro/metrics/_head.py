"""The linear head that is estimated and saved: ridge regression with a cross-validated penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._records import LinearHead
from rest_repro.metrics._linalg import Floats, without_noise
from rest_repro.metrics._measures import BALANCED_ACCURACY, measure_for
from rest_repro.metrics._ridge import held_out_errors, members_of
from rest_repro.metrics._targets import Supervised, check_supervised

FOLDS = 10
# As multiples of the centred features' mean squared length, so that they mean the same for every model.
PENALTIES = np.logspace(-3, 2, 11)


@dataclass(frozen=True)
class HeadFit:
    """A head on the raw features, so that any library can hold it as one layer, and its cross-validation."""

    head: LinearHead
    penalty: float
    held_out: Floats  # each row's out-of-fold outputs


def fit_head(features: ArrayLike, targets: ArrayLike, task: str, groups: ArrayLike | None = None) -> HeadFit:
    """One output for each class that occurs, for each label of a multi-label task, or for each target.

    The predicted class has the largest output, and a label is predicted where its output exceeds 0.5.
    """
    data = check_supervised(features, targets, groups, task, "A head")
    return tuned_head(data, balanced=measure_for(data.labels, task) is BALANCED_ACCURACY)


def tuned_head(data: Supervised, *, balanced: bool) -> HeadFit:
    """Tuned by squared error, which is smooth: tuning by accuracy would inflate the held-out accuracy."""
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
    return HeadFit(LinearHead(weight, mean - weight @ centre), float(penalty), targets - errors / roots)


def _left_singular(design: Floats) -> tuple[Floats, Floats]:
    """The left singular vectors that are not round-off, and their squared values."""
    wide = len(design) <= design.shape[1]
    values, vectors = np.linalg.eigh(design @ design.T if wide else design.T @ design)
    kept = without_noise(values) > 1e-10 * values.max()
    values, vectors = values[kept], vectors[:, kept]
    return vectors if wide else design @ (vectors / np.sqrt(values)), values


def fold_numbers(data: Supervised) -> NDArray[np.intp]:
    """Stratified folds of whole groups: the groups are sorted by label and assigned to the folds in turn.

    There are no more folds than the largest class has groups. A fold that held out only some of the classes
    would train on fewer images of exactly those that it tests.
    """
    first_rows = np.unique(data.groups, return_index=True)[1]
    labels: NDArray[Any] = data.labels[first_rows].reshape(len(first_rows), -1)
    count = min(FOLDS, len(first_rows))
    if data.task == "classification":
        count = min(count, max(2, np.bincount(labels.ravel()).max()))
    folds = np.empty(data.groups.max() + 1, np.intp)
    folds[data.groups[first_rows[np.lexsort(labels.T)]]] = np.arange(len(first_rows)) % count
    return folds[data.groups]
