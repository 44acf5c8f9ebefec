"""Two ways to fine-tune: SFDA's, and a short one whose single learning rate suits unlike architectures."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim import SGD, AdamW, Optimizer

from rest_repro.train._batches import Augmentation, crop_and_flip, jitter
from rest_repro.train._classifier import Classifier
from rest_repro.train._search import TrainingRun

_MOMENTUM = 0.9
_SMALLEST_SIZE = 0.01  # so that a tensor of zeros can move
# The most that one step may move a logit through the head. A fitted head has little left to learn.
_NEW_HEAD_STEP, _FITTED_HEAD_STEP = 2.0, 0.05


@dataclass(frozen=True)
class Recipe:
    optimiser: Callable[[Classifier, TrainingRun, Tensor], Optimizer]  # given a batch of pixels to look at
    augment: Augmentation
    warm_up: float  # as a share of the steps

    def share_of_peak(self, step: int, steps: int) -> float:
        """The learning rate rises in a line, and then falls as a cosine."""
        rising = int(self.warm_up * steps)
        if step < rising:
            return (step + 1) / (rising + 1)
        return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def _nesterov(model: Classifier, run: TrainingRun, pixels: Tensor) -> Optimizer:
    return SGD(model.parameters(), run.learning_rate, _MOMENTUM, weight_decay=run.weight_decay, nesterov=True)


@torch.no_grad()
def _relative_adam(model: Classifier, run: TrainingRun, pixels: Tensor) -> Optimizer:
    """Each tensor steps in proportion to its size, which differs tenfold between pretraining recipes."""
    groups = [
        {
            "params": [tensor],
            "lr": run.learning_rate * max(tensor.square().mean().sqrt().item(), _SMALLEST_SIZE),
        }
        for tensor in model.backbone.parameters()
        if tensor.requires_grad
    ]
    # Adam moves every weight by about the rate, so a logit moves by the rate times the features' sum.
    reach = 1 + model.eval().features(pixels).abs().sum(1).mean().item()
    step = _FITTED_HEAD_STEP if model.head_is_fitted else _NEW_HEAD_STEP
    groups.append({"params": list(model.head.parameters()), "lr": step / reach})
    return AdamW(groups, weight_decay=run.weight_decay, fused=True)


RECIPES = {"sfda": Recipe(_nesterov, crop_and_flip, 0.0), "short": Recipe(_relative_adam, jitter, 0.2)}
