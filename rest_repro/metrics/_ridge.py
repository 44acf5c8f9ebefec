"""Ridge regression's error on rows that it was not fitted to, in closed form."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro.metrics._linalg import Floats, as_float64, squared_lengths, to_unit_rows
from rest_repro.metrics._targets import check_supervised

PENALTY = 1.0


def ridge(
    features: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None, *, task: str = "auto"
) -> float:
    """Minus the leave-one-out squared error of ridge regression. Rows of one group are left out together.

    Paper: Allen, "The Relationship Between Variable Selection and Data Augmentation and a Method for
        Prediction", Technometrics 1974, for the closed form.
    Formula: -mean_n |t_n - f(x_n / |x_n|)|^2, where f is fitted without n's group, with a free bias and
        penalty 1. The target t_n is one-hot, multi-hot for multi-label, or standardised for regression.
    Shapes: features (N, D), labels (N,) or multi-label (N, T), groups (N,) -> a float, at most 0. Fractional
        labels mean regression, unless they are a few values that repeat. `task` overrides this:
        "classification", "multilabel" or "regression".

    >>> from sklearn.datasets import load_iris
    >>> round(ridge(*load_iris(return_X_y=True)), 3)
    -0.334
    """
    return -float(ridge_losses(features, labels, groups, task=task)["losses"].mean())


def ridge_losses(
    features: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None, *, task: str = "auto"
) -> dict[str, Floats]:
    """Each row's squared error, by which two models can be compared image by image."""
    data = check_supervised(features, labels, groups, task, "Ridge")
    targets = data.target_matrix()
    if data.task == "regression":
        targets = targets / np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 1)
    design = as_float64(data.matrix, to_unit_rows)
    design -= design.mean(axis=0)
    bias = np.full((len(design), 1), len(design) ** -0.5)
    factor = _hat_factor(design)
    errors = targets - targets.mean(axis=0)
    errors -= factor @ (factor.T @ targets)
    alone = np.bincount(data.groups)[data.groups] == 1
    errors[alone] /= 1 - squared_lengths(factor)[alone, None] - 1 / len(design)
    for rows in (rows for rows in members_of(data.groups) if len(rows) > 1):
        errors[rows] = held_out_errors(np.hstack([factor[rows], bias[rows]]), errors[rows])
    return {"losses": squared_lengths(errors)}


def combine_ridge(hub: Sequence[dict[str, Floats]]) -> Floats:
    return -np.array([parts["losses"].mean() for parts in hub])


def _hat_factor(design: Floats) -> Floats:
    """B with BB' = X (X'X + penalty I)^-1 X'. It overwrites `design`."""
    from scipy import linalg

    if 2 * len(design) < design.shape[1]:  # nearer to a square, the rotation costs more than it saves
        design = np.asarray(np.linalg.qr(design.T, mode="r")).T
    gram = design.T @ design
    gram[np.diag_indices_from(gram)] += PENALTY
    lower = linalg.cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
    return linalg.solve_triangular(lower, design.T, lower=True, overwrite_b=True, check_finite=False).T


def members_of(numbers: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """The rows of each class, group or fold that occurs."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def held_out_errors(factor: Floats, residuals: Floats) -> Floats:
    """The errors that a ridge fit makes on some rows when it is fitted to the others.

    `factor` holds these rows of B, where BB' is the hat matrix H of the fit to all rows. The errors are that
    fit's residuals times the inverse of their block of I - H, so nothing is fitted again.
    """
    rows, columns = factor.shape
    if rows <= columns:
        return np.asarray(np.linalg.solve(np.eye(rows) - factor @ factor.T, residuals), np.float64)
    # Woodbury's identity, for more rows than the features are wide.
    return residuals + factor @ np.linalg.solve(np.eye(columns) - factor.T @ factor, factor.T @ residuals)
