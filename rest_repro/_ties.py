"""The one rule for ties: values that differ by at most a millionth of their size are equal.

That is about how far a float32 forward pass moves a score. The rule is relative, so scores that span many
orders of magnitude, as GBC's do, keep their order. A tau or a regret is a sum of terms of size 1, and keeps
their round-off even where it is 0: its callers give 1 as the `least_size`.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_TOLERANCE = 1e-6


def tied(first: ArrayLike, second: ArrayLike, least_size: float = 0) -> NDArray[np.bool_]:
    """Element by element."""
    return np.isclose(first, second, rtol=_TOLERANCE, atol=_TOLERANCE * least_size)


def without_round_off(values: ArrayLike, least_size: float = 0) -> NDArray[np.float64]:
    """The values, with those that tie along the last axis made equal to the lowest of them. NaN stays."""
    settled = np.array(values, np.float64)
    order = settled.argsort(axis=-1)
    rising = np.take_along_axis(settled, order, axis=-1)
    for at in np.unique(tied(rising[..., 1:], rising[..., :-1], least_size).nonzero()[-1]):
        below, value = rising[..., at], rising[..., at + 1]
        rising[..., at + 1] = np.where(tied(value, below, least_size), below, value)
    np.put_along_axis(settled, order, rising, axis=-1)
    return settled


def places(scores: ArrayLike, least_size: float = 0) -> NDArray[np.int64]:
    """1 for the highest score; tied scores share the better place."""
    values = without_round_off(scores, least_size)
    return 1 + (values[None, :] > values[:, None]).sum(axis=1)
