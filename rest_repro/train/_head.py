"""The ridge head that a ranking's estimate cross-validates, in the form that is saved and fine-tuned."""

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import LinearHead
from rest_repro.inputs import ImageSet
from rest_repro.metrics import HeadFit, fit_head
from rest_repro.train._evaluation import mean_loss
from rest_repro.train._labelled import labels_of, target_matrix

_LOGIT_SCALES = np.geomspace(1, 32, 21)


def linear_head(features: NDArray[np.floating], images: ImageSet, weights: NDArray[np.float64]) -> LinearHead:
    """It has an output for every class, even one without images. Multi-label outputs are positive above 0."""
    return _for_all_classes(_fit(features, images, weights).head, images)


def initial_head(
    features: NDArray[np.floating], images: ImageSet, weights: NDArray[np.float64]
) -> LinearHead:
    """`linear_head`, scaled to the logits of least out-of-fold log-loss, for fine-tuning to start from."""
    fitted, task = _fit(features, images, weights), images.annotations.task
    head = _for_all_classes(fitted.head, images)
    if task == "regression":
        return head
    held_out, targets = fitted.held_out - _threshold(images), target_matrix(images)[:, _has_output(images)]
    scale = min(_LOGIT_SCALES, key=lambda scale: mean_loss(scale * held_out, targets, task))
    return LinearHead(scale * head.weight, scale * head.bias)


def _fit(features: NDArray[np.floating], images: ImageSet, weights: NDArray[np.float64]) -> HeadFit:
    annotations = images.annotations
    return fit_head(features, labels_of(images), annotations.task, np.array(annotations.groups, int), weights)


def _for_all_classes(head: LinearHead, images: ImageSet) -> LinearHead:
    fitted = _has_output(images)
    weight, bias = np.zeros((len(fitted), head.weight.shape[1])), np.full(len(fitted), -1.0)
    weight[fitted], bias[fitted] = head.weight, head.bias - _threshold(images)
    return LinearHead(weight, bias)


def _has_output(images: ImageSet) -> NDArray[np.bool_]:
    """Which columns of the targets `fit_head` fits: it leaves out the classes that have no image."""
    targets = target_matrix(images)
    if images.annotations.task == "classification":
        return np.asarray(targets.any(0))
    return np.ones(targets.shape[1], bool)


def _threshold(images: ImageSet) -> float:
    return 0.5 if images.annotations.task == "multilabel" else 0.0
