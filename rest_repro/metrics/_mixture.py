"""NLEEP's Gaussian mixture. Imported late, since it needs scikit-learn.

It has the start, the EM steps and the stopping rule of `GaussianMixture` at its defaults. That class weighs
every row against every Gaussian and keeps every covariance. Here the responsibilities are sparse, and the
covariances take a bounded amount of memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.blas import get_blas_funcs, sgemm
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array
from sklearn.cluster import KMeans

from rest_repro.metrics._blas import add_gram
from rest_repro.metrics._linalg import BLOCK_VALUES, Floats, squared_lengths

MOST_STEPS = 100
TOLERANCE = 1e-3
ADDED_VARIANCE = 1e-6
# A responsibility below exp(-30) counts as 0.
NEGLIGIBLE = 30
SCREENING_AXES = 8
SCREENED_TOGETHER = 32
CACHED_ROWS = 1024  # that stay in the processor's cache
# Of a float32 dot product, as a share of the product of its vectors' lengths, with room to spare.
ROUND_OFF = 2e-6


def responsibilities(points: Floats, gaussians: int, seed: int) -> csr_array:
    """Each row's responsibilities in the fitted mixture, (N, gaussians). A collapse raises `LinAlgError`."""
    clusters = KMeans(gaussians, n_init=1, random_state=seed).fit(points).labels_
    shares = csr_array((np.ones(len(points)), (clusters, np.arange(len(points)))), (gaussians, len(points)))
    before = -np.inf
    for _ in range(MOST_STEPS):
        updated, likelihood = _step(points, shares)
        if not (updated != shares).nnz:  # further steps would repeat this one
            return shares.T.tocsr()
        shares = updated
        if abs(likelihood - before) < TOLERANCE:
            break
        before = likelihood
    return _step(points, shares)[0].T.tocsr()


def _step(points: Floats, shares: csr_array) -> tuple[csr_array, float]:
    """An M step and an E step: the new responsibilities, and the mean log-likelihood but for a constant."""
    cuts = shares.indptr[1:-1]
    groups = list(zip(np.split(shares.indices, cuts), np.split(shares.data, cuts), strict=True))

    @lru_cache(BLOCK_VALUES // points.shape[1] ** 2)
    def fitted(index: int) -> _Gaussian:
        rows, weights = groups[index]
        return _Gaussian(points[rows], weights)

    # A row's density under a Gaussian that holds much of it tells which other densities are negligible.
    floors = np.full(len(points), -np.inf)
    for index, (rows, weights) in reversed(list(enumerate(groups))):  # so that the first stay in the cache
        held = rows[weights > 0.1]
        floors[held] = np.maximum(floors[held], fitted(index).log_densities(points, held) - NEGLIGIBLE)
    members, logs, totals = [], [], np.full(len(points), -np.inf)
    for gaussian, rows in _screened(points, floors, map(fitted, range(len(groups)))):
        densities = gaussian.log_densities(points, rows)
        kept = densities >= floors[rows]
        members.append(rows[kept])
        logs.append(densities[kept])
        totals[members[-1]] = np.logaddexp(totals[members[-1]], logs[-1])
    starts, rows = np.cumsum([0, *map(len, members)]), np.concatenate(members)
    return csr_array((np.exp(np.concatenate(logs) - totals[rows]), rows, starts), shares.shape), totals.mean()


def _screened(
    points: Floats, floors: Floats, gaussians: Iterator[_Gaussian]
) -> Iterator[tuple[_Gaussian, np.ndarray]]:
    """Each Gaussian, with the rows whose density under it may reach their floor.

    Distances are bounded in float32: first along the last few whitened axes, where a Gaussian is thinnest,
    and then along all.
    """
    coarse, longest = points.astype(np.float32), np.sqrt(squared_lengths(points).max())
    together = np.clip(BLOCK_VALUES // points.shape[1] ** 2, 1, SCREENED_TOGETHER)
    while batch := list(islice(gaussians, together)):
        thinnest = [gaussian.whitening[-SCREENING_AXES:].astype(np.float32) for gaussian in batch]
        projected = np.split(sgemm(1.0, coarse.T, np.vstack(thinnest).T, trans_a=True), len(batch), axis=1)
        for gaussian, axes, along in zip(batch, thinnest, projected, strict=True):
            slack = ROUND_OFF * longest * np.sqrt(squared_lengths(gaussian.whitening).sum())
            reach = (np.sqrt(2 * np.maximum(gaussian.peak - floors, 0)) + slack) ** 2
            along -= np.einsum("ad,d->a", axes, gaussian.mean).astype(np.float32)
            rows = np.flatnonzero(squared_lengths(along) <= reach)
            yield gaussian, rows[gaussian.squared_distances(coarse, rows) <= reach[rows]]


class _Gaussian:
    """The Gaussian of weighted points. Its densities are scaled by its weight in the mixture."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        mass = weights.sum() + 10 * np.finfo(float).eps
        self.mean = np.einsum("n,nd->d", weights, points) / mass
        covariance = np.diag(np.full(len(self.mean), ADDED_VARIANCE))
        if len(points):
            add_gram(covariance, (points - self.mean) * np.sqrt(weights)[:, None], 1 / mass)
        factor = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        self.whitening = dtrtri(factor, lower=True, overwrite_c=True)[0]
        self.peak = np.log(mass) + np.log(self.whitening.diagonal()).sum()

    def squared_distances(self, points: np.ndarray, rows: np.ndarray) -> Floats:
        """Mahalanobis's, in the points' dtype."""
        whitening, mean = (part.astype(points.dtype, copy=False) for part in (self.whitening, self.mean))
        multiply, squares = get_blas_funcs("trmm", (points,)), np.empty(len(rows))
        for start in range(0, len(rows), CACHED_ROWS):
            part = slice(start, start + CACHED_ROWS)
            whitened = multiply(1.0, whitening, (points[rows[part]] - mean).T, lower=True, overwrite_b=True)
            squares[part] = squared_lengths(whitened.T)
        return squares

    def log_densities(self, points: Floats, rows: np.ndarray) -> Floats:
        return self.peak - self.squared_distances(points, rows) / 2
