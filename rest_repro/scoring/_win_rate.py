"""Whether a metric's first place holds when the images are resampled."""

import numpy as np
from numpy.typing import NDArray

from rest_repro._ties import places
from rest_repro.scoring._score import MetricScores

# A model that comes first in fewer of the resampled halves than this is not called the winner.
_CLEAR_SHARE = 0.8
# A model that comes first in at least this share is still a contender.
_CONTENDER_SHARE = 0.1


def win_rates(scores: MetricScores) -> dict[str, float]:
    """How often each model comes first. Tied models share the place."""
    first = np.array([places(values) == 1 for values in scores.resampled])
    shares = (first / first.sum(axis=1, keepdims=True)).mean(axis=0)
    return dict(zip(scores.models, shares.tolist(), strict=True))


def best_of(models: tuple[str, ...], values: NDArray[np.float64]) -> list[str]:
    return [models[index] for index in np.flatnonzero(places(values) == 1)]


def contenders_of(scores: MetricScores) -> list[str]:
    """The top model, and those that a tie or resampling does not separate from it."""
    best = best_of(scores.models, scores.values)
    if not len(scores.resampled):
        return best
    share, value = win_rates(scores), dict(zip(scores.models, scores.values, strict=True))
    if sum(share[name] for name in best) >= _CLEAR_SHARE:
        return best
    rivals = sorted(set(scores.models) - set(best), key=lambda name: (-share[name], -value[name], name))
    return [*best, rivals[0], *(name for name in rivals[1:] if share[name] >= _CONTENDER_SHARE)]
