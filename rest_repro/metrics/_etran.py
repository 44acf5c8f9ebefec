"""ETran (Gholami et al., ICCV 2023), as its authors released it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._records import Parts
from rest_repro.metrics._checks import check_labelled, check_matrix
from rest_repro.metrics._discriminant import true_class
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
)

ENERGY_WEIGHT = 0.15
ROWS_PER_KEPT_ENERGY = 200


def etran_energy(features: ArrayLike) -> float:
    """The mean log-sum-exp of the features over the 0.5% of samples where it is lowest (at least one)."""
    from scipy.special import logsumexp

    matrix = check_matrix(features)
    slices = row_slices(*matrix.shape)
    energies = np.concatenate([logsumexp(matrix[rows].astype(np.float64), axis=1) for rows in slices])
    return float(np.sort(energies)[: max(len(matrix) // ROWS_PER_KEPT_ENERGY, 1)].mean())


def etran_cls(features: ArrayLike, labels: ArrayLike) -> float:
    """The mean probability of the true class under unit Gaussians at the class means, from 0 to 1."""
    data = check_labelled(features, labels, "ETran")
    means = class_means(data) - column_means(data.matrix)
    logits = project(data.matrix, means.T, centring(data.matrix))
    logits += np.log(data.counts) - squared_lengths(means) / 2
    return float(true_class(softmax(logits), data.labels).mean())


def etran(features: Sequence[ArrayLike], labels: ArrayLike) -> Floats:
    """0.15 x `etran_energy` + 0.85 x `etran_cls`, each scaled to 0..1 across the models.

    `features` holds one matrix for each model.
    """
    return combine_etran(measure_each(measure_etran, features, labels))


def measure_etran(features: ArrayLike, labels: ArrayLike) -> Parts:
    return {"cls": etran_cls(features, labels), "energy": etran_energy(features)}


def combine_etran(hub: Sequence[Parts]) -> Floats:
    check_rescalable(len(hub), "ETran")
    return ENERGY_WEIGHT * minmax(part(hub, "energy")) + (1 - ENERGY_WEIGHT) * minmax(part(hub, "cls"))
