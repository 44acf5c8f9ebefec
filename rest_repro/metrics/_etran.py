"""ETran, as its authors released it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._records import Parts
from rest_repro.metrics._checks import check_labelled, check_matrix
from rest_repro.metrics._hub import check_rescalable, measure_each, minmax, part
from rest_repro.metrics._linalg import (
    Floats,
    centring,
    class_means,
    column_means,
    project,
    row_slices,
    softmax,
    squared_lengths,
    true_class,
)

ENERGY_WEIGHT = 0.15
ROWS_PER_KEPT_ENERGY = 200


def etran_energy(features: ArrayLike) -> float:
    """ETran's energy score, which needs no labels.

    Paper: Gholami et al., "ETran: Energy-Based Transferability Estimation", ICCV 2023.
    Formula: the mean of log sum_j exp(x_nj) over the 0.5% of samples where it is lowest (at least one).
    Shapes: features (N, D) -> a float.

    >>> round(etran_energy([[0, 0], [3, 1]]), 3)
    0.693
    """
    from scipy.special import logsumexp

    matrix = check_matrix(features)
    slices = row_slices(*matrix.shape)
    energies = np.concatenate([logsumexp(matrix[rows].astype(np.float64), axis=1) for rows in slices])
    return float(np.sort(energies)[: max(len(matrix) // ROWS_PER_KEPT_ENERGY, 1)].mean())


def etran_cls(features: ArrayLike, labels: ArrayLike) -> float:
    """ETran's classification score: the mean probability of the true class under unit Gaussians.

    Paper: Gholami et al., "ETran: Energy-Based Transferability Estimation", ICCV 2023.
    Formula: mean_n P(y_n | x_n), where P is the softmax over c of log N_c - |x_n - m_c|^2 / 2.
    Shapes: features (N, D), labels (N,) -> a float from 0 to 1.

    >>> from sklearn.datasets import load_iris
    >>> round(etran_cls(*load_iris(return_X_y=True)), 3)
    0.817
    """
    data = check_labelled(features, labels, "ETran")
    means = class_means(data) - column_means(data.matrix)
    logits = project(data.matrix, means.T, centring(data.matrix))
    logits += np.log(data.counts) - squared_lengths(means) / 2
    return float(true_class(softmax(logits), data.labels).mean())


def etran(features: Sequence[ArrayLike], labels: ArrayLike) -> Floats:
    """ETran scores each model against the others, by energy and by classification.

    Paper: Gholami et al., "ETran: Energy-Based Transferability Estimation", ICCV 2023.
    Formula: 0.15 minmax(`etran_energy`) + 0.85 minmax(`etran_cls`).
    Shapes: features, a list of M matrices (N, D_m) of the same images, labels (N,) -> (M,), from 0 to 1.

    >>> from sklearn.datasets import load_iris
    >>> features, labels = load_iris(return_X_y=True)
    >>> etran([features, features[:, :3], features[:, :2]], labels).round(2)
    array([1.  , 0.89, 0.  ])
    """
    return combine_etran(measure_each(measure_etran, features, labels))


def measure_etran(features: ArrayLike, labels: ArrayLike) -> Parts:
    return {"cls": etran_cls(features, labels), "energy": etran_energy(features)}


def combine_etran(hub: Sequence[Parts]) -> Floats:
    check_rescalable(len(hub), "ETran")
    return ENERGY_WEIGHT * minmax(part(hub, "energy")) + (1 - ENERGY_WEIGHT) * minmax(part(hub, "cls"))
