"""The linear head that is estimated and saved: ridge regression with a cross-validated penalty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._records import LinearHead
from rest_repro.metrics._linalg import Floats, class_sums, row_slices, without_noise
from rest_repro.metrics._measures import measure_for
from rest_repro.metrics._ridge import held_out_errors, members_of
from rest_repro.metrics._targets import Supervised, check_supervised

FOLDS = 10
# As multiples of the centred features' mean squared length, so that they mean the same for every model.
PENALTIES = np.logspace(-3, 2, 11).tolist()
_TUNING_ROWS = 2000  # held-out rows that are enough to choose the penalty
# A column whose spread is over this many times the upper quartile's would set the penalty for all others.
_WIDEST_COLUMN = 20


@dataclass(frozen=True)
class HeadFit:
    """A head on the raw features, so that any library can hold it as one layer, and its cross-validation."""

    head: LinearHead
    penalty: float
    held_out: Floats  # each row's out-of-fold outputs
    learnable: NDArray[np.intp]  # the rows whose class another fold has too. No fold gets the others right


def fit_head(
    features: ArrayLike,
    targets: ArrayLike,
    task: str,
    groups: ArrayLike | None = None,
    weights: Floats | None = None,
) -> HeadFit:
    """One output for each class that occurs, for each label of a multi-label task, or for each target.

    The predicted class has the largest output, and a label is predicted where its output exceeds 0.5.
    `weights` are a measure's `image_weights`: by default, of the measure that suits the targets.
    """
    data = check_supervised(features, targets, groups, task, "A head")
    if weights is None:
        weights = measure_for(data.labels, task).image_weights(data.labels)
    return tuned_head(data, weights)


class Ridge:
    """Weighted ridge regression with a free bias. One decomposition serves every penalty."""

    def __init__(self, features: NDArray[np.floating], targets: NDArray[Any], weights: Floats) -> None:
        weights = weights / weights.mean()
        self._roots = np.sqrt(weights)[:, None]
        self._centre, self._mean = weights @ features / len(weights), weights @ targets / len(weights)
        design = features - self._centre
        design *= self._roots
        self._gains = _column_gains(design)
        design *= self._gains
        self._basis, self._values, self._to_columns = _left_singular(design)
        self._centred = targets - self._mean
        self._centred *= self._roots
        self._projections, self._scale = self._basis.T @ self._centred, self._values.sum() / len(weights)

    def head(self, penalty: float) -> LinearHead:
        shrunk = self._projections.T / (self._values + penalty * self._scale)
        weight = np.linalg.multi_dot([shrunk, *self._to_columns]) * self._gains
        return LinearHead(weight, self._mean - weight @ self._centre)

    def errors_in(self, rows: NDArray[np.intp], penalty: float) -> Floats:
        """Of a head that was fitted without these rows, times the root of each row's weight."""
        shrinkage = np.sqrt(self._values / (self._values + penalty * self._scale))
        # The hat matrix is this factor times its transpose. Its last column is the bias.
        factor = np.empty((len(rows), len(self._values) + 1))
        np.multiply(self._basis[rows], shrinkage, out=factor[:, :-1])
        factor[:, -1:] = self._roots[rows] / np.sqrt(len(self._roots))
        fitted = factor[:, :-1] @ (shrinkage[:, None] * self._projections)
        return held_out_errors(factor, self._centred[rows] - fitted)


