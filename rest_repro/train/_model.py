"""A backbone with the head that was trained for it, and the loading of a backbone for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rest_repro import models
from rest_repro._options import Task
from rest_repro._records import LinearHead, Preprocessing
from rest_repro.features import ModelError


@dataclass(frozen=True)
class TrainedModel:
    spec: models.ModelSpec
    weights: models.Weights  # the pretrained ones
    backbone: Any  # a `Network.module`, frozen or fine-tuned
    head: LinearHead
    preprocessing: Preprocessing
    output_names: Sequence[str]
    task: Task
    licence: str | None = None  # of the pretrained weights


def load_pretrained(
    spec: models.ModelSpec, weights: models.Weights, size: int | None = None
) -> models.Network:
    """Raises if the weights' files have changed since they were hashed."""
    network = models.load(replace(spec, size=size or spec.size), weights)
    if weights.files and models.locate(spec, download=False).fingerprint != weights.fingerprint:
        raise ModelError(f"The weights of {spec.name} changed during the run. Use a copy of them.")
    return network
