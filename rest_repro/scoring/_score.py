"""The score stage: measure each model, then combine the measurements across the hub."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._options import DEFAULT_METRICS
from rest_repro._records import Metric, Note, Parts
from rest_repro._store import Store
from rest_repro._ties import places
from rest_repro.features import Embeddings, Failure, Samples, model_boundary
from rest_repro.inputs import counted
from rest_repro.metrics import METRICS
from rest_repro.results import ESTIMATE
from rest_repro.scoring._estimates import Estimates, estimate, with_curve
from rest_repro.scoring._measure import Measurement, measure_model, score_warnings
from rest_repro.scoring._needs import refusals_of, roles_of

RIDGE, TRIANGLES_PRIOR = METRICS["ridge"], METRICS["triangles_prior"]
# Stands where a ranking metric would. It is measured in `_estimates`, not by these functions.
BY_ESTIMATE = replace(RIDGE, name=ESTIMATE, label="cross-validation")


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
    estimates: Estimates | None = None  # where there are labels
    named_metrics: bool = False  # they are not the default ones
    resamples: int = 0

    @property
    def samples(self) -> Samples:
        return self.embeddings.samples

    @property
    def no_estimate(self) -> str:
        """Why the labels give none."""
        if self.estimates is None or self.estimates.comparison.models:
            return ""
        return next(iter(self.estimates.refusals.values()), "")

    @property
    def by_estimate(self) -> MetricScores | None:
        """The estimates as the scores that order the models, unless the user named the metrics."""
        models = self.estimates.comparison.models if self.estimates else {}
        if not models or self.named_metrics:
            return None
        values = np.array([one.figure.value for one in models.values()])
        shifts = np.array([one.shifts for one in models.values()]).T
        return MetricScores(
            BY_ESTIMATE, tuple(models), values, (values + shifts)[: self.resamples], False, []
        )


def score(
    embeddings: Embeddings,
    metrics: Sequence[Metric],
    cache: Path,
    *,
    resamples: int = 0,
    estimated_by: str | None = "auto",
) -> Scores:
    """Each metric's scores, under the settings of the embeddings' samples.

    Args:
        resamples: On how many random halves of the images the metrics are scored again.
        estimated_by: The measure by which a linear head is cross-validated on each model, if any.
    """
    scores = measure(embeddings, metrics, cache, resamples=resamples, estimated_by=estimated_by)
    if not scores.measurements:
        return scores
    by_metric, refusals = {}, dict(scores.refusals)
    usable = [metric for metric in metrics if metric.name not in refusals]
    for metric in usable:
        try:
            by_metric[metric.name] = _combine(scores, metric, resamples)
        except InputError as error:
            refusals[metric.name] = str(error)
    return replace(
        scores,
        by_metric=by_metric,
        refusals=refusals,
        notes=_notes(scores, usable),
        named_metrics=tuple(one.name for one in metrics if one is not TRIANGLES_PRIOR) != DEFAULT_METRICS,
        resamples=resamples,
    )


def measure(
    embeddings: Embeddings,
    metrics: Sequence[Metric],
    cache: Path,
    *,
    resamples: int = 0,
    estimated_by: str | None = "auto",
) -> Scores:
    """The first half of `score`, which looks at one model at a time and fills the cache."""
    refusals = refusals_of(metrics, embeddings.samples, arrays=embeddings.are_arrays)
    usable = [metric for metric in metrics if metric.name not in refusals]
    samples = embeddings.samples.only(roles_of(usable, embeddings.samples.settings))
    # Ridge comes first by default. The estimates then test the winner, and no metric need be measured again.
    halves = 0 if usable and usable[0] is RIDGE else resamples
    store, failures, measurements = Store("measurements", cache), dict(embeddings.failures), {}
    for model in embeddings.entries:
        with model_boundary(model.name, failures):
            measurements[model.name] = measure_model(model, samples, usable, halves, store)
    embeddings, estimates = _without(replace(embeddings, samples=samples), failures), None
    if estimated_by and usable and samples.labels is not None:
        estimates = with_curve(estimate(embeddings, estimated_by, cache), embeddings, cache)
        embeddings = _without(embeddings, failures | estimates.failures)
    measurements = {name: measurements[name] for name in embeddings}
    return Scores(embeddings, measurements, refusals, estimates=estimates)


def _without(embeddings: Embeddings, failures: Mapping[str, Failure]) -> Embeddings:
    entries = [model for model in embeddings.entries if model.name not in failures]
    return replace(embeddings, entries=entries, failures=failures)


def _notes(scores: Scores, metrics: Sequence[Metric]) -> list[Note]:
    samples, notes = scores.samples, scores.samples.notes()
    # Finding copies takes time, so only where something has read the groups already.
    grouped = scores.estimates or any("groups" in metric.needs for metric in metrics)
    if grouped and samples.labels is not None and samples.groups.copies:
        copies = counted(samples.groups.copies, "is a copy or near-copy", "are copies or near-copies")
        notes.append(
            Note(f"Of the labelled images, {copies} of others. Copies always share a cross-validation fold.")
        )
    estimates = scores.estimates
    for model in scores.embeddings.entries:
        if estimates and estimates.comparison.models and (refusal := estimates.refusals.get(model.name)):
            notes.append(Note(f"{model.label} has no estimate: {refusal}."))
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
