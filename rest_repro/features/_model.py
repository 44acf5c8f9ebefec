"""One model's part of the embeddings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import Features, LinearHead, ModelCard

# The weights of a card's "penultimate" and "classifier" layers, and the classifier's "bias", where known.
Layers = Mapping[str, NDArray[np.float32]]
# Relative to each row's largest logit. float32's own rounding is about a tenth of this.
_TOLERANCE = 1e-5


@dataclass(frozen=True, kw_only=True)
class EmbeddedModel:
    """`load` and `layers` only read stored arrays. As calls, they keep one model in memory at a time."""

    name: str
    label: str
    load: Callable[[], Features] = field(repr=False)  # a row for each of `Samples.images`
    layers: Callable[[], Layers] = field(default=dict, repr=False)
    card: ModelCard = field(default_factory=ModelCard)
    key: str | None = None  # stands for the features in the cache; None where nothing can
    seconds_per_image: float | None = None  # in batches, through the tuned network, on `devices`
    devices: Sequence[str] = ()

    def matrices(self) -> Layers:
        return {name: array for name, array in self.layers().items() if name != "bias"}

    def in_memory(self) -> Self:
        return replace(self, load=held(self.load()), layers=partial(dict, self.layers()))


def held(features: Features) -> Callable[[], Features]:
    """A `load` for features that are in memory already. Unlike a lambda, it can cross to another process."""
    return partial(Features, features.penultimate, features.logits)


def head_of(layers: Layers) -> LinearHead | None:
    return LinearHead(layers["classifier"], layers["bias"]) if "bias" in layers else None


def to_store(features: Features, head: LinearHead | None) -> Features:
    """Without the logits, if the head gives them back. A cosine classifier's does not, nor a 16-bit pass."""
    rows, logits = features.penultimate, features.logits
    if head is None or logits is None or head.weight.shape != (logits.shape[1], rows.shape[1]):
        return features
    errors = abs(head.outputs(rows) - logits).max(axis=1)
    return Features(rows, None) if (errors <= _TOLERANCE * abs(logits).max(axis=1)).all() else features
