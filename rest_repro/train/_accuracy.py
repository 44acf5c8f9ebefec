"""The measures of accuracy, and the choice among grid points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._options import Task

Logits = NDArray[np.floating]  # or predicted numbers
Targets = NDArray[Any]  # a row for each image: a flag for each class or tag, or one number


def _top1(logits: Logits, targets: Targets) -> float:
    from sklearn.metrics import accuracy_score

    return float(accuracy_score(targets.argmax(1), logits.argmax(1)))


def _mean_per_class(logits: Logits, targets: Targets) -> float:
    from sklearn.metrics import recall_score

    labels = targets.argmax(1)
    return float(recall_score(labels, logits.argmax(1), labels=np.unique(labels), average="macro"))


def _map11(logits: Logits, targets: Targets) -> float:
    pairs = zip(logits.T, targets.T, strict=True)
    return float(np.mean([_average_precision(scores, present) for scores, present in pairs if present.any()]))


def _average_precision(scores: Logits, present: Targets) -> float:
    """VOC 2007's: the mean, over recalls 0, 0.1, ..., 1, of the best precision at that recall or above."""
    from sklearn.metrics import precision_recall_curve

    precision, recall, _ = precision_recall_curve(present, scores)
    precision, recall = precision[:-1], recall[:-1]  # the last point belongs to no threshold
    return float(np.mean([precision[recall >= tenths / 10].max() for tenths in range(11)]))


def _map(logits: Logits, targets: Targets) -> float:
    from sklearn.metrics import average_precision_score

    pairs = zip(logits.T, targets.T, strict=True)
    precisions = [average_precision_score(present, scores) for scores, present in pairs if present.any()]
    return float(np.mean(precisions or [0]))


def _r_squared(predicted: Logits, targets: Targets) -> float:
    """0 where the targets are all alike, so that a grid is then judged by its loss."""
    return float(1 - mean_loss(predicted, targets, "regression") / targets.var()) if np.ptp(targets) else 0.0


def mean_loss(logits: Logits, targets: Targets, task: Task) -> float:
    """An image's mean loss: squared error, or the log-loss of a softmax or of one sigmoid for each tag."""
    if task == "regression":
        return float(np.mean((logits - targets) ** 2))
    normaliser = np.logaddexp(0, logits) if task == "multilabel" else np.logaddexp.reduce(logits, 1)
    return float(normaliser.sum() - logits[targets].sum()) / len(logits)


@dataclass(frozen=True)
class AccuracyMeasure:
    name: str
    share: Callable[[Logits, Targets], float]
    task: Task = "classification"

    def judge(self, logits: Logits, targets: Targets) -> dict[str, float]:
        """Accuracy in percent, and the loss."""
        logits = logits.astype(np.float64)
        return {"accuracy": 100 * self.share(logits, targets), "loss": mean_loss(logits, targets, self.task)}


MEASURES = {
    "top1": AccuracyMeasure("top-1 accuracy", _top1),
    "mean_per_class": AccuracyMeasure("mean per-class accuracy", _mean_per_class),
    "map11": AccuracyMeasure("11-point mAP", _map11, "multilabel"),
}


def measure_of(name: str, task: Task) -> AccuracyMeasure:
    """The measure named, where it suits the target's task, and else the usual one for that task."""
    if task == "regression":
        return AccuracyMeasure("R² in percent", _r_squared, task)
    if task == "multilabel" and MEASURES[name].task != task:
        return AccuracyMeasure("mean average precision", _map, task)
    return MEASURES[name]


def best_first(grid: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The points that did not diverge, by accuracy, and by loss where that ties, as it often does."""
    finite = [point for point in grid if point["accuracy"] is not None]
    return sorted(finite, key=lambda point: (-round(point["accuracy"], 9), point["loss"]))
