"""A linear classifier, from which logits follow, so that they need not be stored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import Features

# Relative to each row's largest logit. float32's own rounding is about a tenth of this.
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Head:
    weight: NDArray[np.float32]  # a row for each class
    bias: NDArray[np.float32]

    def logits(self, penultimate: NDArray[np.float32]) -> NDArray[np.float32]:
        logits = penultimate @ self.weight.T
        logits += self.bias
        return logits

    def gives(self, features: Features) -> bool:
        """Whether these are its logits. A cosine classifier's are not, nor those of a pass in 16 bits."""
        rows, own = features.penultimate, features.logits
        if own is None or self.weight.shape != (own.shape[1], rows.shape[1]):
            return False
        return bool((abs(self.logits(rows) - own).max(axis=1) <= _TOLERANCE * abs(own).max(axis=1)).all())
