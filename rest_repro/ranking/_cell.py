"""One hub on one target under one setting: measure each model, then combine across the hub."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._records import Metric, Sample, Settings
from rest_repro._ties import places
from rest_repro.features import Execution
from rest_repro.models import ModelSpec, Weights
from rest_repro.ranking._draws import Draws
from rest_repro.ranking._measure import MeasuredModel, measure_models, score_warnings


@dataclass(frozen=True)
class HubScores:
    """One metric across the models that it applies to."""

    metric: Metric
    models: tuple[str, ...]
    values: NDArray[np.float64]
    resampled: NDArray[np.float64]  # (repeats, models)
    saturated: bool  # the metric warned that there are too few images for its values to mean much


@dataclass
class Cell:
    settings: Settings
    draws: Draws
    models: list[MeasuredModel]
    failures: dict[str, str]  # model: why it could not be measured
    scores: dict[str, HubScores] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # metric: why it has no scores
    notes: list[str] = field(default_factory=list)

    @property
    def samples(self) -> Mapping[str, Sample]:
        return self.models[0].samples if self.models else {}


def measure_cell(
    located: Sequence[tuple[ModelSpec, Weights]],
    draws: Draws,
    metrics: Sequence[Metric],
    settings: Settings,
    execution: Execution,
    *,
    resamples: int = 0,
    whole_hub: bool = False,
) -> Cell:
    """With `whole_hub`, one failing model leaves the cell without scores, since every z-score would move."""
    refusals = {metric.name: reason for metric in metrics if (reason := draws.why_not(metric))}
    usable = [metric for metric in metrics if metric.name not in refusals]
    if not usable:
        return Cell(settings, draws, [], {}, refusals=refusals)
    measured, failures = measure_models(
        located, draws, usable, settings, execution, resamples=resamples, stop_on_failure=whole_hub
    )
    if not measured or (failures and whole_hub):
        return Cell(settings, draws, [], failures, refusals=refusals)
    cell = Cell(settings, draws, measured, failures, refusals=refusals)
    cell.notes += draws.notes(cell.samples, settings)
    cell.notes += [f"{model.spec.label}: {note}" for model in measured for note in model.card.notes]
    for metric in usable:
        _combine(cell, metric)
    return cell


def _combine(cell: Cell, metric: Metric) -> None:
    every = [(model.spec, model.measurements[metric.name]) for model in cell.models]
    scored = {spec.name: measurement for spec, measurement in every if not measurement.refusal}
    if not scored:
        cell.refusals[metric.name] = every[0][1].refusal
        return
    try:
        with score_warnings() as cautions:
            values = metric.combine([measurement.parts[0] for measurement in scored.values()], cell.settings)
    except InputError as error:
        cell.refusals[metric.name] = str(error)
        return
    # Not strict: a model whose halves were refused leaves no repeat that covers the hub.
    repeats = list(zip(*(measurement.parts[1:] for measurement in scored.values()), strict=False))
    with score_warnings():
        resampled = np.array([metric.combine(parts, cell.settings) for parts in repeats])
    saturation = [warning for measurement in scored.values() for warning in measurement.warnings]
    cell.scores[metric.name] = HubScores(
        metric, tuple(scored), values, resampled.reshape(len(repeats), len(scored)), bool(saturation)
    )
    cell.notes += [
        f"{metric.label} leaves out {spec.label}: {measurement.refusal.rstrip('.')}."
        for spec, measurement in every
        if measurement.refusal
    ]
    if len(values) > 1 and (places(values) == 1).all():
        cell.notes.append(f"{metric.label} gives every model the same score: a tie, not a ranking.")
    cell.notes += [*saturation[:1], *cautions, *([metric.caveat] if metric.caveat else [])]
