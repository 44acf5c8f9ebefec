"""The accuracy and the loss of a model's outputs, and the order of grid points by them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._options import Task
from rest_repro.metrics import Measure
from rest_repro.train._labelled import Targets

Logits = NDArray[np.floating]  # or the predictions of a regression


def evaluate(measure: Measure, logits: Logits, targets: Targets) -> dict[str, float]:
    """The measure's value and the loss. An undefined value is 0, so that the loss then decides a grid."""
    outputs = logits.astype(np.float64)
    labels = targets.argmax(1) if measure.task == "classification" else targets
    accuracy = measure.value(outputs, labels) if measure.is_defined(labels) else 0.0
    return {"accuracy": accuracy, "loss": mean_loss(outputs, targets, measure.task)}


def mean_loss(logits: Logits, targets: Targets, task: Task) -> float:
    """Squared error for regression, and else the log-loss of a softmax or of one sigmoid for each label."""
    if task == "regression":
        return float(np.mean((logits - targets) ** 2))
    normaliser = np.logaddexp(0, logits) if task == "multilabel" else np.logaddexp.reduce(logits, 1)
    return float(normaliser.sum() - logits[targets].sum()) / len(logits)


def best_first(grid: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The points that did not diverge, by accuracy. Ties are common, and the loss breaks them."""
    finite = [point for point in grid if point["accuracy"] is not None]
    return sorted(finite, key=lambda point: (-round(point["accuracy"], 9), point["loss"]))
