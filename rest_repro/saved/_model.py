"""A model on its way into a folder, and one that was opened from a folder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rest_repro import models
from rest_repro._options import Task
from rest_repro._records import LinearHead, Preprocessing

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class TrainedModel:
    """A backbone with the head that was trained for it."""

    spec: models.ModelSpec
    weights: models.Weights  # the pretrained ones
    backbone: Any  # a `Network.module`, frozen or fine-tuned
    head: LinearHead
    preprocessing: Preprocessing
    output_names: Sequence[str]
    task: Task
    licence: str | None = None  # of the pretrained weights


@dataclass(frozen=True)
class SavedModel:
    """A model folder's network, on the CPU, in float32 and eval mode."""

    module: nn.Module  # normalised NCHW batch -> a row of logits for each image, or its value in regression
    preprocessing: Preprocessing
    output_names: tuple[str, ...]
    task: Task
    calibrated: bool  # whether a softmax or sigmoid of the logits gives probabilities; False in version 1
    licence: str | None  # of the pretrained weights
