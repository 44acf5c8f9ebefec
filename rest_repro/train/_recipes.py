"""Two ways to fine-tune: SFDA's, and a short one whose single learning rate suits many architectures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from torch.optim import SGD, Optimizer

from rest_repro.train._batches import Augmentation, Order, by_epoch, by_weight, crop_and_flip, jitter
from rest_repro.train._classifier import Classifier
from rest_repro.train._config import Hyperparameters
from rest_repro.train._optimiser import RelativeAdam

_MOMENTUM = 0.9
_HEAD_STEP = 0.05  # the most that one step may move a logit through the head
# The first steps show where the loss starts, and the latest where it is.
_FIRST_STEPS, _LATEST_STEPS = 8, 16
_LEAST_RISE = 0.15  # as a share of the loss at the chance level


@dataclass(frozen=True)
class Recipe:
    optimiser: Callable[[Classifier, Hyperparameters], Optimizer]
    augment: Augmentation
    order: Order
    warm_up: float  # as a share of the steps

    def share_of_peak(self, step: float, steps: int) -> float:
        """The learning rate as a share of its peak: linear warm-up, then cosine decay."""
        warm_up = int(self.warm_up * steps)
        if step < warm_up:
            return (step + 1) / (warm_up + 1)
        return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2


def is_getting_worse(losses: Sequence[float], at_chance: float) -> bool:
    """Whether the loss has risen half of the way to the chance level's, and by more than its noise."""
    if len(losses) < _FIRST_STEPS + _LATEST_STEPS:
        return False
    start = fmean(losses[:_FIRST_STEPS])
    return fmean(losses[-_LATEST_STEPS:]) > start + max((at_chance - start) / 2, _LEAST_RISE * at_chance)


def _nesterov(model: Classifier, run: Hyperparameters) -> Optimizer:
    return SGD(model.parameters(), run.learning_rate, _MOMENTUM, weight_decay=run.weight_decay, nesterov=True)


def _relative_adam(model: Classifier, run: Hyperparameters) -> Optimizer:
    assert model.start
    # Adam moves every weight by about the rate, so a logit moves by the rate times the features' sum.
    head_rate = _HEAD_STEP / (1 + model.start.feature_sum)
    groups = [
        {"params": list(model.backbone.parameters()), "lr": run.learning_rate},
        {"params": list(model.head.parameters()), "lr": head_rate, "relative": False},
    ]
    return RelativeAdam(groups, run.weight_decay)


RECIPES = {
    "sfda": Recipe(_nesterov, crop_and_flip, by_epoch, 0.0),
    "short": Recipe(_relative_adam, jitter, by_weight, 0.2),
}
