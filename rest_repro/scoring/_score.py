"""Score one hub on one target: measure each model, then combine the measurements across the hub."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._records import Metric
from rest_repro._store import Store
from rest_repro._ties import places
from rest_repro.features import Embedded, EmbeddedModel, Samples, model_boundary
from rest_repro.scoring._measure import Measurement, measure_model, score_warnings


@dataclass(frozen=True)
class MetricScores:
    """One metric across the models that it applies to."""

    metric: Metric
    models: tuple[str, ...]
    values: NDArray[np.float64]
    resampled: NDArray[np.float64]  # (halves, models)
    saturated: bool  # the metric warned that there are too few images for its values to mean much


@dataclass
class HubScores:
    samples: Samples
    models: list[EmbeddedModel]  # those that were measured
    measurements: Mapping[str, Mapping[str, Measurement]]  # by model and metric
    failures: dict[str, str]  # the other models, and why they were left out
    by_metric: dict[str, MetricScores] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # the other metrics, and why they have no scores
    notes: list[str] = field(default_factory=list)


def measure_hub(embedded: Embedded, metrics: Sequence[Metric], resamples: int, cache: Path) -> HubScores:
    """The first step alone, which looks at one model at a time and fills the cache."""
    store, failures, measurements = Store("measurements", cache), dict(embedded.failures), {}
    for model in embedded.models:
        with model_boundary(model.name, failures):
            measurements[model.name] = measure_model(model, embedded.samples, metrics, resamples, store)
    measured = [model for model in embedded.models if model.name in measurements]
    return HubScores(embedded.samples, measured, measurements, failures)


def score_hub(hub: HubScores, metrics: Sequence[Metric]) -> None:
    """The second step: give a measured hub its scores. Only this one reads alpha and gamma."""
    hub.notes += hub.samples.notes()
    hub.notes += [f"{model.label}: {note}" for model in hub.models if model.card for note in model.card.notes]
    for metric in metrics:
        _combine(hub, metric)


def _combine(hub: HubScores, metric: Metric) -> None:
    settings = hub.samples.settings
    every = [(model, hub.measurements[model.name][metric.name]) for model in hub.models]
    scored = {model.name: measurement for model, measurement in every if not measurement.refusal}
    if not scored:
        hub.refusals[metric.name] = every[0][1].refusal
        return
    try:
        with score_warnings() as cautions:
            values = metric.combine([measurement.parts[0] for measurement in scored.values()], settings)
    except InputError as error:
        hub.refusals[metric.name] = str(error)
        return
    # Not strict: a model whose halves were refused leaves no half that covers the hub.
    halves = list(zip(*(measurement.parts[1:] for measurement in scored.values()), strict=False))
    with score_warnings():
        resampled = np.array([metric.combine(parts, settings) for parts in halves])
    saturation = [warning for measurement in scored.values() for warning in measurement.warnings]
    hub.by_metric[metric.name] = MetricScores(
        metric, tuple(scored), values, resampled.reshape(len(halves), len(scored)), bool(saturation)
    )
    hub.notes += [
        f"{metric.label} leaves out {model.label}: {measurement.refusal.rstrip('.')}."
        for model, measurement in every
        if measurement.refusal
    ]
    if len(values) > 1 and (places(values) == 1).all():
        hub.notes.append(f"{metric.label} gives every model the same score: a tie, not a ranking.")
    hub.notes += [*saturation[:1], *cautions, *([metric.caveat] if metric.caveat else [])]
