"""SFDA, as its authors released it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rest_repro.metrics._blas import add_cross_products, add_gram, symmetric_times, times
from rest_repro.metrics._checks import Labelled, check_labelled, warn
from rest_repro.metrics._discriminant import SMALLEST_SHRINKAGE, ClassModel, Scatter
from rest_repro.metrics._linalg import Floats, class_sums, softmax, triangular_factor, true_class

POWER_STEPS = 7


def sfda(features: ArrayLike, labels: ArrayLike) -> float:
    """The mean probability of the true class under a regularised Fisher discriminant, after ConfMix.

    Paper: Shao et al., "Not All Models Are Equal: Predicting Model Transferability in a Self-challenging
        Fisher Space", ECCV 2022.
    Formula: mean_n P'(y_n | x'_n). P is the posterior of linear discriminant analysis with covariance
        shrink(S_W, l), for l = exp(-5 x the largest eigenvalue of S_W). ConfMix gives x' = w x + (1 - w) o,
        where w is softmax(P) at the true class and o the mean of the other classes' means. P' is P refitted
        on x'.
    Shapes: features (N, D), labels (N,) -> a float from 0 to 1.

    >>> from sklearn.datasets import load_iris
    >>> round(sfda(*load_iris(return_X_y=True)), 3)
    0.876
    """
    data = check_labelled(features, labels, "SFDA")
    warn_if_saturated(data, "SFDA")
    dimension, start = data.columns, np.ones(data.columns)
    if 2 * data.rows < dimension:
        # A rotation changes nothing, and few rows span few dimensions.
        rotated = triangular_factor(np.vstack([data.matrix, start], dtype=np.float64).T).T
        data, start = replace(data, matrix=rotated[:-1]), rotated[-1]
    model = ClassModel(data, dimension)
    return mixed_score(model, adaptive_shrinkage(model.scatter.within, start))


def warn_if_saturated(data: Labelled, metric: str) -> None:
    if data.rows < data.columns + data.classes:
        warn(
            f"{metric} saturates with fewer samples than feature columns plus classes: its discriminant can "
            "then fit any labels, and the probability of the true class tends to 1. Use more samples."
        )


def adaptive_shrinkage(within: Floats, start: Floats) -> float:
    """exp(-5 x the largest eigenvalue), which the released code estimates by a few power steps."""
    vector, length = start, 0.0
    for _ in range(POWER_STEPS):
        vector = symmetric_times(within, vector)
        length = float(np.linalg.norm(vector))
        if not length:
            break
        vector /= length
    return max(float(np.exp(-5 * length)), SMALLEST_SHRINKAGE)


def mixed_score(model: ClassModel, shrinkage: float) -> float:
    """The score after ConfMix, without forming the mixed rows.

    With r a row's residual, m its class mean and o the mean of the other classes' means, the mixed row is
    o + w (m - o) + w r.
    """
    data, means = model.data, model.scatter.means
    others = (means.sum(axis=0) - means) / (data.classes - 1)
    confidence, mixed, centre = _mix(model, shrinkage, others)
    weights, biases = mixed.discriminant(shrinkage)
    at_others, along_gaps = times(others - centre, weights) + biases, times(means - others, weights)
    total = 0.0
    for rows, residuals in model.residuals():
        labels = data.labels[rows]
        logits = at_others[labels] + confidence[rows, None] * (times(residuals, weights) + along_gaps[labels])
        total += true_class(softmax(logits), labels).sum()
    return float(total / data.rows)


def _mix(model: ClassModel, shrinkage: float, others: Floats) -> tuple[Floats, Scatter, Floats]:
    """Each row's weight w, and the scatter and overall mean of the mixed rows."""
    data, scatter = model.data, model.scatter
    confidence, within = np.empty(data.rows), np.zeros(scatter.within.shape)
    sums, weighted_sums = np.zeros((2, data.classes, data.columns))
    for rows, block, probabilities in model.posteriors(shrinkage):
        labels = data.labels[rows]
        # A second softmax, of probabilities, is what the released code does.
        confidence[rows] = true_class(softmax(probabilities), labels)
        block *= confidence[rows, None]
        add_gram(within, block, 1 / data.rows)
        sums += class_sums(block, labels, data.classes)
        weighted_sums += class_sums(block, labels, data.classes, confidence[rows])

    # About its new class mean a row is (w r - mean of w r) + (w - mean of w) (m - o). The Gram product of
    # w r is above; the rest has rank at most 3C.
    gaps, offsets = scatter.means - others, sums / data.counts[:, None]
    mean_confidence = np.bincount(data.labels, confidence) / data.counts
    spread = np.bincount(data.labels, (confidence - mean_confidence[data.labels]) ** 2)
    cross = weighted_sums - mean_confidence[:, None] * sums + spread[:, None] * gaps / 2
    add_cross_products(within, cross, gaps, 1 / data.rows)
    add_gram(within, sums / np.sqrt(data.counts)[:, None], -1 / data.rows)

    means = others + mean_confidence[:, None] * gaps + offsets
    centre = np.average(means, axis=0, weights=scatter.shares)
    return confidence, replace(scatter, means=means - centre, within=within), centre
