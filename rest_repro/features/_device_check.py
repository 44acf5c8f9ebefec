"""Whether an accelerator gave the CPU's answer. A faulty kernel raises nothing, so only comparing tells."""

import math

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import RestError
from rest_repro._records import Features

# Relative to the outputs' norm: well over each type's rounding, and well under a wrong kernel's error of 1.
_TOLERANCES = {"float32": 1e-3, "float16": 0.1, "bfloat16": 0.25}
_COMPARED_IMAGES = 4  # a large network takes the CPU a second for each
_FEW_VALUES = 10


class DeviceMismatchError(RestError):
    """A network's outputs on an accelerator are not the CPU's."""

    def __init__(self, name: str, device: str, dtype: str, difference: float) -> None:
        cause = (
            f"outputs on {device} that differ from the CPU's by {difference:.1%}, where {dtype} may differ "
            f"by {_TOLERANCES[dtype]:.1%}"
            if math.isfinite(difference)
            else f"NaN or infinite outputs on {device} in {dtype}, and finite ones on the CPU"
        )
        remedy = "device cpu, or another version of torch"
        remedy = remedy if dtype == "float32" else f"precision float32, {remedy}"
        super().__init__(f"{name} gives {cause}. Use {remedy}.")


def compared_rows(batch_size: int) -> NDArray[np.intp]:
    """From first to last, since a kernel with wrong strides may still get the first image right."""
    return np.linspace(0, batch_size - 1, min(batch_size, _COMPARED_IMAGES)).astype(np.intp)


def mismatch(found: Features, expected: Features, dtype: str) -> float | None:
    """The largest relative difference, or None where rounding in `dtype` explains it."""
    differences = [_difference(found.arrays()[name], array) for name, array in expected.arrays().items()]
    return None if max(differences) <= _TOLERANCES[dtype] else max(differences)


def _difference(found: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    if not np.isfinite(expected).all():  # the weights are at fault, not the device
        return 0.0
    if not np.isfinite(found).all():
        return math.inf
    exact = expected.astype(np.float64)
    # A few values, such as one image's regression output, may all lie near zero by chance.
    scale = max(float(np.linalg.norm(exact)), 1.0 if exact.size < _FEW_VALUES else 1e-12)
    return float(np.linalg.norm(found - exact)) / scale
