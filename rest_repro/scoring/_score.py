"""The score stage: measure each model, then combine the measurements across the hub."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._records import Metric, Note, Parts
from rest_repro._store import Store
from rest_repro._ties import places
from rest_repro.features import Embeddings, Samples, model_boundary
from rest_repro.inputs import counted
from rest_repro.metrics import ESTIMATE, METRICS
from rest_repro.scoring._measure import Measurement, measure_model, score_warnings
from rest_repro.scoring._needs import refusals_of, roles_of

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


@dataclass(frozen=True)
class Scores:
    embeddings: Embeddings  # of the models that were measured, with the others among its failures
    measurements: Mapping[str, Mapping[str, Measurement]]  # by model and metric
    refusals: Mapping[str, str]  # the metrics that have no scores, and why
    by_metric: Mapping[str, MetricScores] = field(default_factory=dict)
    notes: Sequence[Note] = ()  # on the samples and the models. Each metric's are with its scores
    # By model, where there are labels: the parts of its estimate, and ridge's loss on each image.
    estimates: Mapping[str, Parts] = field(default_factory=dict)
    losses: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    no_estimate: str = ""  # why the labels give none

    @property
    def samples(self) -> Samples:
        return self.embeddings.samples


def score(
    embeddings: Embeddings,
    metrics: Sequence[Metric],
    cache: Path,
    *,
    resamples: int = 0,
    estimate: bool = True,
    whole_hub: bool = False,
) -> Scores:
    """Each metric's scores, under the settings of the embeddings' samples.

    Args:
        resamples: On how many random halves of the images the metrics are scored again.
        estimate: Whether to cross-validate a linear head on each model too, where there are labels.
        whole_hub: Whether to score nothing once a model has failed, since every z-score would move.
    """
    scores = measure(embeddings, metrics, cache, resamples=resamples, estimate=estimate, whole_hub=whole_hub)
    if not scores.measurements or (whole_hub and scores.embeddings.failures):
        return scores
    by_metric, refusals = {}, dict(scores.refusals)
    usable = [metric for metric in metrics if metric.name not in refusals]
    for metric in usable:
        try:
            by_metric[metric.name] = _combine(scores, metric, resamples)
        except InputError as error:
            refusals[metric.name] = str(error)
    scores = _with_estimates(scores)
    return replace(scores, by_metric=by_metric, refusals=refusals, notes=_notes(scores, usable))


def measure(
    embeddings: Embeddings,
    metrics: Sequence[Metric],
    cache: Path,
    *,
    resamples: int = 0,
    estimate: bool = False,
    whole_hub: bool = False,
) -> Scores:
    """The first half of `score`, which looks at one model at a time and fills the cache."""
    refusals = refusals_of(metrics, embeddings.samples, arrays=embeddings.are_arrays)
    usable = [metric for metric in metrics if metric.name not in refusals]
    samples = embeddings.samples.only(roles_of(usable, embeddings.samples.settings))
    if whole_hub and embeddings.failures:
        usable = []
    # Where ridge is the ranking metric, its losses test the winner, and no metric need be measured again.
    halves = 0 if usable and usable[0] is RIDGE else resamples
    if estimate and usable and samples.labels is not None:
        usable += [ESTIMATE] if RIDGE in usable else [ESTIMATE, _UNASKED_RIDGE]
    store, failures, measurements = Store("measurements", cache), dict(embeddings.failures), {}
    for model in embeddings.entries:
        with model_boundary(model.name, failures):
            measurements[model.name] = measure_model(model, samples, usable, halves, store)
    measured = [model for model in embeddings.entries if model.name in measurements]
    return Scores(
        replace(embeddings, samples=samples, entries=measured, failures=failures), measurements, refusals
    )


def _with_estimates(scores: Scores) -> Scores:
    estimates, losses, refusal = {}, {}, ""
    for name, measured in scores.measurements.items():
        if estimate := measured.get(ESTIMATE.name):
            ridge = measured.get(_UNASKED_RIDGE.name) or measured[RIDGE.name]
            if estimate.parts and ridge.parts:
                estimates[name], losses[name] = estimate.parts[0], ridge.parts[0]["losses"]
            refusal = estimate.refusal or ridge.refusal or refusal
    return replace(
        scores, estimates=estimates, losses=losses, no_estimate="" if estimates else refusal.rstrip(".")
    )


def _notes(scores: Scores, metrics: Sequence[Metric]) -> list[Note]:
    samples, notes = scores.samples, scores.samples.notes()
    # Finding copies takes time, so only where something has read the groups already.
    grouped = scores.estimates or any("groups" in metric.needs for metric in metrics)
    if grouped and samples.labels is not None and samples.groups.copies:
        copies = counted(samples.groups.copies, "is a copy or near-copy", "are copies or near-copies")
        notes.append(
            Note(f"Of the labelled images, {copies} of others. Copies always share a cross-validation fold.")
        )
    for model in scores.embeddings.entries:
        notes += [Note(f"{model.label}: {note}") for note in model.card.notes]
        if model.card.penultimate and not model.card.classifier:
            notes.append(Note(f"{model.label}: It is scored without a trained classifier.", minor=True))
    return notes


def _combine(scores: Scores, metric: Metric, resamples: int) -> MetricScores:
    """Only this step reads alpha and gamma."""
    settings = scores.samples.settings
    every = [(model, scores.measurements[model.name][metric.name]) for model in scores.embeddings.entries]
    scored = {model.name: measurement for model, measurement in every if not measurement.refusal}
    if not scored:
        raise InputError(every[0][1].refusal)
    with score_warnings() as cautions:
        values = metric.combine([measurement.parts[0] for measurement in scored.values()], settings)
    # Not strict: a model whose halves were refused leaves no half that covers the hub.
    halves: Sequence[Sequence[Parts]] = list(zip(*(one.parts[1:] for one in scored.values()), strict=False))
    if metric is RIDGE:
        halves = _halves_of_losses(scores.samples, scored, resamples)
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
    notes += [*saturation[:1], *cautions]
    if metric.caveat:
        notes.append(metric.caveat)
    return MetricScores(
        metric, tuple(scored), values, resampled.reshape(-1, len(scored)), bool(saturation), notes
    )


def _halves_of_losses(samples: Samples, scored: Mapping[str, Measurement], count: int) -> list[list[Parts]]:
    """Ridge's halves are taken from its losses, a group's images together."""
    groups, generator = samples.groups.numbers, np.random.default_rng(samples.settings.seed)
    halves = (generator.permutation(groups.max() + 1)[groups] % 2 == 0 for _ in range(count))
    return [[{"losses": one.parts[0]["losses"][half]} for one in scored.values()] for half in halves]
