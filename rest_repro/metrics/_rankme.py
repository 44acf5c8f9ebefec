"""RankMe, the effective rank."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro.metrics._checks import check_matrix, rows_are_copies, warn
from rest_repro.metrics._linalg import Floats, blocks, smaller_gram

# Below this share of the largest, round-off shows in the root of a Gram matrix's eigenvalue.
SMALL_EIGENVALUE = 1e-8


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
    values = _singular_values(matrix if len(matrix) >= matrix.shape[1] else matrix.T)
    shares = values / values.sum() + 1e-7
    return float(np.exp(-shares @ np.log(shares)))


def _singular_values(tall: NDArray[Any]) -> Floats:
    gram = smaller_gram(tall)
    squares = np.linalg.eigvalsh(gram)
    # The entropy is sensitive to the small ones, so they are measured again without the large.
    if small := np.count_nonzero(squares < SMALL_EIGENVALUE * squares[-1]):
        axes = np.linalg.eigh(gram)[1][:, :small]
        parts = (block @ axes for _, block in blocks(tall))
        squares[:small] = np.linalg.eigvalsh(sum(part.T @ part for part in parts))
    return np.sqrt(np.maximum(squares, 0))
