"""L2-penalised logistic regression along a path of penalties.

scikit-learn's `LogisticRegression` reaches the same minimum, but cannot be preconditioned, so small penalties
take it several times as long on a large set. See docs/training.md.
"""

import numpy as np
from numpy.typing import NDArray

from rest_repro.train._accuracy import Logits, Targets, loss_and_probabilities

_CHUNK = 4096  # rows converted to float64 at a time
_NEGLIGIBLE = 1e-12  # of the total variance
_TOLERANCE = 1e-8  # on a step's gain, relative to the loss at the start
_MOST_ITERATIONS = 1000


class Logistic:
    """Minimises mean log-loss + penalty / 2 * |weights|^2, with a free bias.

    Features are centred and divided by one number, to a mean squared length of 1, so that a penalty means the
    same for every model. The fit is made on their principal axes, which changes no prediction: there are no
    more axes than rows, and the curvature along each is known well enough to precondition L-BFGS.
    """

    def __init__(self, features: NDArray[np.floating], targets: Targets, *, multilabel: bool) -> None:
        self._targets, self._multilabel = targets, multilabel
        self._mean = features.mean(0, dtype=np.float64)
        self._axes = self._principal_axes(features)
        self._design = self._project(features)
        self._variances = np.einsum("ij,ij->j", self._design, self._design)[:, None] / len(features)
        self._weights = np.zeros((self._design.shape[1], targets.shape[1]))

    def fit(self, penalty: float) -> bool:
        """Go on from the last fit, so falling penalties are quickest. Returns whether it converged."""
        from scipy.optimize import minimize

        penalties = np.full_like(self._variances, penalty)
        penalties[-1] = 0

        def evaluate(weights: Logits) -> tuple[float, Logits]:
            logits = self._design @ weights
            loss, probabilities = loss_and_probabilities(logits, self._targets, multilabel=self._multilabel)
            return loss + float((penalties * weights**2).sum()) / 2, probabilities

        start, probabilities = evaluate(self._weights)
        start = max(start, _NEGLIGIBLE)
        curvature = max(float((probabilities * (1 - probabilities)).mean()), _NEGLIGIBLE)
        scale = np.sqrt(start / (curvature * self._variances + penalties))

        def objective(step: Logits) -> tuple[float, Logits]:
            weights = self._weights + scale * step.reshape(self._weights.shape)
            loss, probabilities = evaluate(weights)
            gradient = self._design.T @ (probabilities - self._targets) / len(probabilities)
            return loss / start, (scale / start * (gradient + penalties * weights)).ravel()

        options = {"ftol": _TOLERANCE, "gtol": _TOLERANCE, "maxiter": _MOST_ITERATIONS, "maxcor": 5}
        found = minimize(
            objective, np.zeros(self._weights.size), jac=True, method="L-BFGS-B", options=options
        )
        self._weights = self._weights + scale * found.x.reshape(self._weights.shape)
        return found.nit < _MOST_ITERATIONS

    def logits(self, features: NDArray[np.floating]) -> Logits:
        return (features - self._mean) @ (self._axes @ self._weights[:-1]) + self._weights[-1]

    def _principal_axes(self, features: NDArray[np.floating]) -> Logits:
        rows, columns = features.shape
        if rows < columns:
            centred = features - self._mean
            squares, vectors = np.linalg.eigh(centred @ centred.T)
        else:
            chunks = (features[start : start + _CHUNK] - self._mean for start in range(0, rows, _CHUNK))
            squares, vectors = np.linalg.eigh(sum(chunk.T @ chunk for chunk in chunks))
        kept = squares > _NEGLIGIBLE * max(squares.sum(), 0)
        axes = centred.T @ (vectors[:, kept] / np.sqrt(squares[kept])) if rows < columns else vectors[:, kept]
        return axes / np.sqrt(squares[kept].sum() / rows)

    def _project(self, features: NDArray[np.floating]) -> Logits:
        """Coordinates on the axes, and a last column of ones for the bias."""
        design = np.ones((len(features), self._axes.shape[1] + 1))
        for start in range(0, len(features), _CHUNK):
            design[start : start + _CHUNK, :-1] = (features[start : start + _CHUNK] - self._mean) @ self._axes
        return design
