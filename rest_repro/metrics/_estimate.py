"""The accuracy to expect from one model's frozen features, and how sure that figure is."""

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

_WEIGHTINGS = 200
# Folds share their training images, so their errors vary more than those of independent images would.
_SHARED_TRAINING = 1.2
_CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)


def estimate(
    features: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None, *, task: str = "auto"
) -> dict[str, Any]:
    """The tuned head's cross-validated `value`, with all that an interval and a report need beside it."""
    data = check_supervised(features, labels, groups, task, "An estimate")
    if not _can_learn(data):
        raise InputError("no class has images in two groups, or two images that are not copies")
    measure = measure_for(data.labels, data.task)
    outputs = tuned_head(data, balanced=measure is BALANCED_ACCURACY).held_out
    value, units = measure.value(outputs, data.labels), data.units.max() + 1
    # The Bayesian bootstrap: weights, unlike draws, never leave a class without images.
    weightings = np.random.default_rng(0).exponential(size=(_WEIGHTINGS, units))[:, data.units]
    curve = [*_smaller_samples(data, measure), (len(outputs), value)]
    return {
        "value": value,
        "standard_error": _SHARED_TRAINING * measure.weighted(outputs, data.labels, weightings).std(),
        "effective_size": _effective_units(data, balanced=measure is BALANCED_ACCURACY),
        "curve": np.array(curve),
        "by_target": _by_target(outputs, data),
    }


def estimated_values(hub: Sequence[Parts]) -> Floats:
    return part(hub, "value")


def _can_learn(data: Supervised) -> bool:
    if data.task != "classification":
        return bool(np.ptp(data.units) and np.ptp(data.labels, axis=0).any())
    spread = (np.ptp(data.units[rows]) for rows in members_of(data.labels))
    return data.labels.max() > 0 and any(spread)


def _effective_units(data: Supervised, *, balanced: bool) -> float:
    """Kish's count: large groups, and the images of a rare class, weigh more and so count as fewer."""
    weights = np.bincount(data.units, 1 / np.bincount(data.labels)[data.labels] if balanced else None)
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _by_target(outputs: Floats, data: Supervised) -> Floats:
    """For each class or tag that occurs: its recall, or its average precision."""
    if data.task == "regression":
        return np.empty(0)
    each = recalls if data.task == "classification" else average_precisions
    return each(outputs, data.labels, np.ones((1, len(outputs))))[0]


def _smaller_samples(data: Supervised, measure: Measure) -> list[tuple[int, float]]:
    """The learning curve: a head is tuned on a share of the units, and tested on all the images."""
    points, targets = [], data.target_matrix()
    for share in _CURVE_SHARES:
        rows = _share_of_units(data, share)
        smaller = Supervised(data.matrix[rows], data.task, data.labels[rows], data.units[rows])
        whole = len(rows) > 1 and smaller.target_matrix().shape[1] == targets.shape[1]
        if whole and _can_learn(smaller) and np.ptp(smaller.matrix, axis=0).any():
            head = tuned_head(smaller, balanced=measure is BALANCED_ACCURACY)
            outputs = head.outputs(data.matrix)
            outputs[rows] = head.held_out
            points.append((len(rows), measure.value(outputs, data.labels)))
    return points


def _share_of_units(data: Supervised, share: float) -> NDArray[np.intp]:
    """The rows of that share of each class's units. A smaller share is part of a larger."""
    first_rows = np.unique(data.units, return_index=True)[1]
    strata = data.labels[first_rows] if data.task == "classification" else np.zeros_like(first_rows)
    generator = np.random.default_rng(0)
    kept = [generator.permutation(units)[: int(np.ceil(share * len(units)))] for units in members_of(strata)]
    return np.flatnonzero(np.isin(data.units, np.concatenate(kept)))
