"""The loading of a backbone for training."""

from dataclasses import replace

from rest_repro import models
from rest_repro.features import ModelError


def load_pretrained(
    spec: models.ModelSpec, weights: models.Weights, size: int | None = None
) -> models.Network:
    """Raises if the weights' files have changed since they were hashed."""
    network = models.load(replace(spec, size=size or spec.size), weights)
    if weights.files and models.locate(spec, download=False).fingerprint != weights.fingerprint:
        raise ModelError(f"The weights of {spec.name} changed during the run. Use a copy of them.")
    return network
