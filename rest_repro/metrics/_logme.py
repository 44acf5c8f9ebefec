"""LogME, with the whole determinant."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._checks import Labelled
from rest_repro.metrics._linalg import Floats, blocks, class_spectrum, smaller_gram, without_noise
from rest_repro.metrics._targets import Supervised, check_supervised

ROUNDS = 11
TOLERANCE = 1e-3
EPSILON = 1e-5


def logme(features: ArrayLike, labels: ArrayLike, *, task: str = "auto") -> float:
    """The log evidence of a Bayesian linear regression from the features to each column of the labels.

    Paper: You et al., "LogME: Practical Assessment of Pre-trained Models for Transfer Learning", ICML 2021.
    Formula: the mean over label columns v of max log p(v | X, a, b) / N, where v = Xw + noise is a one-hot or
        multi-label column or the regression target, and a and b are the precisions of w and of the noise,
        found in at most 11 fixed-point rounds. Unlike the released code it counts the whole determinant, so
        wide models get no bonus at N < D.
    Shapes: features (N, D), labels (N,) or (N, T), read as `ridge` reads them -> a float.

    >>> from sklearn.datasets import load_iris
    >>> round(logme(*load_iris(return_X_y=True)), 3)
    -0.16
    """
    data = check_supervised(features, labels, None, task, "LogME")
    if data.task == "classification":
        lengths = np.bincount(data.labels)
        values, projections = class_spectrum(Labelled(data.matrix, data.labels, lengths))
    else:
        lengths = np.square(data.labels).sum(axis=0)
        values, projections = _target_spectrum(data)
    # A label that no image has would be explained without limit.
    targets = [(squares, length) for squares, length in zip(projections, lengths, strict=True) if length]
    return float(np.mean([_evidence(values, *target, len(data.matrix)) for target in targets]))


def _target_spectrum(data: Supervised) -> tuple[Floats, Floats]:
    """`class_spectrum` for a matrix of targets."""
    values, vectors = np.linalg.eigh(smaller_gram(data.matrix))
    values = without_noise(values)
    if len(data.matrix) < data.matrix.shape[1]:
        return values, (data.labels.T @ vectors) ** 2 * values
    sums = sum(data.labels[rows].T @ block for rows, block in blocks(data.matrix))
    return values, (sums @ vectors) ** 2 * (values > 0)


def _evidence(values: Floats, projections: Floats, squared_length: float, rows: int) -> float:
    """One target's evidence. Each stops on its own, which is part of the published value."""
    alpha = beta = 1.0
    for _ in range(ROUNDS):
        ratio = alpha / beta
        damped = values + ratio
        gamma = np.sum(values / damped)
        # Written so that nothing is divided by a singular value, which may be zero.
        weights = projections / damped**2
        norm = weights.sum()
        residual = max(float(squared_length - weights @ (damped + ratio)), 0)
        alpha = gamma / (norm + EPSILON)
        beta = (rows - len(values) + np.sum(ratio / damped)) / (residual + EPSILON)
        if abs(alpha / beta - ratio) <= TOLERANCE * ratio:
            break
    determinant = np.log1p(values * (beta / alpha)).sum()
    return (rows * np.log(beta / (2 * np.pi)) - determinant - beta * residual - alpha * norm) / (2 * rows)
