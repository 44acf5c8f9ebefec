"""The one input check that every metric uses. It copies no large array and modifies none."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._errors import InputError, ScoreWarning

# Fourth powers of anything up to this still fit in float64.
LARGEST_VALUE = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Labelled:
    """A checked matrix, in the dtype that it came in, with its classes numbered 0..C-1."""

    matrix: NDArray[Any]
    labels: NDArray[np.intp]
    counts: NDArray[np.intp]

    @property
    def rows(self) -> int:
        return self.matrix.shape[0]

    @property
    def columns(self) -> int:
        return self.matrix.shape[1]

    @property
    def classes(self) -> int:
        return len(self.counts)

    def members(self) -> list[NDArray[np.intp]]:
        """The row numbers of each class, in rising order."""
        return np.split(np.argsort(self.labels, kind="stable"), np.cumsum(self.counts)[:-1])


def warn(message: str) -> None:
    """Say that a score means little. The text holds no model's own figures, so that repeats merge."""
    warnings.warn(message, ScoreWarning, stacklevel=3)


def as_array(values: Any, name: str) -> NDArray[Any]:
    """`values` as an array, without a copy where it is one already. Tensors are taken from any device."""
    try:
        if hasattr(values, "detach"):
            values = values.detach().cpu()
            if values.is_floating_point() and values.element_size() < 4:
                values = values.float()  # NumPy has no bfloat16
        return np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be an array with rows of equal length: {error}") from error


def check_matrix(values: ArrayLike, name: str = "features") -> NDArray[Any]:
    """A non-empty matrix of finite real numbers."""
    matrix = as_array(values, name)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(
            f"The {name} must be a matrix with one row for each sample; got shape {matrix.shape}."
        )
    if matrix.dtype == object:
        try:
            matrix = matrix.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"The {name} must be real numbers, none of them missing: {error}.") from error
    if matrix.dtype.kind not in "fiub":
        raise InputError(f"The {name} must be real numbers; got {matrix.dtype}.")
    extremes = np.array([matrix.min(), matrix.max()], dtype=np.float64)
    if not np.isfinite(extremes).all():
        rows = np.flatnonzero(~(np.isfinite(matrix.min(axis=1)) & np.isfinite(matrix.max(axis=1))))
        raise InputError(
            f"The {name} hold non-finite values (NaN or infinity) in {len(rows)} of {len(matrix)} rows, "
            f"first in row {rows[0]}. Drop those rows, or use float32 if half precision overflowed."
        )
    if np.abs(extremes).max() > LARGEST_VALUE:
        raise InputError(f"The {name} hold values beyond {LARGEST_VALUE:.0e}. Scale them down.")
    return matrix


def check_labelled(values: ArrayLike, labels: ArrayLike, metric: str, name: str = "features") -> Labelled:
    """A matrix whose rows differ, with one label for each row and at least two classes."""
    matrix = check_matrix(values, name)
    numbers = label_numbers(labels, len(matrix), "labels", name)
    counts = np.bincount(numbers)
    if len(counts) < 2:
        raise InputError(f"{metric} needs at least two classes, but the labels hold a single class.")
    if rows_are_copies(matrix):
        raise InputError(f"{metric} needs samples that differ, but every row of the {name} is the same.")
    if counts.max() == 1:
        warn(f"{metric} says little when every class has one sample. Use more samples for each class.")
    return Labelled(matrix, numbers, counts)


def rows_are_copies(matrix: NDArray[Any]) -> bool:
    """Whether all rows are equal but for round-off, as they are for copies of one image."""
    first = matrix[0].astype(np.float64)
    precision = np.finfo(np.float32 if matrix.dtype == np.float32 else np.float64).eps
    tolerance = 32 * precision * np.abs(first).max()
    return all(np.abs(row - first).max() <= tolerance for row in matrix)


def label_numbers(labels: Any, rows: int, kind: str, name: str = "features") -> NDArray[np.intp]:
    """Labels or groups, as `kind` says, numbered from 0 in their own order."""
    values = as_array(labels, kind)
    if values.dtype.kind in "US" and isinstance(labels, list | tuple):
        values = np.array(labels, dtype=object)  # or else a NaN among strings would become the class "nan"
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"Give one {kind[:-1]} for each of the {rows} rows of {name}; got {kind} of shape {values.shape}."
            + (" For one-hot labels, pass labels.argmax(axis=1)." if values.ndim == 2 else "")
        )
    values = values.ravel()
    if values.dtype.kind in "fiub":
        missing, numbers = ~np.isfinite(values), np.unique(values, return_inverse=True)[1]
    else:
        import pandas as pd

        try:
            numbers = pd.factorize(values.astype(object), sort=True)[0]
        except TypeError as error:
            raise InputError(f"The {kind} must be plain numbers or strings: {error}.") from error
        missing = numbers < 0
    if missing.any():
        raise InputError(
            f"{missing.sum()} of {rows} {kind} are missing or non-finite, first in row {missing.argmax()}. "
            "Label those rows or drop them."
        )
    return numbers.astype(np.intp)
