"""Places in a ranking, where scores that differ only by round-off tie."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# float32 forward passes move a score by about a millionth of its size, or of the hub's spread.
_OF_SIZE = 1e-6
_OF_SPREAD = 1e-4


def places(scores: ArrayLike) -> NDArray[np.int64]:
    """1 for the best; tied scores share the better place."""
    values = np.asarray(scores, np.float64)
    margin = max(_OF_SIZE * np.abs(values).max(), _OF_SPREAD * np.ptp(values))
    return 1 + (values[None, :] > values[:, None] + margin).sum(axis=1)
