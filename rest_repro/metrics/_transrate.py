"""TransRate, by its authors' unprojected route."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import check_labelled
from rest_repro.metrics._linalg import Floats, blocks, smaller_gram, to_unit_rows

DISTORTION = 1e-4


def transrate(features: ArrayLike, labels: ArrayLike) -> float:
    """The coding rate of the features less that within the classes.

    Paper: Huang et al., "Frustratingly Easy Transferability Estimation", ICML 2022.
    Formula: (R(Z) - sum_c (N_c / N) R(Z_c)) / rank(Z), where R = log det(I + Z'Z / (1e-4 n)) / 2 for n rows.
        Z is the features with rows scaled to length 1, centred and scaled again, and Z_c its rows of class c.
    Shapes: features (N, D), labels (N,) -> a float, at least 0.

    >>> from sklearn.datasets import load_iris
    >>> round(transrate(*load_iris(return_X_y=True)), 3)
    0.295
    """
    data = check_labelled(features, labels, "TransRate")
    mean = sum(block.sum(axis=0) for _, block in blocks(data.matrix, to_unit_rows)) / data.rows

    def normalise(block: Floats) -> None:
        to_unit_rows(block)
        block -= mean
        block[np.abs(block).max(axis=1) < 1e-12] = 0  # round-off has no direction
        to_unit_rows(block)

    product = smaller_gram(data.matrix, normalise)
    values = np.linalg.eigvalsh(product)
    rank = int(np.sum(values > data.columns * np.finfo(np.float64).eps * values[-1]))
    within = [_coding_rate(smaller_gram(data.matrix[rows], normalise), len(rows)) for rows in data.members()]
    return float((_coding_rate(product, data.rows) - np.average(within, weights=data.counts)) / max(rank, 1))


def _coding_rate(product: Floats, rows: int) -> float:
    factor = np.linalg.cholesky(np.eye(len(product)) + product / (rows * DISTORTION))
    return float(np.log(factor.diagonal()).sum())
