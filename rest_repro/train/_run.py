"""What one fine-tuning is asked to do, and what comes of it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro.inputs import ImageSet
from rest_repro.train._config import Hyperparameters

SLOWER = 4  # by which a run that got worse divides its learning rate, to try once more


@dataclass(frozen=True)
class Run:
    """One fine-tuning of a network."""

    hyperparameters: Hyperparameters
    train: ImageSet
    title: str  # of its progress bar
    # For the short recipe:
    sampling_weights: NDArray[np.float64] | None = None  # of a capped sample's images
    features: NDArray[np.float32] | None = None  # the pretrained network's, where they are known already
    seconds: float = math.inf  # the schedule is compressed to end within these


@dataclass(frozen=True)
class RunResult:
    device: str
    # On each set that was asked for: features under the short recipe, and logits under SFDA's.
    outputs: list[NDArray[Any]] = field(default_factory=list)
    training_loss: list[float] = field(default_factory=list)  # over the first and the last tenth of the steps
    steps: int = 0  # that were taken
    slowed: bool = False  # whether it was begun again with a lower learning rate

    @property
    def diverged(self) -> bool:
        """Its loss rose, or was not finite."""
        return not self.outputs
