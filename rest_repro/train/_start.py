"""The head that the short recipe trains through. It only guides the backbone, and is replaced afterwards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rest_repro._options import Task
from rest_repro._records import LinearHead
from rest_repro.metrics import Ridge
from rest_repro.train._labelled import Targets

# Far above a tuned head's, whose large weights on faint directions would magnify the backbone's first steps.
_PENALTY = 3.0
_LOGIT_SPREAD = 2.0  # unsure enough of the training images to leave a gradient
_RAREST = 1e-3


@dataclass(frozen=True)
class StartingHead:
    head: LinearHead  # on centred features; in regression, for standardised targets
    feature_sum: float  # of one image's centred features, in absolute value
    loss_at_chance: float


def starting_head(
    features: NDArray[np.floating], targets: Targets, task: Task, weights: NDArray[np.float64]
) -> StartingHead:
    """`weights` say how often each image will be sampled."""
    centred = features - np.average(features, axis=0, weights=weights)
    weight = Ridge(features, targets, weights).head(_PENALTY).weight
    feature_sum = float(np.abs(centred).sum(axis=1).mean())
    if task == "regression":
        return StartingHead(LinearHead(weight / (targets.std() or 1.0), np.zeros(1)), feature_sum, 1.0)
    shares = np.average(targets, axis=0, weights=weights).clip(_RAREST / targets.shape[1], 1 - _RAREST)
    outputs, entropies = centred @ weight.T, -shares * np.log(shares)
    if task == "multilabel":
        spread, bias = outputs.std(axis=0)[:, None], np.log(shares / (1 - shares))
        at_chance = np.mean(entropies - (1 - shares) * np.log(1 - shares))
    else:
        spread, bias, at_chance = outputs.std(), np.log(shares), entropies.sum()
    head = LinearHead(_LOGIT_SPREAD * weight / np.maximum(spread, 1e-9), bias)
    return StartingHead(head, feature_sum, float(at_chance))
