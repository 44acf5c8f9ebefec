"""Choose the accuracies that a study's scores are judged by, and the published rows that go beside them."""

from collections.abc import Sequence

import pandas as pd

from rest_repro import analysis, published, train
from rest_repro._errors import InputError
from rest_repro.grid._study import Study
from rest_repro.grid._truth import TrainedCell
from rest_repro.recording import Recorder, with_accuracies
from rest_repro.results import GroundTruthRecord, HubRecord, Manifest, MetricRecord, Results


def finished_results(study: Study, recorder: Recorder, trained: Sequence[TrainedCell]) -> Results:
    """Raises if there is nothing to show, unless an experiment can still write its published rows."""
    if not (recorder.verdicts or trained or study.experiment.name):
        raise recorder.nothing_measured()
    _add_published_rows(study, recorder)
    results = recorder.results(one_ranking=study.cells == 1 and not study.experiment.name)
    if trained:
        truth = GroundTruthRecord.from_dict(train.describe(study.truth) | {"cells": list(trained)})
        results = results.with_record(ground_truth=truth)
    accuracies, specs = _accuracies(study, pd.DataFrame(trained)), {hub.name: hub.specs for hub in study.hubs}
    return with_accuracies(results, accuracies, specs, users_own=study.ground_truth is not None)


def _add_published_rows(study: Study, recorder: Recorder) -> None:
    """The replayed and reported rows of an experiment, or a note if they are left out."""
    experiment, metrics = study.experiment, [metric.name for metric in study.metrics]
    if not (experiment.name or experiment.references) or not study.paper_targets:
        return
    if study.ground_truth is not None or study.trains:
        recorder.add_notes(["Published numbers rest on SFDA's accuracies, so they are not set beside yours."])
        return
    for hub in study.hubs:
        rows = analysis.published_rows(
            hub.name, study.paper_targets, metrics, hub.variants, experiment.references
        )
        recorder.add_rows(rows)


def check_choices(study: Study) -> None:
    """A mistyped row or column is refused before the work, and not after it."""
    if study.experiment.lower_is_better:
        raise InputError("experiment.lower_is_better is for scores=FILE. Let a metric negate its own score.")
    analysis.Choice(
        Manifest(
            experiment=study.experiment,
            hubs={hub.name: HubRecord({}) for hub in study.hubs},
            targets=[target.name for target in study.targets],
            metrics={metric.name: MetricRecord(metric.label) for metric in study.metrics},
        )
    )


def _accuracies(study: Study, trained: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By hub: the user's table, or else what the run trained, or else SFDA's."""
    if study.ground_truth is not None:
        return {hub.name: study.ground_truth for hub in study.hubs}
    if study.trains:
        by_hub = trained.groupby("hub", sort=False) if len(trained) else []
        return {hub: rows[["model", "target", "accuracy"]] for hub, rows in by_hub}
    if not study.paper_targets:
        return {}
    shipped = published.finetune_accuracy()
    shipped = shipped[shipped["target"].isin(study.paper_targets)]
    return {hub.name: shipped for hub in study.hubs if hub.config.ground_truth and len(shipped)}
