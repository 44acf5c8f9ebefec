"""GBC, in the spherical form of the released code."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import check_labelled
from rest_repro.metrics._linalg import principal_components

COMPONENTS = 64
SMALLEST_VARIANCE = 1e-4


def gbc(features: ArrayLike, labels: ArrayLike) -> float:
    """Minus the summed overlap of the classes, each taken as a spherical Gaussian.

    Paper: Pándy et al., "Transferability Estimation using Bhattacharyya Class Separability", CVPR 2022.
    Formula: -sum exp(-|m_a - m_b|^2 / 8w - log(w / sqrt(v_a v_b)) / 2) over ordered pairs of classes, on 64
        principal components. v is a class's mean variance, and w = (v_a + v_b) / 2.
    Shapes: features (N, D), labels (N,) -> a float from -C (C - 1) to 0.

    >>> from sklearn.datasets import load_iris
    >>> round(gbc(*load_iris(return_X_y=True)), 3)
    -0.338
    """
    from scipy.spatial.distance import pdist

    data = check_labelled(features, labels, "GBC")
    reduced = principal_components(data.matrix, COMPONENTS)
    classes = [reduced[rows] for rows in data.members()]
    variances = np.array([np.maximum(rows.var(axis=0), SMALLEST_VARIANCE).mean() for rows in classes])
    first, second = (variances[side] for side in np.triu_indices(data.classes, 1))
    pooled = (first + second) / 2
    gaps = pdist([rows.mean(axis=0) for rows in classes], "sqeuclidean")
    distances = gaps / (8 * pooled) + np.log(pooled / np.sqrt(first * second)) / 2
    return float(-2 * np.exp(-distances).sum())  # the released code counts each pair both ways
