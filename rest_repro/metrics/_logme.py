"""LogME, with the whole determinant."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import check_labelled
from rest_repro.metrics._linalg import Floats, class_spectrum

ROUNDS = 11
TOLERANCE = 1e-3
EPSILON = 1e-5


def logme(features: ArrayLike, labels: ArrayLike) -> float:
    """The log evidence of a Bayesian linear regression from the features to each class.

    Paper: You et al., "LogME: Practical Assessment of Pre-trained Models for Transfer Learning", ICML 2021.
    Formula: the mean over classes of max log p(v | X, a, b) / N, where v = Xw + noise marks the class's rows,
        and a and b are the precisions of w and of the noise, found in at most 11 fixed-point rounds. Unlike
        the released code it counts the whole determinant, so wide models get no bonus at N < D.
    Shapes: features (N, D), labels (N,) -> a float.

    >>> from sklearn.datasets import load_iris
    >>> round(logme(*load_iris(return_X_y=True)), 3)
    -0.16
    """
    data = check_labelled(features, labels, "LogME")
    values, projections = class_spectrum(data)
    classes = zip(projections, data.counts, strict=True)
    return float(np.mean([_evidence(values, squares, count, data.rows) for squares, count in classes]))


def _evidence(values: Floats, projections: Floats, members: int, rows: int) -> float:
    """One class's evidence. Each class stops on its own, which is part of the published value."""
    alpha = beta = 1.0
    for _ in range(ROUNDS):
        ratio = alpha / beta
        damped = values + ratio
        gamma = np.sum(values / damped)
        # Written so that nothing is divided by a singular value, which may be zero.
        weights = projections / damped**2
        norm = weights.sum()
        residual = max(float(members - weights @ (damped + ratio)), 0)
        alpha = gamma / (norm + EPSILON)
        beta = (rows - len(values) + np.sum(ratio / damped)) / (residual + EPSILON)
        if abs(alpha / beta - ratio) <= TOLERANCE * ratio:
            break
    determinant = np.log1p(values * (beta / alpha)).sum()
    return (rows * np.log(beta / (2 * np.pi)) - determinant - beta * residual - alpha * norm) / (2 * rows)
