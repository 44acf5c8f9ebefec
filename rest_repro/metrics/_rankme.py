"""RankMe, the effective rank."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import check_matrix, rows_are_copies, warn
from rest_repro.metrics._linalg import Floats, blocks, triangular_factor


def rankme(features: ArrayLike) -> float:
    """The effective rank of the features. It needs no labels, and favours wide models.

    Paper: Garrido et al., "RankMe: Assessing the Downstream Performance of Pretrained Self-Supervised
        Representations by Their Rank", ICML 2023.
    Formula: exp(-sum p log p), where p = s / sum(s) + 1e-7 for the singular values s.
    Shapes: features (N, D) -> a float from 1 to min(N, D).

    >>> round(rankme([[1, 0, 0], [0, 1, 0], [0, 0, 1]]), 3)
    3.0
    """
    matrix = check_matrix(features)
    if rows_are_copies(matrix):
        warn("RankMe is 1 for every model when all samples are the same. Use different images.")
        return 1.0
    # Not from a Gram matrix, which loses the small singular values that the entropy is sensitive to.
    tall = matrix if len(matrix) >= matrix.shape[1] else matrix.T
    triangle: Floats = np.empty((0, tall.shape[1]))
    for _, block in blocks(tall):
        triangle = triangular_factor(np.vstack([triangle, block]))
    values = np.linalg.svd(triangle, compute_uv=False)
    shares = values / values.sum() + 1e-7
    return float(np.exp(-shares @ np.log(shares)))
