"""PACTran with a Gaussian prior, at its true minimum."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._progress import progress
from rest_repro.metrics._checks import Labelled, check_labelled, warn
from rest_repro.metrics._linalg import Floats, blocks, centring, principal_axes, squared_lengths

PRIOR_VARIANCE = 100  # summed over the feature columns
QUICK_STEPS, MOST_STEPS = 300, 500
MOST_PRODUCTS = 250  # with the Hessian, in one of Newton's steps
# The fit ends when the last tenth of its steps gained less than this share of the loss for each row.
# The more rows, the more the errors in their probabilities cancel.
TOLERANCE = 1e-13
# Subnormal numbers are slow on some processors.
LEAST_PROBABILITY = 1e-20
# Of the mean error, as a guess at the curvature. It changes the number of steps, not the minimum.
CURVATURE_SHARE = 1 / 8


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
    risk, probabilities = _fit(data)
    squares = [squared_lengths(block) for _, block in blocks(data.matrix, centring(data.matrix))]
    curvature = (1 + np.concatenate(squares)) @ (probabilities * (1 - probabilities)).sum(axis=0)
    flatness = np.log(1 + data.rows * curvature / (data.columns * data.classes) + 1e-10)
    return float(-risk - PRIOR_VARIANCE * data.classes / (2 * data.rows) * flatness)


def _fit(data: Labelled) -> tuple[float, Floats]:
    """The least penalised risk of a softmax regression, and its probabilities (C, N).

    By Polak and Ribiere's conjugate gradients. A step costs two float32 products, and its line search none.
    Large features of classes that barely touch slow them to a crawl, so Newton's method finishes such a fit.
    """
    points, penalties = _whitened(data)
    truth = data.labels, np.arange(data.rows)
    weights, direction = np.zeros((2, data.classes, points.shape[1]))
    margins = np.zeros((data.classes, data.rows))  # each logit less that of the row's own class
    loss, probabilities = _log_loss(margins, truth)
    before, slope = direction, np.inf
    gains: list[float] = []
    with progress("PACTran", None, "step") as bar:
        for step in range(MOST_STEPS):
            errors = _as_float32(probabilities)
            errors[truth] = 0
            errors[truth] = -errors.sum(axis=0)  # as p - 1 would cancel where p is nearly 1
            gradient = errors @ points + penalties * weights
            gradient -= gradient.mean(axis=0)  # moving all classes alike changes no probability
            curvatures = CURVATURE_SHARE * np.abs(errors).mean(dtype=float) + LEAST_PROBABILITY + penalties
            scaled = gradient / curvatures
            if step < QUICK_STEPS:
                direction = max(0, np.vdot(scaled, gradient - before) / slope) * direction - scaled
            else:
                direction, gains = _newton_step(points, probabilities, penalties, curvatures, gradient), []
            if not np.vdot(gradient, direction) < 0:
                direction = -scaled
            before, slope = gradient, np.vdot(scaled, gradient)
            if not slope:
                return loss / data.rows, probabilities

            changes = direction.astype(np.float32) @ points.T
            changes -= changes[truth]
            expected = probabilities * changes
            variance = np.einsum("cn,cn->", expected, changes) - np.sum(expected.sum(axis=0) ** 2)
            descent = -np.vdot(gradient, direction)
            length = descent / (max(variance, 0) + np.sum(penalties * direction**2))
            negligible = TOLERANCE * data.rows * loss
            while True:
                moved = margins + length * changes
                trial, probabilities = _log_loss(moved, truth)
                trial += np.sum(penalties * (weights + length * direction) ** 2) / 2
                if trial <= loss - length * descent / 4 or not length * descent > negligible:
                    break
                length /= 2
            weights, margins, loss = weights + length * direction, moved, trial
            gains.append(length * descent / 2)
            if sum(gains[-2 - len(gains) // 10 :]) <= negligible:
                return loss / data.rows, probabilities
            bar.update()
    warn(f"PACTran's classifier had not converged after {MOST_STEPS} steps, so its score is approximate.")
    return loss / data.rows, probabilities


def _newton_step(
    points: NDArray[np.float32],
    probabilities: Floats,
    penalties: Floats,
    curvatures: Floats,
    gradient: Floats,
) -> Floats:
    """Roughly -gradient / Hessian. Each axis is scaled by a guess at its curvature, for fewer products."""
    from scipy.sparse.linalg import LinearOperator, cg

    scales, shares = curvatures**-0.5, _as_float32(probabilities)
    likeliest = shares.argmax(axis=0), np.arange(len(points))

    def hessian_times(scaled: Floats) -> Floats:
        direction = scaled.reshape(gradient.shape) * scales
        changes = direction.astype(np.float32) @ points.T
        changes -= changes[likeliest]  # or the next line would cancel where a probability is nearly 1
        changes -= np.einsum("cn,cn->n", shares, changes)
        return (((shares * changes) @ points + penalties * direction) * scales).ravel()

    hessian = LinearOperator((gradient.size, gradient.size), hessian_times, dtype=float)
    scaled, _ = cg(hessian, -(gradient * scales).ravel(), rtol=0.2, maxiter=MOST_PRODUCTS)
    return scaled.reshape(gradient.shape) * scales


def _as_float32(probabilities: Floats) -> NDArray[np.float32]:
    return np.where(probabilities > LEAST_PROBABILITY, probabilities, 0).astype(np.float32)


def _whitened(data: Labelled) -> tuple[NDArray[np.float32], Floats]:
    """The principal components and a bias, as columns of length 1 or less, and the penalty on each.

    The penalty is the same in every direction, so the principal axes serve as well as the features.
    """
    axes, squares = principal_axes(data.matrix)
    lengths = np.sqrt(np.append(squares + 1, data.rows))
    points = np.full((data.rows, len(lengths)), 1 / lengths[-1], np.float32)
    for rows, block in blocks(data.matrix, centring(data.matrix)):
        points[rows, :-1] = block @ (axes / lengths[:-1])
    return points, np.append(1 / lengths[:-1] ** 2, 0)


def _log_loss(margins: Floats, truth: tuple[np.ndarray, np.ndarray]) -> tuple[float, Floats]:
    """The summed log-loss, accurate even where it is tiny, and the probabilities."""
    largest = margins.max(axis=0)
    odds = margins - largest
    np.exp(odds, out=odds)
    own, odds[truth] = odds[truth], 0
    others, odds[truth] = odds.sum(axis=0), own
    odds /= own + others
    return np.sum(largest + np.log1p(others + np.expm1(-largest))), odds
