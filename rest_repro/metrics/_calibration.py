"""Turn a head's outputs into the logits of honest probabilities, without changing any order."""

import numpy as np
from numpy.typing import NDArray

from rest_repro.metrics._linalg import Floats

_MOST_ROWS = 5000  # are plenty for one temperature
# Of a scale, times the spread of the outputs. Above zero, so that the order survives even at chance.
_LEAST, _MOST = 0.02, 200.0


def calibration(
    outputs: Floats, targets: NDArray[np.bool_], task: str, weights: Floats
) -> tuple[Floats, Floats]:
    """A scale and a shift for each output, of least log-loss on images that the head has not learnt.

    Classes share one temperature (Guo et al., 2017), so the predicted class stays. In a multi-label task
    each label has its own scale and shift (Platt, 1999), so its average precision stays. As in Platt's
    method, the targets are smoothed, since a few images without a mistake do not show certainty.
    """
    width = outputs.shape[1]
    if task == "multilabel":
        lines = [_platt(outputs[:, label], targets[:, label], weights) for label in range(width)]
        return np.array([scale for scale, _ in lines]), np.array([shift for _, shift in lines])
    rows = np.random.default_rng(0).permutation(len(outputs))[:_MOST_ROWS]
    return np.full(width, _inverse_temperature(outputs[rows], targets[rows], weights[rows])), np.zeros(width)


def _inverse_temperature(outputs: Floats, targets: NDArray[np.bool_], weights: Floats) -> float:
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    centred = outputs - outputs.mean(axis=1, keepdims=True)
    spread, doubt = centred.std() or 1.0, 1 / (len(outputs) + 2)
    # The outputs sum to zero, so the mean of the wrong classes' follows from the right one's.
    aimed = centred[targets] * (1 - doubt - doubt / max(1, outputs.shape[1] - 1))

    def loss(logarithm: float) -> float:
        scale = np.exp(logarithm) / spread
        return float(weights @ (logsumexp(scale * centred, axis=1) - scale * aimed))

    return float(np.exp(minimize_scalar(loss, bounds=np.log([_LEAST, _MOST])).x) / spread)


def _platt(outputs: Floats, present: NDArray[np.bool_], weights: Floats) -> tuple[float, float]:
    from scipy.optimize import minimize
    from scipy.special import expit

    centre, spread, shares = outputs.mean(), outputs.std() or 1.0, weights / weights.sum()
    standard, positives = (outputs - centre) / spread, present.sum()
    aimed = np.where(present, (positives + 1) / (positives + 2), 1 / (len(present) - positives + 2))

    def loss(line: Floats) -> tuple[float, Floats]:
        logits = line[0] * standard + line[1]
        errors = shares * (expit(logits) - aimed)
        return shares @ (np.logaddexp(0, logits) - aimed * logits), np.array(
            [errors @ standard, errors.sum()]
        )

    slope, intercept = minimize(loss, [1, 0], jac=True, bounds=[(_LEAST, _MOST), (None, None)], tol=1e-12).x
    return slope / spread, intercept - slope * centre / spread
