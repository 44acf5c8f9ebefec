"""The accuracy to expect from one model's frozen features, and its standard error."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._errors import InputError
from rest_repro._records import Parts
from rest_repro.metrics._head import tuned_head
from rest_repro.metrics._hub import part
from rest_repro.metrics._linalg import Floats
from rest_repro.metrics._measures import BALANCED_ACCURACY, Measure, average_precisions, measure_for, recalls
from rest_repro.metrics._ridge import members_of
from rest_repro.metrics._targets import Supervised, check_supervised

_BOOTSTRAP_SAMPLES = 200
# Folds share their training images, so their errors vary more than those of independent images would.
_SHARED_TRAINING = 1.2
_CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)


def estimate(
    features: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None, *, task: str = "auto"
) -> dict[str, Any]:
    """The tuned head's cross-validated `value`, with its standard error and learning curve."""
    data = check_supervised(features, labels, groups, task, "An estimate")
    if not _can_learn(data):
        raise InputError("no class has images in two groups, or two images that are not copies")
    measure = measure_for(data.labels, data.task)
    outputs = tuned_head(data, balanced=measure is BALANCED_ACCURACY).held_out
    value, groups = measure.value(outputs, data.labels), data.groups.max() + 1
    # The Bayesian bootstrap: unlike resampling, it never leaves a class without images.
    weights = np.random.default_rng(0).exponential(size=(_BOOTSTRAP_SAMPLES, groups))[:, data.groups]
    curve = [*_learning_curve(data, measure), (len(outputs), value)]
    return {
        "value": value,
        "standard_error": _SHARED_TRAINING * measure.weighted(outputs, data.labels, weights).std(),
        "effective_size": _effective_size(data, balanced=measure is BALANCED_ACCURACY),
        "curve": np.array(curve),
        "by_target": _by_target(outputs, data),
    }


def estimated_values(hub: Sequence[Parts]) -> Floats:
    return part(hub, "value")


def _can_learn(data: Supervised) -> bool:
    if data.task != "classification":
        return bool(np.ptp(data.groups) and np.ptp(data.labels, axis=0).any())
    spread = (np.ptp(data.groups[rows]) for rows in members_of(data.labels))
    return data.labels.max() > 0 and any(spread)


def _effective_size(data: Supervised, *, balanced: bool) -> float:
    """Kish's effective sample size. Large groups and rare classes weigh more, which lowers it."""
    weights = np.bincount(data.groups, 1 / np.bincount(data.labels)[data.labels] if balanced else None)
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _by_target(outputs: Floats, data: Supervised) -> Floats:
    """In percent: the recall of each class that occurs, or the average precision of each label."""
    if data.task == "regression":
        return np.empty(0)
    each = recalls if data.task == "classification" else average_precisions
    return 100 * each(outputs, data.labels, np.ones((1, len(outputs))))[0]


def _learning_curve(data: Supervised, measure: Measure) -> list[tuple[int, float]]:
    """For each share of the groups: a head is tuned on that share, and tested on all the images."""
    points, targets = [], data.target_matrix()
    for share in _CURVE_SHARES:
        rows = _share_of_groups(data, share)
        smaller = Supervised(data.matrix[rows], data.task, data.labels[rows], data.groups[rows])
        has_all_classes = len(rows) > 1 and smaller.target_matrix().shape[1] == targets.shape[1]
        if has_all_classes and _can_learn(smaller) and np.ptp(smaller.matrix, axis=0).any():
            fitted = tuned_head(smaller, balanced=measure is BALANCED_ACCURACY)
            outputs = fitted.head.outputs(data.matrix)
            outputs[rows] = fitted.held_out
            points.append((len(rows), measure.value(outputs, data.labels)))
    return points


def _share_of_groups(data: Supervised, share: float) -> NDArray[np.intp]:
    """The rows of that share of each class's groups. A smaller share is a subset of a larger one."""
    first_rows = np.unique(data.groups, return_index=True)[1]
    strata = data.labels[first_rows] if data.task == "classification" else np.zeros_like(first_rows)
    generator = np.random.default_rng(0)
    kept = [generator.permutation(ids)[: int(np.ceil(share * len(ids)))] for ids in members_of(strata)]
    return np.flatnonzero(np.isin(data.groups, np.concatenate(kept)))
