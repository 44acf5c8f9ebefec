"""What the metrics that compare the models of a hub have in common."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._errors import InputError
from rest_repro._records import Parts
from rest_repro.metrics._checks import warn
from rest_repro.metrics._linalg import Floats

# Float32 networks repeat their results to about 1e-6. Rescaling across a hub would blow that up to a ranking.
ROUND_OFF = 1e-5


def require_several(models: int, metric: str) -> None:
    if models < 2:
        raise InputError(
            f"{metric} scores models relative to each other, so it needs at least two; got {models}."
        )


def check_rescalable(models: int, metric: str) -> None:
    """Refuse one model and warn about two, for a metric that rescales its parts across the hub."""
    require_several(models, metric)
    if models == 2:
        warn(
            f"With only two models, {metric} shows which is ahead on each component, "
            "but not by how much. Add a third."
        )


def has_spread(values: Floats, scale: float) -> bool:
    """Whether values computed from numbers of size `scale` differ by more than round-off."""
    return bool(np.ptp(values) > ROUND_OFF * scale)


def part(hub: Sequence[Parts], name: str) -> Floats:
    """One measurement of every model."""
    return np.array([parts[name] for parts in hub], dtype=np.float64)


def minmax(values: Floats) -> Floats:
    """0 for the lowest and 1 for the highest. No spread gives zeros."""
    if not has_spread(values, np.abs(values).max()):
        return np.zeros(len(values))
    return (values - values.min()) / np.ptp(values)


def z_scores(values: Floats, scale: float) -> Floats:
    """No spread, among numbers of size `scale`, gives zeros."""
    if not len(values) or not has_spread(values, scale):
        return np.zeros(len(values))
    return (values - values.mean()) / values.std()


def measure_each(
    measure: Callable[[ArrayLike, ArrayLike], Parts], hub: Iterable[ArrayLike], labels: ArrayLike
) -> list[Parts]:
    """The parts of every model, from one feature matrix each."""
    if getattr(hub, "ndim", 3) != 3 or hasattr(hub, "keys"):
        raise InputError("This metric compares models: give a list with one feature matrix for each.")
    measured = []
    for number, features in enumerate(hub):
        try:
            measured.append(measure(features, labels))
        except InputError as error:
            raise InputError(f"Model {number}: {error}") from error
    return measured
