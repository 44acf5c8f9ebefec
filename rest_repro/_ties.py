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


def without_round_off(scores: ArrayLike) -> NDArray[np.float64]:
    """The scores, with neighbours along the last axis made equal if only round-off parts them. NaN stays.

    Stricter than `places`: scores that span many orders of magnitude, as GBC's do, keep their order.
    """
    values = np.array(scores, np.float64)
    order = values.argsort(axis=-1)
    rising = np.take_along_axis(values, order, axis=-1)
    for at in range(1, values.shape[-1]):
        below, value = rising[..., at - 1], rising[..., at]
        rising[..., at] = np.where(np.isclose(value, below, rtol=_OF_SIZE, atol=0), below, value)
    np.put_along_axis(values, order, rising, axis=-1)
    return values
