"""L2-penalised linear models along a path of penalties: logistic regression and ridge regression."""

import warnings

import numpy as np
from numpy.typing import NDArray

from rest_repro._options import Task
from rest_repro.train._evaluation import Logits
from rest_repro.train._labelled import Targets

_TOLERANCE = 1e-6  # a looser one stops early at small penalties, which changes accuracies
_MAX_ITERATIONS = 1000
_CONSTANT_LOGIT = 30.0  # the magnitude for a class that no training image has, or that all have


class _Linear:
    """Minimises the mean loss + penalty / 2 * |weights|^2, with a free bias.

    Features are centred and divided by one number, to a mean squared length of 1, so that a penalty means the
    same for every model.
    """

    def __init__(self, features: NDArray[np.floating]) -> None:
        self._mean = features.mean(0, dtype=np.float64)
        self._design = features - self._mean
        self._length = np.linalg.norm(self._design) / np.sqrt(len(features)) or 1.0
        self._design /= self._length

    def _scaled(self, features: NDArray[np.floating]) -> NDArray[np.float64]:
        return (features - self._mean) / self._length


class LeastSquares(_Linear):
    """The loss is half the squared error."""

    def __init__(self, features: NDArray[np.floating], targets: Targets) -> None:
        super().__init__(features)
        self._targets = targets[:, 0]

    def fit(self, penalty: float) -> bool:
        from sklearn.linear_model import Ridge

        self._model = Ridge(penalty * len(self._design)).fit(self._design, self._targets)
        return True

    def logits(self, features: NDArray[np.floating]) -> Logits:
        return self._model.predict(self._scaled(features))[:, None]


class Logistic(_Linear):
    """The loss is the log-loss."""

    def __init__(self, features: NDArray[np.floating], targets: Targets, *, multilabel: bool) -> None:
        from sklearn.linear_model import LogisticRegression

        super().__init__(features)
        self._constant = np.where(targets.all(0), _CONSTANT_LOGIT, -_CONSTANT_LOGIT)
        self._varying = np.flatnonzero(targets.any(0) & ~targets.all(0))
        self._labels = list(targets.T[self._varying]) if multilabel else [targets.argmax(1)]
        options = {"solver": "newton-cg", "tol": _TOLERANCE, "max_iter": _MAX_ITERATIONS, "warm_start": True}
        self._models = [LogisticRegression(**options) for _ in self._labels]
        # scikit-learn fits the difference of two classes' weights, which bears half their penalty.
        self._binary = not multilabel and len(self._varying) == 2

    def fit(self, penalty: float) -> bool:
        """Returns whether it converged. It starts from the last fit, so try the largest penalty first."""
        from sklearn.exceptions import ConvergenceWarning

        cost = (2 if self._binary else 1) / (penalty * len(self._design))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for model, labels in zip(self._models, self._labels, strict=True):
                model.set_params(C=cost).fit(self._design, labels)
        return all(model.n_iter_.max() < _MAX_ITERATIONS for model in self._models)

    def logits(self, features: NDArray[np.floating]) -> Logits:
        scaled = self._scaled(features)
        logits = np.tile(self._constant, (len(features), 1))
        if self._models:
            fitted = np.column_stack([model.decision_function(scaled) for model in self._models])
            logits[:, self._varying] = fitted * [-0.5, 0.5] if self._binary else fitted
        return logits


def linear_model(features: NDArray[np.floating], targets: Targets, task: Task) -> LeastSquares | Logistic:
    if task == "regression":
        return LeastSquares(features, targets)
    return Logistic(features, targets, multilabel=task == "multilabel")
