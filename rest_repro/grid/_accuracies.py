"""Choose the accuracies that a study's scores are judged by, and the published rows that go beside them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from rest_repro import analysis, published, train
from rest_repro._errors import InputError
from rest_repro.grid._study import Hub, Study
from rest_repro.grid._truth import TrainedCell
from rest_repro.grid._verify import Verification, verification_notes, verify
from rest_repro.recording import Recorder, with_accuracies
from rest_repro.results import GroundTruthRecord, HubRecord, Manifest, MetricRecord, Results


def finished_results(study: Study, recorder: Recorder, trained: Sequence[TrainedCell]) -> Results:
    """Raises if there is nothing to show, unless an experiment can still write its published rows."""
    verified = {
        hub.name: verify(hub, recorder.described(hub.name)) for hub in study.hubs if hub.config.ground_truth
    }
    # A part of a published hub is set beside the authors' records, unless the images are the user's own.
    has_records = not _has_own_images(study) and any(
        0 < len(verified[hub.name].proofs) < len(hub.members) for hub in study.hubs if hub.name in verified
    )
    if not (recorder.verdicts or trained or study.experiment.name or (has_records and recorder.has_ranks)):
        raise recorder.nothing_measured()
    truth = study.earlier_truth
    if trained:
        truth = GroundTruthRecord.from_dict(train.describe(study.truth) | {"cells": list(trained)})
    cells = truth.details["cells"] if truth and study.judges_by_training else []
    recorder.add_notes(note for cell in cells for note in cell["notes"])
    _add_published_rows(study, recorder)
    recorder.add_notes(_notes(study, verified))
    results = recorder.results(one_ranking=study.cells == 1 and not study.experiment.name)
    accuracies = _accuracies(study, pd.DataFrame(cells), verified)
    specs = {hub.name: hub.specs for hub in study.hubs}
    users_own = not (_on_sfda(study) or study.judges_by_training)
    results = with_accuracies(results, accuracies, specs, users_own=users_own)
    if len(results.ground_truth):
        results = results.with_record(ground_truth=truth)
    hubs, experiment = dict(results.record.hubs), results.record.experiment
    hubs |= {name: replace(hubs[name], verified=found.proofs) for name, found in verified.items()}
    if has_records and "records" not in experiment.tables:
        experiment = replace(experiment, tables=[*experiment.tables, "records"])
    return results.with_record(hubs=hubs, experiment=experiment)


def _has_own_images(study: Study) -> bool:
    return any(target.kind == "folder" for target in study.targets)


def _on_sfda(study: Study) -> bool:
    """Whether any accuracies are SFDA's: by default, or since the user named them."""
    if study.ground_truth is not None:
        return published.is_published(study.ground_truth)
    return not study.judges_by_training


def _notes(study: Study, verified: Mapping[str, Verification]) -> Iterator[str]:
    for hub in study.hubs:
        if len(hub.model_labels) < len(hub.members):
            yield (
                f"hub.only runs {len(hub.model_labels)} of hub {hub.name}'s {len(hub.members)} models. "
                "ReST's scores and every tau are over that part, and cannot be compared with the whole hub's."
            )
        if hub.name not in verified or not _on_sfda(study):
            continue
        if study.has_ground_truth(hub):
            yield from verification_notes(hub, verified[hub.name], vouched_for=study.ground_truth is not None)
        elif not _has_own_images(study):
            yield "SFDA's accuracies are for the paper's data sets, such as target=cifar10 or target=paper."


def _add_published_rows(study: Study, recorder: Recorder) -> None:
    """The replayed and reported rows of an experiment, or a note if they are left out."""
    experiment, metrics = study.experiment, [metric.name for metric in study.metrics]
    if not (experiment.name or experiment.references) or not study.paper_targets:
        return
    if not _on_sfda(study):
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


def _accuracies(
    study: Study, trained: pd.DataFrame, verified: Mapping[str, Verification]
) -> dict[str, pd.DataFrame]:
    """By hub: the user's table, or else what the run trained, or else SFDA's."""
    if study.judges_by_training:
        by_hub = trained.groupby("hub", sort=False) if len(trained) else []
        return {hub: rows[["model", "target", "accuracy"]] for hub, rows in by_hub}
    if study.ground_truth is not None:
        return {hub.name: _of_those_that_run(study.ground_truth, hub) for hub in study.hubs}
    shipped = published.finetune_accuracy()
    shipped = shipped[shipped["target"].isin(study.paper_targets)]
    return {
        hub.name: _of_those_that_run(verified[hub.name].allowed(shipped), hub)
        for hub in study.hubs
        if hub.name in verified and len(shipped)
    }


def _of_those_that_run(accuracies: pd.DataFrame, hub: Hub) -> pd.DataFrame:
    """Under `hub.only`, the baselines too rank only those members."""
    left_out = {name: label for name, label in hub.members.items() if name not in hub.model_labels}
    names = {name: name for name in accuracies["model"]}
    given = published.by_own_names(names, hub.members)
    return accuracies[~accuracies["model"].isin([given[name] for name in left_out if name in given])]
