"""Float64 linear algebra on matrices of any dtype and height, a block of rows at a time."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro.metrics._checks import Labelled

Floats = NDArray[np.float64]
# Changes a block of rows in place.
Transform = Callable[[Floats], object]

# 128 MB of float64: tall enough for matrix products to run at full speed.
BLOCK_VALUES = 2**24
# A Gram matrix's eigenvalues below this share of the largest are round-off.
EIGENVALUE_NOISE = 1e-14


def row_slices(rows: int, columns: int) -> list[slice]:
    """Equal slices of at most about BLOCK_VALUES values."""
    count = -(-rows * columns // BLOCK_VALUES)
    height = -(-rows // count)
    return [slice(start, min(start + height, rows)) for start in range(0, rows, height)]


def blocks(matrix: NDArray[Any], transform: Transform | None = None) -> Iterator[tuple[slice, Floats]]:
    """Float64 copies of the rows, free to be changed. Each block overwrites the one before."""
    slices = row_slices(*matrix.shape)
    buffer = np.empty((slices[0].stop, matrix.shape[1]))
    for rows in slices:
        block = buffer[: rows.stop - rows.start]
        block[:] = matrix[rows]
        if transform:
            transform(block)
        yield rows, block


def as_float64(matrix: NDArray[Any], transform: Transform | None = None) -> Floats:
    """A transformed copy of a matrix that is small enough to hold whole."""
    copy = matrix.astype(np.float64)
    if transform:
        transform(copy)
    return copy


def column_means(matrix: NDArray[Any]) -> Floats:
    return matrix.mean(axis=0, dtype=np.float64)


def centring(matrix: NDArray[Any]) -> Transform:
    """The transform that subtracts the mean row of `matrix`."""
    mean = column_means(matrix)
    return lambda block: np.subtract(block, mean, out=block)


def squared_lengths(matrix: Floats) -> Floats:
    return np.einsum("ij,ij->i", matrix, matrix)


def to_unit_rows(block: Floats) -> None:
    """Scale each row to length 1, in place. A row of zeros stays as it is."""
    lengths = np.sqrt(squared_lengths(block))
    block /= np.where(lengths > 0, lengths, 1)[:, None]


def standardised(matrix: Floats) -> Floats:
    """Columns of mean 0 and standard deviation 1. A constant column becomes 0."""
    scales = np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), np.inf)
    return (matrix - matrix.mean(axis=0)) / scales


def softmax(logits: Floats) -> Floats:
    from scipy import special

    return special.softmax(logits, axis=1)


def true_class(probabilities: Floats, labels: NDArray[np.intp]) -> Floats:
    """Each row's entry for its own class."""
    return probabilities[np.arange(len(labels)), labels]


def class_sums(
    block: Floats, labels: NDArray[np.intp], classes: int, weights: Floats | None = None
) -> Floats:
    """The (weighted) sum of each class's rows."""
    from scipy.sparse import csr_array

    entries = np.ones(len(labels)) if weights is None else weights
    return csr_array((entries, (labels, np.arange(len(labels)))), shape=(classes, len(labels))) @ block


def class_means(data: Labelled) -> Floats:
    means = np.zeros((data.classes, data.columns))
    for mean, members in zip(means, data.members(), strict=True):
        for part in row_slices(len(members), data.columns):
            mean += data.matrix[members[part]].sum(axis=0, dtype=np.float64)
    return means / data.counts[:, None]


def smaller_gram(matrix: NDArray[Any], transform: Transform | None = None) -> Floats:
    """X'X or XX', whichever is smaller. They share their non-zero eigenvalues."""
    if len(matrix) >= matrix.shape[1]:
        return reduce(np.add, (block.T @ block for _, block in blocks(matrix, transform)))
    wide = as_float64(matrix, transform)
    return wide @ wide.T


def triangular_factor(matrix: Floats) -> Floats:
    """R of the QR decomposition: the same columns, rotated into as few rows as they need."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def without_noise(eigenvalues: Floats) -> Floats:
    return np.where(eigenvalues > EIGENVALUE_NOISE * eigenvalues.max(), eigenvalues, 0)


def class_spectrum(data: Labelled, transform: Transform | None = None) -> tuple[Floats, Floats]:
    """The squared singular values of X, and the squared projections of the class sums on its axes.

    The shapes are (k,) and (C, k), for k = min(N, D).
    """
    if data.rows < data.columns:
        values, vectors = np.linalg.eigh(smaller_gram(data.matrix, transform))
        values = without_noise(values)
        return values, class_sums(vectors, data.labels, data.classes) ** 2 * values
    product, sums = np.zeros((data.columns, data.columns)), np.zeros((data.classes, data.columns))
    for rows, block in blocks(data.matrix, transform):
        product += block.T @ block
        sums += class_sums(block, data.labels[rows], data.classes)
    values, vectors = np.linalg.eigh(product)
    values = without_noise(values)
    return values, (sums @ vectors) ** 2 * (values > 0)


def with_fixed_signs(directions: Floats) -> Floats:
    """Columns turned so that the entry of largest magnitude is positive."""
    largest = directions[np.abs(directions).argmax(axis=0), np.arange(directions.shape[1])]
    return directions * np.where(largest < 0, -1, 1)


def project(matrix: NDArray[Any], directions: Floats, transform: Transform | None = None) -> Floats:
    projected = np.empty((len(matrix), directions.shape[1]))
    for rows, block in blocks(matrix, transform):
        np.matmul(block, directions, out=projected[rows])
    return projected


def principal_components(
    matrix: NDArray[Any], count: int | None = None, share: float | None = None
) -> Floats:
    """Exact PCA to at most `count` components, or to the fewest that hold over `share` of the variance.

    Components beyond the matrix's rank are columns of zeros.
    """
    return project(matrix, principal_axes(matrix, count, share)[0], centring(matrix))


def principal_axes(
    matrix: NDArray[Any], count: int | None = None, share: float | None = None
) -> tuple[Floats, Floats]:
    """The directions (D, k) of `principal_components`, and the sum of squares along each."""
    from scipy.linalg import eigh

    centre, size = centring(matrix), min(matrix.shape)
    product = smaller_gram(matrix, centre)
    if count is not None and count < size:
        values, vectors = eigh(product, subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(product)
    values, vectors = without_noise(values[::-1]), vectors[:, ::-1]
    if share is not None:
        kept = np.searchsorted(np.cumsum(values), share * np.trace(product), side="right") + 1
        values, vectors = values[:kept], vectors[:, :kept]
    if len(matrix) < matrix.shape[1]:
        vectors = as_float64(matrix, centre).T @ vectors / np.sqrt(np.where(values > 0, values, 1))
    return with_fixed_signs(vectors * (values > 0)), values
