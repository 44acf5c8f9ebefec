"""The images on which fine-tuned and frozen features are compared, and a head's figure on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._records import LinearHead
from rest_repro.metrics import PENALTIES, Figure, Ridge, check_supervised, figure_of, fold_numbers
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._head import Calibration, Outputs, calibrate, without_absent
from rest_repro.train._labelled import labels_of, target_matrix

_FEWEST_FOLDS, _MOST_FOLDS = 3, 10
_ENOUGH_HELD_OUT = 300  # images. Each fold costs a fine-tuning
_SIGNIFICANT = 2.5  # standard errors
_FEWEST_EXAMPLES = 5  # with a label, and without it, to calibrate it


@dataclass(frozen=True)
class Fold:
    """Rows of the labelled sample."""

    train: list[int]
    held_out: list[int]


@dataclass(frozen=True)
class Validation:
    """A head on features of images that neither it nor the backbone has learnt."""

    rows: list[int]
    outputs: Outputs  # calibrated
    figure: Figure
    penalty: float
    calibration: Calibration
    is_rare: NDArray[np.bool_]  # for each output: whether it is a label that these rows say too little of

    def is_behind(self, other: "Validation") -> bool:
        """Significantly, by a paired comparison on the same rows."""
        noise = np.std(np.subtract(other.figure.shifts, self.figure.shifts))
        return bool(other.figure.value - self.figure.value > _SIGNIFICANT * noise + 1e-9)

    def head_on(self, model: FrozenModel, features: NDArray[np.floating]) -> LinearHead:
        """Fitted to all of the model's images, with the penalty and the calibration that were found here."""
        targets = target_matrix(model.images)
        weights = model.measure.image_weights(labels_of(model.images), model.embeddings.samples.weights)
        head = self._calibration_for(model).head(Ridge(features, targets, weights).head(self.penalty))
        return without_absent(head, targets, model.measure.task)

    def _calibration_for(self, model: FrozenModel) -> Calibration:
        """A label that the folds lack would never be predicted, so it takes the linear head's calibration."""
        if not self.is_rare.any() or len(self.rows) == len(model.images):
            return self.calibration
        own, linear = self.calibration, model.fitted.calibration
        return Calibration(
            np.where(self.is_rare, linear.scale, own.scale), np.where(self.is_rare, linear.shift, own.shift)
        )


def folds_of(model: FrozenModel) -> list[Fold]:
    """A small sample is held out whole, by thirds. Of a large one, one fold is enough.

    Groups and near-copies stay together. An image is not held out where no other fold has its class.
    """
    labels, task = labels_of(model.images), model.measure.task
    groups = model.embeddings.samples.groups.numbers
    data = check_supervised(model.features_in(model.embeddings), labels, groups, task, "Fine-tuning")
    numbers = fold_numbers(data, min(max(len(labels) // _ENOUGH_HELD_OUT, _FEWEST_FOLDS), _MOST_FOLDS))
    folds: list[Fold] = []
    for number in np.unique(numbers):
        learnt, held_out = numbers != number, numbers == number
        if task == "classification":
            held_out &= np.isin(labels, labels[learnt])
        if held_out.any() and np.ptp(labels[learnt].astype(float), axis=0).any():
            folds.append(Fold(np.flatnonzero(learnt).tolist(), np.flatnonzero(held_out).tolist()))
        if len(rows_of(folds)) >= _ENOUGH_HELD_OUT:
            break
    if not (folds and model.measure.is_defined(labels[rows_of(folds)])):
        raise InputError("Too few images or groups can be held out to compare fine-tuned models on.")
    return folds


def rows_of(folds: Sequence[Fold]) -> list[int]:
    return [row for fold in folds for row in fold.held_out]


def validate(
    model: FrozenModel, folds: Sequence[Fold], features: Sequence[NDArray[np.floating]]
) -> Validation:
    """`features` are each fold's, of the whole sample. The held-out rows choose the penalty."""
    labels, targets, measure = labels_of(model.images), target_matrix(model.images), model.measure
    samples, rows = model.embeddings.samples, rows_of(folds)

    def weights(part: list[int]) -> NDArray[np.float64]:
        return measure.image_weights(labels[part], samples.weights[part])

    def path(fold: Fold, own: NDArray[np.floating]) -> Outputs:
        ridge = Ridge(own[fold.train], targets[fold.train], weights(fold.train))
        return np.stack([ridge.head(penalty).outputs(own[fold.held_out]) for penalty in PENALTIES])

    paths = np.concatenate([path(*one) for one in zip(folds, features, strict=True)], axis=1)
    best = int(np.argmin([weights(rows) @ np.square(outputs - targets[rows]).sum(1) for outputs in paths]))
    calibration = calibrate(paths[best], targets[rows], measure.task, samples.weights[rows])
    outputs = calibration.outputs(paths[best])
    figure = figure_of(measure, outputs, labels[rows], weights(rows), samples.groups.numbers[rows])
    present = np.count_nonzero(targets[rows], axis=0)
    is_rare = (np.minimum(present, len(rows) - present) < _FEWEST_EXAMPLES) & (measure.task == "multilabel")
    return Validation(rows, outputs, figure, PENALTIES[best], calibration, is_rare)


def validate_frozen(model: FrozenModel, folds: Sequence[Fold]) -> Validation:
    return validate(model, folds, [model.features_in(model.embeddings)] * len(folds))
