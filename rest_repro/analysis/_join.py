"""Set a run's scores against accuracies, once everything is measured."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, REPLAYED, ModelCard
from rest_repro.analysis import _baselines as baselines
from rest_repro.analysis._agreement import Record, agreement_row
from rest_repro.results import Manifest, MetricRecord, Results, make_table

# Takes a hub and a model's name.
CardOf = Callable[[str, str], ModelCard]


class Elsewhere(NamedTuple):
    """Where scores that this program did not measure come from, and their accuracies."""

    scores: str
    accuracies: str


def join_ground_truth(
    results: Results,
    tables: Mapping[str, pd.DataFrame],
    *,
    card_of: CardOf,
    explain: bool = True,
    elsewhere: Elsewhere | None = None,
) -> Results:
    """`results` with the accuracies, the agreement of each measured ranking, and the free baselines.

    `tables` holds rows of model, target and accuracy for each hub that has any, under the names that their
    author used. With `explain`, names that match nothing are listed in the notes. `card_of` is asked only
    about hubs in which two models have an accuracy on one target.

    Agreement rows that `results` holds already, the published ones, go between the measured rows and the
    baselines'. With `elsewhere`, the replayed scores are judged in place of the measured ones.
    """
    manifest = deepcopy(results.record)
    truth: list[Record] = []
    free: list[Record] = []
    notes: list[str] = []
    for hub, table in tables.items():
        matched, unmatched = published.match_ground_truth(table, manifest.hubs[hub].models, manifest.targets)
        truth += matched.assign(hub=hub).to_dict("records")
        notes += unmatched if explain else []
        if matched["target"].duplicated().any():
            free += _add_baselines(manifest, hub, table, matched, card_of, elsewhere)
    manifest.notes = list(dict.fromkeys([*notes, *manifest.notes]))
    ground_truth = make_table("ground_truth", truth)
    scores = results.scores[results.scores["origin"] == (REPLAYED if elsewhere else MEASURED)]
    judged = _judged_rows(scores.assign(reference=elsewhere.scores if elsewhere else ""), ground_truth)
    rows = [*judged, *results.agreement.to_dict("records"), *free]
    return replace(
        results,
        ground_truth=ground_truth,
        agreement=make_table("agreement", rows),
        manifest=manifest.to_dict(),
    )


def _judged_rows(scores: pd.DataFrame, ground_truth: pd.DataFrame) -> Iterator[Record]:
    known = scores.merge(ground_truth, on=["hub", "model", "target"])
    keys = list(scores.columns.drop(["model", "score"]))
    for values, ranking in known.set_index("model").groupby(keys, sort=False, dropna=False):
        if measures := agreement_row(ranking["score"], ranking["accuracy"]):
            yield dict(zip(keys, values, strict=True)) | measures


def _add_baselines(
    manifest: Manifest,
    hub: str,
    table: pd.DataFrame,
    matched: pd.DataFrame,
    card_of: CardOf,
    elsewhere: Elsewhere | None,
) -> Iterator[Record]:
    """Records the baselines' scores and labels in the manifest, and yields their agreement rows."""
    models = manifest.hubs[hub].models
    # The fixed ranking learns from every other target, however few of them the run names.
    shipped = published.is_published(table)
    every_target = published.finetune_accuracy() if shipped else table
    others = published.on_other_targets(every_target, models, manifest.targets)
    accuracy = pd.concat([matched, others]).pivot(index="model", columns="target", values="accuracy")
    targets = [target for target in manifest.targets if target in accuracy]

    stored: dict[str, dict[str, Any]] = {baselines.FIXED_RANKING: baselines.fixed_scores(accuracy, targets)}
    cards = {model: card_of(hub, model) for model in models}
    for name, values in (
        (baselines.PARAMETER_COUNT, {model: card.parameters for model, card in cards.items()}),
        (baselines.IMAGENET_ACCURACY, {model: card.imagenet_accuracy for model, card in cards.items()}),
    ):
        stored[name] = {model: value for model, value in values.items() if value is not None}
    manifest.baselines[hub] = stored
    source = baselines.SFDA_ACCURACIES if shipped else elsewhere.accuracies if elsewhere else ""
    for row in baselines.agreement_rows(stored, accuracy[targets], source):
        label, meaning = baselines.BASELINES[row["metric"]]
        if row["metric"] == baselines.IMAGENET_ACCURACY and elsewhere and not shipped:
            meaning, row["reference"] = "as the file of scores gives it.", elsewhere.scores
        record = MetricRecord(label, f"{label}: {meaning}", baseline=True)
        if manifest.metrics.setdefault(row["metric"], record).baseline:  # a user's own metric keeps its name
            yield {"hub": hub, **row}
