"""The one rule for ties: values that differ by at most a millionth of their size are equal.

That is about how far a float32 forward pass moves a score. The rule is relative, so scores that span many
orders of magnitude, as GBC's do, keep their order.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_TOLERANCE = 1e-6


def without_round_off(values: ArrayLike) -> NDArray[np.float64]:
    """The values, with those that tie along the last axis made equal to the lowest of them. NaN stays."""
    settled = np.array(values, np.float64)
    order = settled.argsort(axis=-1)
    rising = np.take_along_axis(settled, order, axis=-1)
    for at in range(1, settled.shape[-1]):
        below, value = rising[..., at - 1], rising[..., at]
        rising[..., at] = np.where(np.isclose(value, below, rtol=_TOLERANCE, atol=0), below, value)
    np.put_along_axis(settled, order, rising, axis=-1)
    return settled


def places(scores: ArrayLike) -> NDArray[np.int64]:
    """1 for the highest score; tied scores share the better place."""
    values = without_round_off(scores)
    return 1 + (values[None, :] > values[:, None]).sum(axis=1)
