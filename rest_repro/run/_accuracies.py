"""Choose the accuracies that a study's scores are judged by, and the published rows that go beside them."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import pandas as pd

from rest_repro import analysis, models, published
from rest_repro._errors import InputError
from rest_repro.features import imagenet_accuracy
from rest_repro.results import HubRecord, Manifest, MetricRecord, Results, manifest_of
from rest_repro.run._study import Study


def published_tables(study: Study) -> tuple[dict[str, list[dict[str, Any]]], list[str]]:
    """The replayed and reported rows of an experiment by table, and a note if they are left out."""
    experiment = study.experiment
    if not (experiment.name or experiment.references) or not study.paper_targets:
        return {}, []
    if study.ground_truth is not None or study.trains:
        return {}, ["Published numbers rest on SFDA's accuracies, so they are not set beside yours."]
    tables: dict[str, list[dict[str, Any]]] = defaultdict(list)
    metrics = [metric.name for metric in study.metrics]
    for hub in study.hubs:
        found = analysis.published_rows(
            hub.name, study.paper_targets, metrics, hub.variants, experiment.references
        )
        for name, rows in found.items():
            tables[name] += rows
    return tables, []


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


def with_accuracies(results: Results, study: Study, trained: pd.DataFrame) -> Results:
    """`results` with their agreement, and with its table unless the study names what it wants written."""
    measured, hubs = manifest_of(results).models, {hub.name: hub for hub in study.hubs}

    def facts(hub: str, name: str) -> tuple[int | None, float | None]:
        record, embedded = measured.get(hub, {}).get(name), hubs[hub].embedded
        if embedded:
            accuracies = {model.name: model.imagenet_accuracy for model in embedded.models}
            return record.parameters if record else None, accuracies.get(name)
        spec = next(spec for spec in hubs[hub].specs if spec.name == name)
        return record.parameters if record else models.parameter_count(spec), imagenet_accuracy(spec)

    own_table = study.ground_truth is not None
    if tables := _accuracies(study, trained):
        results = analysis.join_ground_truth(results, tables, facts=facts, explain=own_table)
    manifest = manifest_of(results)
    if not (manifest.experiment.tables or manifest.experiment.figures) and (
        own_table or len(results.agreement)
    ):
        manifest.experiment.tables = ["agreement"]
    return replace(results, manifest=manifest.to_dict())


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
    return {hub.name: shipped for hub in study.hubs if hub.has_published_accuracy and len(shipped)}
