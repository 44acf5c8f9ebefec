"""H-score and its shrinkage form."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import Labelled, check_labelled, warn
from rest_repro.metrics._linalg import Floats, blocks, centring, class_spectrum, squared_lengths


def hscore(features: ArrayLike, labels: ArrayLike) -> float:
    """The between-class variance of the whitened features.

    Paper: Bao et al., "An Information-Theoretic Approach to Transferability in Task Transfer Learning", ICIP
        2019.
    Formula: trace(pinv(S_T) S_B), dropping the eigenvalues of S_T below 1e-10 of the largest.
    Shapes: features (N, D), labels (N,) -> a float from 0 to C - 1.

    >>> from sklearn.datasets import load_iris
    >>> round(hscore(*load_iris(return_X_y=True)), 3)
    1.192
    """
    data = check_labelled(features, labels, "H-score")
    if data.rows <= data.columns + 1:
        warn(
            "H-score saturates unless there are more samples than feature columns: it gives the number of "
            "classes less one, whatever the labels. Use more samples, or hscore_shrinkage."
        )
    total, between = _variances(data)
    return _whitened_sum(between, total, cutoff=1e-10)


def hscore_shrinkage(features: ArrayLike, labels: ArrayLike) -> float:
    """H-score with a shrunken covariance, which stays useful on few samples.

    Paper: Ibrahim et al., "Newer Is Not Always Better: Rethinking Transferability Metrics, Their
        Peculiarities, Stability and Performance", 2021.
    Formula: (1 - l) N / (N - 1) trace(pinv(shrink(S_T, l)) S_B), for the Ledoit-Wolf weight l.
    Shapes: features (N, D), labels (N,) -> a float, at least 0.

    >>> from sklearn.datasets import load_iris
    >>> round(hscore_shrinkage(*load_iris(return_X_y=True)), 3)
    1.178
    """
    data = check_labelled(features, labels, "Shrinkage H-score")
    total, between = _variances(data)
    mean_variance = total.sum() / data.columns
    from_identity = np.sum((total - mean_variance) ** 2) + (data.columns - len(total)) * mean_variance**2
    centred = blocks(data.matrix, centring(data.matrix))
    fourth_moment = sum(np.sum(squared_lengths(block) ** 2) for _, block in centred) / data.rows
    error = min((fourth_moment - total @ total) / data.rows, from_identity)
    shrinkage = error / from_identity if error > 0 else 0
    shrunk = (1 - shrinkage) * total + shrinkage * mean_variance
    return float((1 - shrinkage) * data.rows / (data.rows - 1) * _whitened_sum(between, shrunk, cutoff=1e-15))


def _variances(data: Labelled) -> tuple[Floats, Floats]:
    """The total and the between-class variance along each principal axis."""
    values, projections = class_spectrum(data, centring(data.matrix))
    return values / data.rows, (1 / data.counts) @ projections / data.rows


def _whitened_sum(between: Floats, total: Floats, cutoff: float) -> float:
    kept = total > cutoff * total.max()
    return float(np.sum(between[kept] / total[kept]))
