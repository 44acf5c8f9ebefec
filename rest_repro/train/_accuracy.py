"""The benchmark's three measures of accuracy, and the choice among grid points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.floating]
Targets = NDArray[np.bool_]


def _correct(logits: Logits, targets: Targets) -> NDArray[np.bool_]:
    return targets[np.arange(len(targets)), logits.argmax(1)]


def _top1(logits: Logits, targets: Targets) -> float:
    return float(_correct(logits, targets).mean())


def _mean_per_class(logits: Logits, targets: Targets) -> float:
    correct = _correct(logits, targets)
    return float(np.mean([correct[members].mean() for members in targets.T if members.any()]))


def _map11(logits: Logits, targets: Targets) -> float:
    pairs = zip(logits.T, targets.T, strict=True)
    return float(np.mean([_average_precision(scores, present) for scores, present in pairs if present.any()]))


def _average_precision(scores: Logits, present: Targets) -> float:
    """VOC 2007's: the mean, over recalls 0, 0.1, ..., 1, of the best precision at that recall or above."""
    order = np.argsort(-scores)
    # No threshold can part equal scores.
    cuts = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
    found = np.cumsum(present[order])[cuts]
    precision = found / (cuts + 1)
    return float(np.mean([precision[10 * found >= tenths * found[-1]].max() for tenths in range(11)]))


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
class Measure:
    name: str
    share: Callable[[Logits, Targets], float]
    multilabel: bool = False

    def judge(self, logits: Logits, targets: Targets) -> dict[str, float]:
        """Accuracy in percent, and log-loss."""
        logits = logits.astype(np.float64)
        loss, _ = loss_and_probabilities(logits, targets, multilabel=self.multilabel)
        return {"accuracy": 100 * self.share(logits, targets), "loss": loss}


MEASURES = {
    "top1": Measure("top-1 accuracy", _top1),
    "mean_per_class": Measure("mean per-class accuracy", _mean_per_class),
    "map11": Measure("11-point mAP", _map11, multilabel=True),
}


def best_first(grid: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The points that did not diverge, by accuracy, and by loss where that ties, as it often does."""
    finite = [point for point in grid if point["accuracy"] is not None]
    return sorted(finite, key=lambda point: (-round(point["accuracy"], 9), point["loss"]))
