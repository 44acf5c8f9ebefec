"""GBC (Pándy et al., CVPR 2022), in the spherical form of the released code."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import check_labelled
from rest_repro.metrics._linalg import principal_components

COMPONENTS = 64
SMALLEST_VARIANCE = 1e-4


def gbc(features: ArrayLike, labels: ArrayLike) -> float:
    """Minus the summed Bhattacharyya overlap of the classes, each taken as a Gaussian. At most 0."""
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
