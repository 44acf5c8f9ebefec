"""Regularised linear discriminant analysis, as SFDA, SFDA-com and NCTI use it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rest_repro.metrics._blas import add_gram, times
from rest_repro.metrics._checks import Labelled
from rest_repro.metrics._linalg import Floats, blocks, class_means, softmax, with_fixed_signs

SMALLEST_SHRINKAGE = 1e-10
# Rows whose class means are gathered at once: few enough to stay in the processor's cache.
CACHED_ROWS = 32


@dataclass(frozen=True)
class Scatter:
    """The class structure of a set of rows."""

    shares: Floats  # of the rows, by class
    means: Floats  # of the classes, less the overall mean, which no posterior depends on
    within: Floats  # symmetric, and only its upper triangle is filled
    dimension: int  # of the features, which exceeds that of `within` where they were rotated to fewer columns

    def shrunk(self, shrinkage: float) -> Floats:
        """The within-class scatter, shrunk toward a multiple of the identity."""
        # Classes without any spread (one sample each, say) must still give a matrix that can be inverted.
        variance = max(np.trace(self.within) / self.dimension, 1e-20 * np.mean(self.means**2), 1e-200)
        return _shrink(self.within, shrinkage, variance)

    def discriminant(self, shrinkage: float) -> tuple[Floats, Floats]:
        """Weights (D, C) and biases (C,) that give the class logits of a row less the overall mean."""
        from scipy.linalg import cho_factor, cho_solve

        # The transpose is the same matrix in the order that LAPACK wants, which saves a copy.
        factor = cho_factor(self.shrunk(shrinkage).T, lower=True, overwrite_a=True, check_finite=False)
        weights = cho_solve(factor, self.means.T, check_finite=False)
        return weights, np.log(self.shares) - np.einsum("cd,dc->c", self.means, weights) / 2

    def fisher_directions(self, shrinkage: float) -> Floats:
        """The min(C - 1, D) directions that part the classes best, as columns, best first."""
        from scipy.linalg import eigh

        size = len(self.within)
        between = (self.means.T * self.shares) @ self.means
        between = _shrink(between, shrinkage, np.trace(between) / self.dimension)
        leading = (max(size - len(self.shares) + 1, 0), size - 1)
        _, directions = eigh(between, self.shrunk(shrinkage).T, subset_by_index=leading, check_finite=False)
        return with_fixed_signs(directions[:, ::-1])


class ClassModel:
    """Rows seen as their class's mean plus a residual."""

    def __init__(self, data: Labelled, dimension: int | None = None) -> None:
        self.data = data
        self.raw_means = class_means(data)
        shares = data.counts / data.rows
        means = self.raw_means - shares @ self.raw_means
        within = np.zeros((data.columns, data.columns))
        for _, block in self.residuals():
            add_gram(within, block, 1 / data.rows)
        self.scatter = Scatter(shares, means, within, dimension or data.columns)

    def residuals(self) -> Iterator[tuple[slice, Floats]]:
        """Blocks of the rows less their class means."""
        for rows, block in blocks(self.data.matrix):
            labels = self.data.labels[rows]
            for start in range(0, len(block), CACHED_ROWS):
                block[start : start + CACHED_ROWS] -= self.raw_means[labels[start : start + CACHED_ROWS]]
            yield rows, block

    def posteriors(self, shrinkage: float) -> Iterator[tuple[slice, Floats, Floats]]:
        """Blocks of residuals, each with the class probabilities of its rows."""
        weights, biases = self.scatter.discriminant(shrinkage)
        at_means = times(self.scatter.means, weights) + biases
        for rows, block in self.residuals():
            yield rows, block, softmax(times(block, weights) + at_means[self.data.labels[rows]])


def _shrink(matrix: Floats, shrinkage: float, variance: float) -> Floats:
    shrunk = (1 - shrinkage) * matrix
    shrunk[np.diag_indices_from(shrunk)] += shrinkage * variance
    return shrunk
