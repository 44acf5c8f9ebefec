"""The benchmark's three measures of accuracy, and the choice among grid points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.floating]
Targets = NDArray[np.bool_]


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


def loss_and_probabilities(logits: Logits, targets: Targets, *, multilabel: bool) -> tuple[float, Logits]:
    """An image's mean log-loss: of a softmax, or summed over one sigmoid for each class."""
    if multilabel:
        normaliser = np.logaddexp(0, logits)
        probabilities = np.exp(logits - normaliser)
    else:
        highest = logits.max(1, keepdims=True)
        probabilities = np.exp(logits - highest)
        total = probabilities.sum(1, keepdims=True)
        probabilities /= total
        normaliser = highest + np.log(total)
    return float(normaliser.sum() - logits[targets].sum()) / len(logits), probabilities


@dataclass(frozen=True)
class AccuracyMeasure:
    name: str
    share: Callable[[Logits, Targets], float]
    multilabel: bool = False

    def judge(self, logits: Logits, targets: Targets) -> dict[str, float]:
        """Accuracy in percent, and log-loss."""
        logits = logits.astype(np.float64)
        loss, _ = loss_and_probabilities(logits, targets, multilabel=self.multilabel)
        return {"accuracy": 100 * self.share(logits, targets), "loss": loss}


MEASURES = {
    "top1": AccuracyMeasure("top-1 accuracy", _top1),
    "mean_per_class": AccuracyMeasure("mean per-class accuracy", _mean_per_class),
    "map11": AccuracyMeasure("11-point mAP", _map11, multilabel=True),
}


def best_first(grid: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The points that did not diverge, by accuracy, and by loss where that ties, as it often does."""
    finite = [point for point in grid if point["accuracy"] is not None]
    return sorted(finite, key=lambda point: (-round(point["accuracy"], 9), point["loss"]))
