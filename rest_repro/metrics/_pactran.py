"""PACTran with a Gaussian prior, at its true minimum."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._progress import progress
from rest_repro.metrics._checks import Labelled, check_labelled, warn
from rest_repro.metrics._linalg import Floats, blocks, centring, principal_axes, squared_lengths

PRIOR_VARIANCE = 100  # summed over the feature columns
MOST_STEPS = 200
MOST_PRODUCTS = 250  # with the Hessian, in one step
# The fit ends when a step promises less than this share of the loss.
TOLERANCE = 1e-10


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
    """The least penalised risk of a softmax regression, and its probabilities (C, N), by Newton's method."""
    from scipy.special import log_softmax

    truth, centre = (data.labels, np.arange(data.rows)), centring(data.matrix)
    # The penalty is the same in every direction, so the principal axes serve as well as the columns.
    axes, squares = principal_axes(data.matrix)
    # Only the choice of a direction uses this float32 copy, so its round-off does not move the minimum.
    lengths = np.sqrt(np.append(squares + 1, data.rows))  # the last is the bias's
    units = np.full((data.rows, len(lengths)), 1 / lengths[-1], np.float32)
    for rows, block in blocks(data.matrix, centre):
        units[rows, :-1] = block @ (axes / lengths[:-1])
    penalties = np.append(np.ones(len(squares)), 0)

    def evaluate(parameters: Floats) -> tuple[float, Floats]:
        weights = parameters[:, :-1] @ axes.T
        logits = np.hstack([weights @ block.T for _, block in blocks(data.matrix, centre)])
        logs = log_softmax(logits + parameters[:, -1:], axis=0)
        return np.sum(penalties * parameters**2) / 2 - logs[truth].sum(), np.exp(logs)

    parameters = np.zeros((data.classes, len(lengths)))
    loss, probabilities = evaluate(parameters)
    with progress("PACTran", None, "step") as bar:
        for _ in range(MOST_STEPS):
            errors = probabilities.copy()
            errors[truth] -= 1
            pull = sum(errors[:, rows] @ block for rows, block in blocks(data.matrix, centre))
            gradient = np.column_stack([pull @ axes, errors.sum(axis=1)]) + penalties * parameters
            step = _newton_step(units, probabilities, penalties / lengths**2, gradient / lengths) / lengths
            gain = -np.vdot(gradient, step)
            while (trial := evaluate(parameters + step))[0] > loss - gain / 4 and gain > TOLERANCE * loss:
                step, gain = step / 2, gain / 2
            if trial[0] < loss:
                parameters, (loss, probabilities) = parameters + step, trial
            if gain <= TOLERANCE * loss:
                return loss / data.rows, probabilities
            bar.update()
    warn(f"PACTran's classifier had not converged after {MOST_STEPS} steps, so its score is approximate.")
    return loss / data.rows, probabilities


def _newton_step(
    points: NDArray[np.float32], probabilities: Floats, penalties: Floats, gradient: Floats
) -> Floats:
    """Roughly -gradient / Hessian, by conjugate gradients. The columns of `points` have length 1 or less."""
    from scipy.sparse.linalg import LinearOperator, cg

    # Each axis is scaled by a guess at its curvature, which cuts the number of products.
    scales = 1 / np.sqrt(np.mean(probabilities * (1 - probabilities)) + penalties)
    # Subnormal numbers are slow on some processors.
    shares = np.where(probabilities > 1e-20, probabilities, 0).astype(np.float32)
    likeliest = shares.argmax(axis=0), np.arange(len(points))

    def hessian_times(scaled: Floats) -> Floats:
        direction = scaled.reshape(gradient.shape) * scales
        changes = direction.astype(np.float32) @ points.T
        changes -= changes[likeliest]  # or the next line would cancel where a probability is nearly 1
        changes -= np.einsum("cn,cn->n", shares, changes)
        return (((shares * changes) @ points + penalties * direction) * scales).ravel()

    hessian = LinearOperator((gradient.size, gradient.size), hessian_times, dtype=float)
    # Moving all classes alike changes no probability, so the gradient in that direction is round-off.
    downhill = (gradient.mean(axis=0) - gradient) * scales
    scaled, _ = cg(hessian, downhill.ravel(), rtol=0.2, maxiter=MOST_PRODUCTS)
    return scaled.reshape(gradient.shape) * scales
