"""LEAD's support vector machines. Imported late, since it needs scikit-learn.

They minimise what `LinearSVC` does at its defaults. Its solver can take minutes for one class on a few
thousand nearly separable rows. Here all classes near their minimum together, and Newton's method finishes
those that are slow to reach it.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.linalg.lapack import spotri
from sklearn.base import BaseEstimator, ClassifierMixin

from rest_repro.metrics._linalg import Floats

ADMM_STEPS = 200
TOLERANCE = 2e-5  # of the last step's change in a margin: a little above the round-off of float32
# These two change the number of steps, not the minimum. The penalty is a share of a row's squared length.
PENALTY, RELAXATION = 0.09, 1.7
NEWTON_STEPS = 200
SHORTEST_STEP = 1e-9


class SquaredHingeSVM(ClassifierMixin, BaseEstimator):
    """One against the rest, with cost 1 and a bias that is penalised like any weight."""

    def fit(self, points: Floats, labels: np.ndarray) -> SquaredHingeSVM:
        self.classes_ = np.unique(labels)
        points = np.column_stack([points, np.ones(len(points))])
        kernel = points @ points.T
        positives = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        signs = np.where(positives[:, None] == labels, 1.0, -1.0)
        weights, unsettled = _minimise_together(points, kernel, signs)
        for machine in unsettled:
            inside = signs[machine] * (points @ weights[machine]) < 1
            weights[machine] = _minimise(points, kernel, signs[machine], inside)
        self.weights_ = weights.T
        return self

    def decision_function(self, points: Floats) -> Floats:
        margins = points @ self.weights_[:-1] + self.weights_[-1]
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def predict(self, points: Floats) -> np.ndarray:
        margins = self.decision_function(points)
        return self.classes_[margins.argmax(axis=1) if margins.ndim == 2 else (margins > 0).astype(int)]


def _minimise_together(points: Floats, kernel: Floats, signs: Floats) -> tuple[Floats, np.ndarray]:
    """Each machine's weights after some steps of ADMM, and the machines that have not settled.

    The dual is to minimise a'(kernel + I/2)a / 2 - signs'a, where a has the given signs. Only the signs
    differ between machines, so one inverse serves them all and a step is a float32 matrix product.
    """
    rows, columns = points.shape
    penalty = float(PENALTY * np.sqrt(max(1, rows / columns)) * np.trace(kernel) / rows)
    ridge = penalty + 0.5
    tall = rows > 2 * columns  # then Woodbury's identity is cheaper
    factor = _factor(points.T @ points if tall else kernel.copy(), ridge)
    coarse = factor.astype(np.float32)
    if tall:
        axes = solve_triangular(coarse, points.T.astype(np.float32), trans="T", check_finite=False)
    else:
        upper = spotri(coarse, overwrite_c=True)[0]
        inverse = upper + np.triu(upper, 1).T
    rights, unsettled = np.zeros_like(signs), np.arange(len(signs))
    sides, state = signs.astype(np.float32), np.zeros(signs.shape, np.float32)
    for _ in range(ADMM_STEPS):
        duals = state * (sides * state > 0)
        rights[unsettled] = right = sides + penalty * (2 * duals - state)
        gaps = ((right - right @ axes.T @ axes) / ridge if tall else right @ inverse) - duals
        moving = penalty * np.abs(gaps).max(axis=1) >= TOLERANCE
        unsettled, sides, state = unsettled[moving], sides[moving], (state + RELAXATION * gaps)[moving]
        if not len(unsettled):
            break
    # The last solve is redone in float64, as the kernel's largest eigenvalues would magnify its round-off.
    solve = partial(cho_solve, (factor, False), check_finite=False)
    return solve(points.T @ rights.T).T if tall else solve(rights.T).T @ points, unsettled


def _minimise(points: Floats, kernel: Floats, signs: Floats, active: np.ndarray) -> Floats:
    """One machine's exact weights, by Newton's method from a guess at the rows inside its margin."""

    def loss(weights: Floats, margins: Floats) -> float:
        return float(weights @ weights / 2 + np.sum(np.maximum(1 - margins, 0) ** 2))

    weights = _ridge(points, kernel, signs, active)
    margins = signs * (points @ weights)
    if np.array_equal(margins < 1, active):
        return weights
    for _ in range(NEWTON_STEPS):
        active = margins < 1
        goal = _ridge(points, kernel, signs, active)
        goal_margins = signs * (points @ goal)
        if np.array_equal(goal_margins < 1, active):
            return goal
        step, before = 1.0, loss(weights, margins)
        while loss(weights + step * (goal - weights), margins + step * (goal_margins - margins)) >= before:
            step *= 0.7
            if step < SHORTEST_STEP:
                return weights
        weights, margins = weights + step * (goal - weights), margins + step * (goal_margins - margins)
    return weights


def _ridge(points: Floats, kernel: Floats, signs: Floats, active: np.ndarray) -> Floats:
    """The minimum if exactly the active rows were inside the margin, from the smaller of two systems."""
    rows, targets = points[active], signs[active]
    if len(rows) <= points.shape[1]:
        return _solve(kernel[np.ix_(active, active)], targets) @ rows
    return _solve(rows.T @ rows, targets @ rows)


def _solve(product: Floats, right: Floats) -> Floats:
    return cho_solve((_factor(product, 0.5), False), right, check_finite=False)


def _factor(product: Floats, ridge: float) -> Floats:
    """The upper Cholesky factor of product + ridge I, in its place."""
    product[np.diag_indices_from(product)] += ridge
    return cholesky(product.T, overwrite_a=True, check_finite=False)
