"""Two ways to fine-tune: SFDA's, and a short one whose single learning rate suits many architectures."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim import SGD, AdamW, Optimizer

from rest_repro.train._batches import Augmentation, crop_and_flip, jitter
from rest_repro.train._classifier import Classifier
from rest_repro.train._config import Hyperparameters

_MOMENTUM = 0.9
_MIN_RMS = 0.01  # so that a tensor of zeros can move
# The most that one step may move a logit through the head. A fitted head has little left to learn.
_NEW_HEAD_STEP, _FITTED_HEAD_STEP = 2.0, 0.05


@dataclass(frozen=True)
class Recipe:
    optimiser: Callable[
        [Classifier, Hyperparameters, Tensor], Optimizer
    ]  # the tensor is a sample batch of pixels
    augment: Augmentation
    warm_up: float  # as a share of the steps

    def share_of_peak(self, step: int, steps: int) -> float:
        """The learning rate as a share of its peak: linear warm-up, then cosine decay."""
        warm_up = int(self.warm_up * steps)
        if step < warm_up:
            return (step + 1) / (warm_up + 1)
        return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2


def _nesterov(model: Classifier, run: Hyperparameters, pixels: Tensor) -> Optimizer:
    return SGD(model.parameters(), run.learning_rate, _MOMENTUM, weight_decay=run.weight_decay, nesterov=True)


@torch.no_grad()
def _relative_adam(model: Classifier, run: Hyperparameters, pixels: Tensor) -> Optimizer:
    """A tensor's learning rate is proportional to its RMS, which differs tenfold between checkpoints."""
    groups = [
        {
            "params": [tensor],
            "lr": run.learning_rate * max(tensor.square().mean().sqrt().item(), _MIN_RMS),
        }
        for tensor in model.backbone.parameters()
        if tensor.requires_grad
    ]
    # Adam moves every weight by about the rate, so a logit moves by the rate times the features' sum.
    sensitivity = 1 + model.eval().features(pixels).abs().sum(1).mean().item()
    step = _FITTED_HEAD_STEP if model.head_is_fitted else _NEW_HEAD_STEP
    groups.append({"params": list(model.head.parameters()), "lr": step / sensitivity})
    return AdamW(groups, weight_decay=run.weight_decay, fused=True)


RECIPES = {"sfda": Recipe(_nesterov, crop_and_flip, 0.0), "short": Recipe(_relative_adam, jitter, 0.2)}
