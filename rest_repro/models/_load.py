"""The entry point for loading a model. Importing it does not import torch."""

from rest_repro.models._network import Network
from rest_repro.models._spec import ModelSpec, Weights


def load(spec: ModelSpec, weights: Weights) -> Network:
    """Build the model, load its weights strictly, and find its two layers."""
    from rest_repro.models._assemble import assemble

    return assemble(spec, weights)
