"""LEAD's support vector machines. Imported late, since it needs scikit-learn.

They minimise what `LinearSVC` does at its defaults. Its solver can take minutes for one class on a few
thousand nearly separable rows; Newton's method reaches the exact minimum in a few linear solves.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import BaseEstimator, ClassifierMixin

from rest_repro.metrics._linalg import Floats

MOST_STEPS = 200
SHORTEST_STEP = 1e-9


class SquaredHingeSVM(ClassifierMixin, BaseEstimator):
    """One against the rest, with cost 1 and a bias that is penalised like any weight."""

    def fit(self, points: Floats, labels: np.ndarray) -> SquaredHingeSVM:
        self.classes_ = np.unique(labels)
        points = np.column_stack([points, np.ones(len(points))])
        kernel = points @ points.T
        positives = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        signs = (np.where(labels == label, 1.0, -1.0) for label in positives)
        self.weights_ = np.column_stack([_minimise(points, kernel, each) for each in signs])
        return self

    def decision_function(self, points: Floats) -> Floats:
        margins = points @ self.weights_[:-1] + self.weights_[-1]
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def predict(self, points: Floats) -> np.ndarray:
        margins = self.decision_function(points)
        return self.classes_[margins.argmax(axis=1) if margins.ndim == 2 else (margins > 0).astype(int)]


def _minimise(points: Floats, kernel: Floats, signs: Floats) -> Floats:
    def loss(weights: Floats, margins: Floats) -> float:
        return float(weights @ weights / 2 + np.sum(np.maximum(1 - margins, 0) ** 2))

    # Any start leads to the one minimum. The class and the rows most like it make a cheap and close one.
    members = signs > 0
    similarity = kernel[members].sum(axis=0)
    weights = _ridge(points, kernel, signs, members | (similarity >= np.quantile(similarity, 0.8)))
    margins = signs * (points @ weights)
    for _ in range(MOST_STEPS):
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
    product[np.diag_indices_from(product)] += 0.5
    return cho_solve(cho_factor(product.T, overwrite_a=True, check_finite=False), right, check_finite=False)
