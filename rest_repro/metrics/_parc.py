"""PARC, with an exact PCA."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._progress import progress
from rest_repro.metrics._checks import check_labelled
from rest_repro.metrics._linalg import Floats, principal_components, standardised, to_unit_rows

COMPONENTS = 32
# Up to this many rows all pairs are sorted. Above it they are counted in bins, a tile at a time.
SORTED_ROWS = 2000
BINS = 2**16
TILE_ROWS = 1024


def parc(features: ArrayLike, labels: ArrayLike) -> float:
    """How well the distances between features follow those between labels.

    Paper: Bolya et al., "Scalable Diverse Model Selection for Accessible Transfer Learning", NeurIPS 2021.
    Formula: 100 x the Spearman correlation, over all pairs of samples, of 1 - corr(z_i, z_j) and [y_i !=
        y_j], where z holds 32 standardised principal components.
    Shapes: features (N, D), labels (N,) -> a float from -100 to 100.

    >>> from sklearn.datasets import load_iris
    >>> round(parc(*load_iris(return_X_y=True)), 1)
    39.4
    """
    data = check_labelled(features, labels, "PARC")
    points = standardised(principal_components(data.matrix, COMPONENTS))
    points -= points.mean(axis=1, keepdims=True)
    to_unit_rows(points)  # products of rows are now their correlations
    if data.rows <= SORTED_ROWS:
        return _spearman(*_sorted_pairs(points, data.labels))
    return _spearman(_binned_pairs(points), sum(_binned_pairs(points[rows]) for rows in data.members()))


def _sorted_pairs(points: Floats, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many pairs have each correlation, in rising order, and how many of those share a class."""
    upper = ~np.tri(len(points), dtype=bool)
    # Rounded, so that the pairs that copies of one image make stay tied.
    _, levels = np.unique((points @ points.T)[upper].round(11), return_inverse=True)
    return np.bincount(levels), np.bincount(levels, (labels[:, None] == labels)[upper])


def _binned_pairs(points: Floats) -> np.ndarray:
    """How many pairs fall in each bin of correlation."""
    counts = np.zeros(BINS + 1, dtype=np.int64)
    with progress("PARC", len(points) * (len(points) - 1) // 2, "pair") as bar:
        for start in range(0, len(points), TILE_ROWS):
            scaled = points[start : start + TILE_ROWS] * (BINS / 2)
            for other in range(start, len(points), TILE_ROWS):
                tile = scaled @ points[other : other + TILE_ROWS].T
                tile += BINS / 2 + 0.5
                pairs = tile[~np.tri(len(tile), dtype=bool)] if other == start else tile.ravel()
                counts += np.bincount(pairs.astype(np.intp), minlength=len(counts))
                bar.update(len(pairs))
    return counts


def _spearman(pairs: ArrayLike, same_class: ArrayLike) -> float:
    """Label distances take two values, so these counts are all that the correlation depends on."""
    counts, same = np.asarray(pairs, dtype=np.float64), np.asarray(same_class, dtype=np.float64)
    total, alike = counts.sum(), same.sum()
    centred_ranks = np.cumsum(counts) - counts / 2 - total / 2
    spread = np.sqrt(counts @ centred_ranks**2 * alike * (1 - alike / total))
    return float(100 * (same @ centred_ranks) / spread) if spread else 0.0
