"""Compare a run's scores with accuracies, once everything is measured."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, REPLAYED, ModelCard
from rest_repro.analysis import _baselines as baselines
from rest_repro.analysis._agreement import Record, agreement_row
from rest_repro.results import Baselines, Manifest, MetricRecord, Results, make_table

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
    manifest = results.record
    metrics, by_hub = dict(manifest.metrics), dict(manifest.baselines)
    truth: list[Record] = []
    free: list[Record] = []
    notes: list[str] = []
    for hub, table in tables.items():
        matched, unmatched = published.match_ground_truth(table, manifest.hubs[hub].models, manifest.targets)
        truth += matched.assign(hub=hub).to_dict("records")
        notes += unmatched if explain else []
        if matched["target"].duplicated().any():
            shipped = published.is_published(table)
            # The fixed ranking learns from every other target, however few of them the run names.
            every_target = published.finetune_accuracy() if shipped else table
            by_hub[hub], accuracy = _baseline_scores(manifest, hub, every_target, matched, card_of)
            for row, record in _baseline_rows(by_hub[hub], accuracy, elsewhere, shipped=shipped):
                if metrics.setdefault(row["metric"], record).baseline:  # a user's own metric keeps its name
                    free.append({"hub": hub, **row})
    ground_truth = make_table("ground_truth", truth)
    scores = results.scores[results.scores["origin"] == (REPLAYED if elsewhere else MEASURED)]
    judged = _judged_rows(scores.assign(reference=elsewhere.scores if elsewhere else ""), ground_truth)
    rows = [*judged, *results.agreement.to_dict("records"), *free]
    joined = replace(results, ground_truth=ground_truth, agreement=make_table("agreement", rows))
    notes = list(dict.fromkeys([*notes, *manifest.notes]))
    return joined.with_record(metrics=metrics, baselines=by_hub, notes=notes)


def _judged_rows(scores: pd.DataFrame, ground_truth: pd.DataFrame) -> Iterator[Record]:
    known = scores.merge(ground_truth, on=["hub", "model", "target"])
    keys = list(scores.columns.drop(["model", "score"]))
    for values, ranking in known.set_index("model").groupby(keys, sort=False, dropna=False):
        if measures := agreement_row(ranking["score"], ranking["accuracy"]):
            yield dict(zip(keys, values, strict=True)) | measures


def _baseline_scores(
    manifest: Manifest, hub: str, every_target: pd.DataFrame, matched: pd.DataFrame, card_of: CardOf
) -> tuple[Baselines, pd.DataFrame]:
    """The hub's baselines, and the accuracies that judge them: models down, the run's targets across."""
    models = manifest.hubs[hub].models
    others = published.on_other_targets(every_target, models, manifest.targets)
    accuracy = pd.concat([matched, others]).pivot(index="model", columns="target", values="accuracy")
    targets = [target for target in manifest.targets if target in accuracy]
    cards = {model: card_of(hub, model) for model in models}
    scores = Baselines(
        fixed_ranking=baselines.fixed_scores(accuracy, targets),
        parameter_count=_known({model: card.parameters for model, card in cards.items()}),
        imagenet_accuracy=_known({model: card.imagenet_accuracy for model, card in cards.items()}),
    )
    return scores, accuracy[targets]


def _known(values: Mapping[str, float | None]) -> dict[str, float]:
    return {model: value for model, value in values.items() if value is not None}


def _baseline_rows(
    scores: Baselines, accuracy: pd.DataFrame, elsewhere: Elsewhere | None, *, shipped: bool
) -> Iterator[tuple[Record, MetricRecord]]:
    """Each agreement row, with its baseline's record. `shipped` says that the accuracies are SFDA's."""
    source = baselines.SFDA_ACCURACIES if shipped else elsewhere.accuracies if elsewhere else ""
    for row in baselines.agreement_rows(scores, accuracy, source):
        label, meaning = baselines.BASELINES[row["metric"]]
        if row["metric"] == baselines.IMAGENET_ACCURACY and elsewhere and not shipped:
            meaning, row["reference"] = "as the file of scores gives it.", elsewhere.scores
        yield row, MetricRecord(label, f"{label}: {meaning}", baseline=True)
