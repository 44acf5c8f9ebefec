"""Compare models on the labels, image by image: what each one reaches, and which cannot be told apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import Parts
from rest_repro._ties import places
from rest_repro.metrics import Measure, measure_for
from rest_repro.results import Estimate, Search
from rest_repro.scoring._score import Scores

_LEVEL = 0.05
# An image's loss also enters those of its neighbours, which are predicted from it.
_SHARED_VARIANCE = 2.0
_WEAKEST = 5


@dataclass(frozen=True)
class PairedTest:
    estimates: dict[str, Estimate]
    contenders: list[str]  # the model of least loss, then those that cannot be told from it
    choices: list[str]  # the contenders that are significantly above the chance level


def compare(scores: Scores, search: Search | None) -> PairedTest | None:
    """None where the labels give no estimate."""
    samples, labels = scores.samples, scores.samples.labels
    if labels is None or not scores.estimates:
        return None
    measure, names = measure_for(labels, samples.annotations.task), list(scores.estimates)
    baseline = measure.chance_level(labels)
    bias, tried = (search.luck, len(search.entrants)) if search else (0.0, len(names))
    estimates = {
        name: _estimate(scores, parts, measure, baseline, bias) for name, parts in scores.estimates.items()
    }
    # Bonferroni's correction, since any of the models tried might pass by chance.
    lows = {name: interval(scores.estimates[name], measure, _LEVEL / tried)[0] for name in names}
    losses = np.array([scores.losses[name] for name in names])
    order = np.argsort(places(-losses.mean(axis=1)), kind="stable")
    behind = significantly_worse(losses, order[0], samples.groups.numbers, tried)
    # A model whose estimate is no lower is never called worse.
    behind &= (rank := places([estimates[name].value for name in names])) > rank[order[0]]
    contenders = [names[index] for index in order if not behind[index]]
    return PairedTest(estimates, contenders, [name for name in contenders if lows[name] > baseline])


def significantly_worse(
    losses: NDArray[np.float64], first: int, groups: NDArray[np.intp], tried: int
) -> NDArray[np.bool_]:
    """For losses (models, images): whose are above `first`'s, by a paired t-test over the groups.

    `first` was picked among `tried` models.
    """
    from scipy.special import stdtrit

    gaps, count = losses - losses[first], groups.max() + 1
    mean = gaps.mean(axis=1)
    sums = np.array([np.bincount(groups, row) for row in gaps - mean[:, None]])
    error = np.sqrt(_SHARED_VARIANCE * np.square(sums).sum(axis=1) * count / (count - 1)) / len(groups)
    # Two-sided, since the first was picked by these same losses; and Bonferroni's rule for its rivals.
    return mean > error * stdtrit(count - 1, 1 - _LEVEL / 2 / max(1, tried - 1))


def interval(parts: Parts, measure: Measure, level: float = _LEVEL) -> tuple[float, float]:
    """Wilson's for a percentage, so that no error on a few images is not taken for certainty."""
    from scipy.special import stdtrit

    value, error, count = parts["value"], parts["standard_error"], parts["effective_size"]
    t = float(stdtrit(max(count - 1, 1), 1 - level / 2))
    if not measure.percent:
        return value - t * error, min(1.0, value + t * error)
    share = min(value / 100, 1)
    if 0 < share < 1 and error > 1e-9:
        count = min(count, share * (1 - share) / (error / 100) ** 2)
    centre, scale = share + t**2 / (2 * count), 100 / (1 + t**2 / count)
    half = t * (share * (1 - share) / count + (t / (2 * count)) ** 2) ** 0.5
    return max(0.0, min(value, scale * (centre - half))), min(100.0, max(value, scale * (centre + half)))


def _estimate(scores: Scores, parts: Parts, measure: Measure, baseline: float, bias: float) -> Estimate:
    labels, names = np.asarray(scores.samples.labels), scores.samples.annotations.target_names
    occurring = np.flatnonzero(labels.any(axis=0)) if labels.ndim > 1 else np.unique(labels)
    weakest = np.argsort(parts["by_target"], kind="stable")[:_WEAKEST]
    optimism = bias * parts["standard_error"]
    parts = {**parts, "value": max(parts["value"] - optimism, 0 if measure.percent else -np.inf)}
    low, high = interval(parts, measure)
    return Estimate(
        measure=measure.name,
        value=float(parts["value"]),
        low=float(low),
        high=float(high),
        baseline=baseline,
        curve=[(int(images), float(value - optimism)) for images, value in parts["curve"]],
        weakest={names[occurring[place]]: float(parts["by_target"][place]) for place in weakest},
    )
