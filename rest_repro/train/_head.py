"""The ridge head that a ranking's estimate cross-validates, calibrated, as it is tested and saved."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import LinearHead
from rest_repro.inputs import ImageSet
from rest_repro.metrics import Measure, calibration
from rest_repro.scoring import HeadProblem
from rest_repro.train._labelled import labels_of, target_matrix

Outputs = NDArray[np.float64]  # (images, classes or labels) of logits, or one column of a regression
_NEVER = -30.0  # the logit of a class without images


@dataclass(frozen=True)
class Calibration:
    """A scale and a shift for each output."""

    scale: NDArray[np.float64]
    shift: NDArray[np.float64]

    def outputs(self, raw: Outputs) -> Outputs:
        return raw * self.scale + self.shift

    def head(self, raw: LinearHead) -> LinearHead:
        return LinearHead(raw.weight * self.scale[:, None], raw.bias * self.scale + self.shift)


@dataclass(frozen=True)
class FittedHead:
    head: LinearHead  # with an output for every class, even one without images
    held_out: Outputs  # each image's, from the heads of the folds
    calibration: Calibration  # which both have had, of the outputs that were fitted


def fitted_head(
    features: NDArray[np.floating], images: ImageSet, measure: Measure, sampling_weights: NDArray[np.float64]
) -> FittedHead:
    labels, task, groups = (
        labels_of(images),
        images.annotations.task,
        np.array(images.annotations.groups, int),
    )
    fit = HeadProblem(features, labels, groups, measure, sampling_weights).fit()
    targets = target_matrix(images)
    # The fit leaves out the classes that have no image.
    fitted = np.asarray(targets.any(axis=0)) if task == "classification" else np.ones(targets.shape[1], bool)
    rows = fit.learnable if len(fit.learnable) else np.arange(len(labels))
    calibrated = calibrate(fit.held_out[rows], targets[rows][:, fitted], task, sampling_weights[rows])
    own = calibrated.head(fit.head)
    weight, bias = np.zeros((len(fitted), own.weight.shape[1])), np.full(len(fitted), _NEVER)
    held_out = np.full(targets.shape, _NEVER)
    weight[fitted], bias[fitted], held_out[:, fitted] = own.weight, own.bias, calibrated.outputs(fit.held_out)
    return FittedHead(LinearHead(weight, bias), held_out, calibrated)


def calibrate(
    outputs: Outputs, targets: NDArray[np.bool_], task: str, weights: NDArray[np.float64]
) -> Calibration:
    """From images that were not learnt. They count as often as they occur, whatever the measure."""
    if task == "regression":
        return Calibration(np.ones(1), np.zeros(1))
    return Calibration(*calibration(outputs, targets, task, weights))


def without_absent(head: LinearHead, targets: NDArray[np.bool_], task: str) -> LinearHead:
    """A class that has no image is never predicted."""
    absent = (targets.sum(axis=0) == 0) & (task == "classification")
    return LinearHead(np.where(absent[:, None], 0, head.weight), np.where(absent, _NEVER, head.bias))