def tuned_head(data: Supervised, weights: Floats, penalties: Sequence[float] = PENALTIES) -> HeadFit:
    """Tuned by squared error, which is smooth: tuning by accuracy would inflate the held-out accuracy."""
    targets = data.target_matrix()
    ridge, folds = Ridge(data.matrix, targets, weights), members_of(fold_numbers(data))
    tuning = np.searchsorted(np.cumsum([len(rows) for rows in folds]), _TUNING_ROWS) + 1
    importance, roots = output_weights(data, weights), np.sqrt(weights / weights.mean())[:, None]
    trials = ((one, [ridge.errors_in(rows, one) for rows in folds[:tuning]]) for one in penalties)
    penalty, errors = min(trials, key=lambda trial: sum((part**2 @ importance).sum() for part in trial[1]))
    held_out = np.empty_like(targets)
    for number, rows in enumerate(folds):
        error = errors[number] if number < len(errors) else ridge.errors_in(rows, penalty)
        held_out[rows] = targets[rows] - error / roots[rows]
    return HeadFit(ridge.head(penalty), float(penalty), held_out, _learnable(data))


def _learnable(data: Supervised) -> NDArray[np.intp]:
    rows = np.arange(len(data.labels))
    return rows[_class_spans(data)[data.labels] > 1] if data.task == "classification" else rows


def _class_spans(data: Supervised) -> NDArray[np.intp]:
    """In how many groups each class is."""
    return np.bincount(np.unique(np.column_stack([data.labels, data.groups]), axis=0)[:, 0])


def output_weights(data: Supervised, weights: Floats) -> Floats:
    """How much each output's squared error counts. Labels count alike, as in mean average precision."""
    if data.task != "multilabel":
        return np.ones(data.labels.max() + 1 if data.task == "classification" else data.labels.shape[1])
    share = weights @ data.labels / weights.sum()
    return np.where(np.ptp(data.labels, axis=0) > 0, 1 / np.maximum(share * (1 - share), 1e-12), 0)


def _column_gains(design: Floats) -> Floats:
    spreads = np.sqrt(np.einsum("ij,ij->j", design, design))
    widest = _WIDEST_COLUMN * np.quantile(spreads[spreads > 1e-12 * spreads.max()], 0.75, method="lower")
    return widest / np.maximum(spreads, widest)


def _left_singular(design: Floats) -> tuple[Floats, Floats, list[Floats]]:
    """The left singular vectors U that are not round-off, their squared values, and the factors of U'X.

    It overwrites a tall `design`.
    """
    wide = len(design) <= design.shape[1]
    values, vectors = np.linalg.eigh(design @ design.T if wide else design.T @ design)
    kept = without_noise(values) > 1e-10 * values.max()
    values, vectors = values[kept], vectors[:, kept]
    if wide:
        return vectors, values, [vectors.T, design]
    basis, whitening = design[:, : len(values)], vectors / np.sqrt(values)
    for rows in row_slices(*design.shape):
        basis[rows] = design[rows] @ whitening
    return basis, values, [(whitening * values).T]


def fold_numbers(data: Supervised, most: int = FOLDS) -> NDArray[np.intp]:
    """Stratified folds of whole groups: the groups are sorted by label and assigned to the folds in turn.

    There are no more folds than the largest class has groups. A fold that held out only some of the classes
    would train on fewer images of exactly those that it tests.
    """
    groups, labels = data.groups, data.labels.reshape(len(data.labels), -1)
    count, rarity = min(most, groups.max() + 1), np.zeros(len(labels))
    # A class or label in fewer groups than there are folds decides where its groups go, so that it is spread.
    if data.task == "classification":
        spans = _class_spans(data)
        count, rarity = min(count, max(2, spans.max())), np.minimum(spans, FOLDS)[data.labels]
    elif data.task == "multilabel":
        spans = np.minimum(np.count_nonzero(class_sums(labels, groups, groups.max() + 1), axis=0), FOLDS)
        rarity = np.where(labels > 0, spans, FOLDS).min(axis=1)
        labels = labels[:, np.argsort(-spans, kind="stable")]
    order = np.argsort(rarity, kind="stable")
    rows = order[np.unique(groups[order], return_index=True)[1]]
    folds = np.empty(len(rows), np.intp)
    folds[np.lexsort(labels[rows].T)] = np.arange(len(rows)) % count
    return folds[groups]
