"""A loaded model, ready to give features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rest_repro._errors import unknown_name
from rest_repro._options import PREPROCESS
from rest_repro._records import Geometry, ModelCard
from rest_repro.models._spec import Triple

if TYPE_CHECKING:
    from collections.abc import Mapping

    import numpy as np
    from numpy.typing import NDArray
    from torch import nn

BENCHMARK_SIZE = (224, 224)


@dataclass(frozen=True)
class Network:
    """A model on the CPU, in float32 and eval mode."""

    module: nn.Module  # normalised NCHW batch -> (penultimate activations, logits or None)
    card: ModelCard
    mean: Triple
    std: Triple
    native: Geometry
    size: tuple[int, int]  # under `crop` and `squash`: the benchmark's, unless the model takes only its own
    # The `penultimate` and `classifier` weights behind the card's stable ranks, and the classifier's `bias`.
    arrays: Mapping[str, NDArray[np.float32]]

    def geometry(self, preprocess: str) -> Geometry:
        """How images become this model's input."""
        if preprocess == "native":
            return self.native
        if preprocess == "crop":
            return Geometry(self.size, max(self.size), "bicubic")
        if preprocess == "squash":
            return Geometry(self.size, self.size, "bilinear")
        raise unknown_name("preprocess", preprocess, PREPROCESS)
