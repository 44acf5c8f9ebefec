"""Result rows that need no weights and no images: replayed from published measurements, or as printed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rest_repro import published
from rest_repro._records import REPLAYED, REPORTED, Settings
from rest_repro.analysis._agreement import Record, agreement_row
from rest_repro.metrics import METRICS, rest

Rows = Iterator[tuple[str, Record]]  # each with the name of its table

# What the ReST authors' records hold: these targets (with their class counts), at this many images.
_RECORDED_TARGETS = {"cifar10": 10, "cifar100": 100}
_RECORDED_SAMPLES = 200
_STABLE_RANKS = "ReST authors' recorded stable ranks"
_ETRAN_PARTS = {"energy": "etran_energy", "cls": "etran_cls"}


def published_rows(
    hub: str,
    targets: Sequence[str],
    metrics: Sequence[str],
    variants: Sequence[Settings],
    references: Sequence[str],
) -> dict[str, list[Record]]:
    """Rows for the tables scores, components, agreement and timings.

    `targets` are names of the benchmark's own data sets: a user's folder called cifar10 is not one.
    """
    targets = [target for target in targets if target in published.TARGET_LABELS]
    found: list[tuple[str, Record]] = []
    # A record is of one sample, whatever seeds the run repeats.
    for settings in dict.fromkeys(replace(variant, seed=0) for variant in variants):
        if hub == "cnn_released" and "rest" in metrics:
            found += _replay_rest(hub, targets, settings)
        found += _replay_baselines(hub, targets, metrics, settings)
    if published.references_about(hub, references):
        found += _as_printed(hub, targets, metrics, references)
    tables = ("scores", "components", "agreement", "timings")
    return {table: [{"hub": hub, **row} for name, row in found if name == table] for table in tables}


def _scored(scores: pd.Series, accuracy: pd.DataFrame, row: Record, reference: str) -> Rows:
    for model, score in scores.items():
        yield "scores", {**row, "model": model, "score": score}
    measures = agreement_row(scores, accuracy[row["target"]])
    yield "agreement", {**row, **measures, "reference": reference}


def _recorded_components(records: pd.DataFrame, target: str, settings: Settings) -> pd.DataFrame | None:
    """The authors' stable ranks, if they were taken with these settings."""
    components = records.filter(like="weight_").assign(penultimate_width=records["weight_classifier_cols"])
    if settings.zero_shot:
        return components.assign(samples=0)
    if (
        target not in _RECORDED_TARGETS
        or settings.sample_size(_RECORDED_TARGETS[target]) != _RECORDED_SAMPLES
        or settings.preprocess != "squash"
        or settings.source not in ("mini_imagenet", "none")
    ):
        return None
    for layer in ("penultimate", "classifier"):
        components[f"target_{layer}"] = records[f"{target}_{layer}"]
        components[f"source_{layer}"] = np.nan if settings.source == "none" else records[f"source_{layer}"]
    return components.assign(samples=_RECORDED_SAMPLES)


def _replay_rest(hub: str, targets: Sequence[str], settings: Settings) -> Rows:
    gamma = 0 if settings.zero_shot else settings.gamma
    applying = ["variant"] if settings.zero_shot else ["variant", "source", "preprocess", "shift"]
    described = {name: getattr(settings, name) for name in applying}
    records, accuracy = published.authors_stable_ranks(), published.hub_accuracy(hub)
    for target in targets:
        components = _recorded_components(records, target, settings)
        if components is None:
            continue
        row = {"target": target, "origin": REPLAYED, "alpha": settings.alpha, "gamma": gamma, **described}
        row["samples"] = components["samples"].iloc[0]
        for record in components.reset_index().to_dict("records"):
            yield "components", {**record, **row}
        scores = np.asarray(rest(components, alpha=settings.alpha, gamma=gamma, shift=settings.shift))
        yield from _scored(
            pd.Series(scores, components.index), accuracy, {**row, "metric": "rest"}, _STABLE_RANKS
        )


def _replay_baselines(hub: str, targets: Sequence[str], metrics: Sequence[str], settings: Settings) -> Rows:
    # These scores belong to the standard benchmark: its geometry, and no cap on the labelled images.
    if settings.preprocess != "crop" or settings.labelled_samples or settings.labelled_per_class:
        return
    records = published.baseline_scores()
    records = records[(records["hub"] == hub) & records["target"].isin(targets)]
    for (target, repository), group in records.groupby(["target", "origin"]):
        accuracy = published.hub_accuracy(hub)
        scores = group.pivot(index="model", columns="metric", values="score")
        if set(_ETRAN_PARTS.values()) <= set(scores):
            parts = [
                {part: model[name] for part, name in _ETRAN_PARTS.items()} for _, model in scores.iterrows()
            ]
            scores["etran"] = METRICS["etran"].combine(parts, settings)
        for metric in metrics:
            if metric in scores:
                row = {"target": target, "metric": metric, "origin": REPLAYED, "variant": settings.variant}
                yield from _scored(scores[metric], accuracy, row, f"scores in {repository.split('@')[0]}")


def _as_printed(hub: str, targets: Sequence[str], metrics: Sequence[str], references: Sequence[str]) -> Rows:
    def cited(row: Record) -> Record:
        return {**row, "origin": REPORTED, "reference": published.REFERENCES[row["reference"]].title}

    def cells(table: pd.DataFrame, name: str) -> list[Record]:
        keys = [column for column in table if column not in (*published.TARGET_LABELS, "printed_mean")]
        long = table[[*keys, *targets]].melt(keys, var_name="target", value_name=name)
        return long.dropna(subset=name).to_dict("records")

    for row in cells(published.reported("tau", hub, references, metrics), "tau_w"):
        yield "agreement", cited(row)
    for row in published.reported("measures", hub, references, metrics).to_dict("records"):
        if row["target"] in targets:
            yield "agreement", cited(row)
    for row in cells(published.reported("seconds", hub, references, metrics), "seconds"):
        yield "timings", {**cited(row), "stage": "total"}
