"""PACTran with a Gaussian prior, at its true minimum."""

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._progress import progress
from rest_repro.metrics._checks import Labelled, check_labelled, warn
from rest_repro.metrics._linalg import Floats, principal_components, squared_lengths

PRIOR_VARIANCE = 100  # summed over the feature columns
MOST_STEPS = 5000
# A guess at a fitted classifier's sum of p (1 - p). It changes the number of steps, not the minimum.
TYPICAL_CURVATURE = 0.03


def pactran(features: ArrayLike, labels: ArrayLike) -> float:
    """Minus a PAC-Bayes bound on the loss of a linear classifier: its risk plus a term for its sharpness.

    Paper: Ding et al., "PACTran: PAC-Bayesian Metrics for Estimating the Transferability of Pretrained Models
        to Classification Tasks", ECCV 2022.
    Formula: -R - (50 C / N) log(1 + N h / (D C)). R is the least mean log-loss + |W|^2 / 2N of a softmax
        regression on the centred features, and h = sum_n (1 + |x_n|^2) sum_c p_nc (1 - p_nc) for its
        probabilities p.
    Shapes: features (N, D), labels (N,) -> a float below 0.

    >>> from sklearn.datasets import load_iris
    >>> round(pactran(*load_iris(return_X_y=True)), 3)
    -7.103
    """
    data = check_labelled(features, labels, "PACTran")
    # The penalty is the same in every direction, so the principal axes serve as well as the columns.
    points = principal_components(data.matrix)
    risk, probabilities = _fit(points, data)
    curvature = (1 + squared_lengths(points)) @ (probabilities * (1 - probabilities)).sum(axis=1)
    flatness = np.log(1 + data.rows * curvature / (data.columns * data.classes) + 1e-10)
    return float(-risk - PRIOR_VARIANCE * data.classes / (2 * data.rows) * flatness)


def _fit(points: Floats, data: Labelled) -> tuple[float, Floats]:
    """The least penalised risk of a softmax regression, and its class probabilities."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    rows, truth = data.rows, (np.arange(data.rows), data.labels)
    # Each axis is scaled by a guess at its curvature, which cuts the number of steps. The last is the bias.
    variances = np.append(squared_lengths(points.T) / rows, 1)
    scales = 1 / np.sqrt(variances * TYPICAL_CURVATURE / data.classes + 1 / rows)[:, None]

    def log_probabilities(parameters: Floats) -> Floats:
        return log_softmax(points @ parameters[:-1] + parameters[-1], axis=1)

    def risk_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        parameters = scaled.reshape(-1, data.classes) * scales
        logs, weights = log_probabilities(parameters), parameters[:-1]
        errors = np.exp(logs)
        errors[truth] -= 1
        gradient = np.vstack([points.T @ errors + weights, errors.sum(axis=0)]) * scales
        return (np.sum(weights**2) / 2 - logs[truth].sum()) / rows, gradient.ravel() / rows

    with progress("PACTran", None, "step") as bar:
        result = minimize(
            risk_and_gradient,
            np.zeros(len(scales) * data.classes),
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: bar.update(),
            options={"maxiter": MOST_STEPS, "ftol": 1e-15, "gtol": 1e-9},
        )
    if result.nit >= MOST_STEPS:
        warn(f"PACTran's classifier had not converged after {MOST_STEPS} steps, so its score is approximate.")
    return result.fun, np.exp(log_probabilities(result.x.reshape(-1, data.classes) * scales))
