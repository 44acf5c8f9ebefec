"""Score one hub on one target: measure each model, then combine the measurements across the hub."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._records import Metric, Parts
from rest_repro._store import Store
from rest_repro._ties import places
from rest_repro.features import Embedded, EmbeddedModel, Samples, model_boundary
from rest_repro.metrics import ESTIMATE, METRICS
from rest_repro.results import Search
from rest_repro.scoring._measure import Measurement, measure_model, score_warnings

RIDGE = METRICS["ridge"]
# Its losses compare the models whichever metrics were asked for. No user's function can have this name.
_UNASKED_RIDGE = replace(RIDGE, name="(ridge)")


@dataclass(frozen=True)
class MetricScores:
    """One metric across the models that it applies to."""

    metric: Metric
    models: tuple[str, ...]
    values: NDArray[np.float64]
    resampled: NDArray[np.float64]  # (halves, models)
    saturated: bool  # the metric warned that there are too few images for its values to mean much
    notes: list[str]


@dataclass
class HubScores:
    samples: Samples
    models: list[EmbeddedModel]  # those that were measured
    measurements: Mapping[str, Mapping[str, Measurement]]  # by model and metric
    failures: dict[str, str]  # the other models, and why they were left out
    by_metric: dict[str, MetricScores] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # the other metrics, and why they have no scores
    notes: list[str] = field(default_factory=list)
    resamples: int = 0
    # By model, where there are labels: the parts of its estimate, and ridge's loss on each image.
    estimates: dict[str, Parts] = field(default_factory=dict)
    losses: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    no_estimate: str = ""  # why the labels give none
    search: Search | None = None  # that picked these models


def measure_hub(
    embedded: Embedded, metrics: Sequence[Metric], resamples: int, cache: Path, *, estimate: bool = False
) -> HubScores:
    """The first step alone, which looks at one model at a time and fills the cache."""
    # Where ridge leads, its losses test the winner, and no metric need be measured again.
    halves = 0 if metrics and metrics[0] is RIDGE else resamples
    if estimate and metrics and embedded.samples.labels is not None:
        metrics = [*metrics, ESTIMATE, *([] if RIDGE in metrics else [_UNASKED_RIDGE])]
    store, failures, measurements = Store("measurements", cache), dict(embedded.failures), {}
    for model in embedded.models:
        with model_boundary(model.name, failures):
            measurements[model.name] = measure_model(model, embedded.samples, metrics, halves, store)
    measured = [model for model in embedded.models if model.name in measurements]
    return HubScores(embedded.samples, measured, measurements, failures, resamples=resamples)


def score_hub(hub: HubScores, metrics: Sequence[Metric]) -> None:
    """The second step: give a measured hub its scores. Only this one reads alpha and gamma."""
    _collect_estimates(hub)
    samples = hub.samples
    hub.notes += samples.notes()
    if hub.estimates or any("groups" in metric.needs for metric in metrics):
        hub.notes += samples.copies_note()
    hub.notes += [f"{model.label}: {note}" for model in hub.models if model.card for note in model.card.notes]
    for metric in metrics:
        _combine(hub, metric)


def _collect_estimates(hub: HubScores) -> None:
    refusal = ""
    for model in hub.models:
        measured = hub.measurements[model.name]
        if estimate := measured.get(ESTIMATE.name):
            ridge = measured.get(_UNASKED_RIDGE.name) or measured[RIDGE.name]
            if estimate.parts and ridge.parts:
                hub.estimates[model.name], hub.losses[model.name] = (
                    estimate.parts[0],
                    ridge.parts[0]["losses"],
                )
            refusal = estimate.refusal or ridge.refusal or refusal
    hub.no_estimate = "" if hub.estimates else refusal.rstrip(".")


def _halves_of_losses(hub: HubScores, scored: Mapping[str, Measurement]) -> list[list[Parts]]:
    """Ridge's halves are taken from its losses, a group's images together."""
    units, generator = hub.samples.units.numbers, np.random.default_rng(hub.samples.settings.seed)
    halves = (generator.permutation(units.max() + 1)[units] % 2 == 0 for _ in range(hub.resamples))
    return [[{"losses": one.parts[0]["losses"][half]} for one in scored.values()] for half in halves]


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
    halves: Sequence[Sequence[Parts]] = list(zip(*(one.parts[1:] for one in scored.values()), strict=False))
    if metric is RIDGE:
        halves = _halves_of_losses(hub, scored)
    resampled = np.empty(0)
    with score_warnings(), suppress(InputError):  # a user's code may not take half of the images
        resampled = np.array([metric.combine(parts, settings) for parts in halves])
    saturation = [warning for measurement in scored.values() for warning in measurement.warnings]
    notes = [
        f"{metric.label} leaves out {model.label}: {measurement.refusal.rstrip('.')}."
        for model, measurement in every
        if measurement.refusal
    ]
    if len(values) > 1 and (places(values) == 1).all():
        notes.append(f"{metric.label} gives every model the same score: a tie, not a ranking.")
    notes += [*saturation[:1], *cautions, *([metric.caveat] if metric.caveat else [])]
    hub.by_metric[metric.name] = MetricScores(
        metric, tuple(scored), values, resampled.reshape(-1, len(scored)), bool(saturation), notes
    )
    hub.notes += notes
