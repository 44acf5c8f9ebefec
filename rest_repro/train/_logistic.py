"""L2-penalised logistic regression along a path of penalties."""

import warnings

import numpy as np
from numpy.typing import NDArray

from rest_repro.train._accuracy import Logits, Targets

_TOLERANCE = 1e-6  # looser ones stop short at small penalties, and move accuracies
_MOST_ITERATIONS = 1000
_CERTAIN = 30.0  # the size of the logit of a class that no train image has, or that all have


class Logistic:
    """Minimises mean log-loss + penalty / 2 * |weights|^2, with a free bias.

    Features are centred and divided by one number, to a mean squared length of 1, so that a penalty means the
    same for every model.
    """

    def __init__(self, features: NDArray[np.floating], targets: Targets, *, multilabel: bool) -> None:
        from sklearn.linear_model import LogisticRegression

        self._multilabel = multilabel
        self._mean = features.mean(0, dtype=np.float64)
        self._design = features - self._mean
        self._length = np.linalg.norm(self._design) / np.sqrt(len(features)) or 1.0
        self._design /= self._length
        self._constant = np.where(targets.all(0), _CERTAIN, -_CERTAIN)
        self._varying = np.flatnonzero(targets.any(0) & ~targets.all(0))
        self._labels = list(targets.T[self._varying]) if multilabel else [targets.argmax(1)]
        options = {"solver": "newton-cg", "tol": _TOLERANCE, "max_iter": _MOST_ITERATIONS, "warm_start": True}
        self._models = [LogisticRegression(**options) for _ in self._labels]
        # scikit-learn fits the difference of two classes' weights, which bears half their penalty.
        self._binary = not multilabel and len(self._varying) == 2

    def fit(self, penalty: float) -> bool:
        """Go on from the last fit, so falling penalties are quickest. Returns whether it converged."""
        from sklearn.exceptions import ConvergenceWarning

        cost = (2 if self._binary else 1) / (penalty * len(self._design))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for model, labels in zip(self._models, self._labels, strict=True):
                model.set_params(C=cost).fit(self._design, labels)
        return all(model.n_iter_.max() < _MOST_ITERATIONS for model in self._models)

    def logits(self, features: NDArray[np.floating]) -> Logits:
        scaled = (features - self._mean) / self._length
        logits = np.tile(self._constant, (len(features), 1))
        if self._models:
            fitted = np.column_stack([model.decision_function(scaled) for model in self._models])
            logits[:, self._varying] = fitted * [-0.5, 0.5] if self._binary else fitted
        return logits
