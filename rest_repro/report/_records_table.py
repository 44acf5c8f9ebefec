"""Each verified model's own measurements, beside those that the papers' authors recorded."""

from collections.abc import Iterator, Mapping

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, REPORTED
from rest_repro.analysis import mean_scores
from rest_repro.report._report import Report, describe_settings
from rest_repro.report._table import Column, Row, Section, Table, value_cell

Values = Mapping[str, float]  # by column
Pairs = Mapping[str, tuple[Values, Values]]  # by model: what was measured, and what is recorded
_WEIGHTS, _SOURCE = Column("weights", "Weights"), Column("source_images", "Source")
_LAYERS = {"penultimate": "penultimate layer", "classifier": "classifier"}
_RECORDED_IMAGES = 200
_PROOFS = {
    "hash": "a pinned hash",
    "stable ranks": "the authors' stable ranks",
    "address": "the address alone",
}


def records_table(report: Report) -> Table:
    parts = [part for hub in report.manifest.hubs for part in _parts(report, hub)]
    filled = {column for *_, pairs in parts for measured, _ in pairs.values() for column in measured}
    columns = [one for one in (_WEIGHTS, _SOURCE, *report.target_columns) if one.name in filled]
    sections = [
        Section(f"{keys['hub']}: {title}", keys, list(_rows(report, keys, pairs, columns)))
        for title, keys, pairs in parts
    ]
    if not sections:
        sections = [Section("Nothing to show", {}, summary="no weights of the paper's hubs were measured")]
    title = "Stable ranks and scores of single models, beside the authors' records"
    return Table(title, "Model", columns, sections, list(_notes(report, filled)) if parts else [])


def _parts(report: Report, hub: str) -> Iterator[tuple[str, dict[str, str], Pairs]]:
    """Each section's title, its keys and its values."""
    models = [name for name in report.manifest.hubs[hub].models if name in report.manifest.hubs[hub].verified]
    if not models:
        return
    components = _measured(report.results.components, hub)
    for variant in components["variant"].unique() if len(components) else [""]:
        own = components[components["variant"] == variant]
        for layer, words in _LAYERS.items():
            pairs = {
                model: _ranks(report, hub, model, layer, own[own["model"] == model])
                for model in models
                if own.empty or model in set(own["model"])
            }
            title = ", ".join(filter(None, [f"stable rank of the {words}", variant]))
            yield title, {"hub": hub, "quantity": f"stable_rank_{layer}", "variant": variant}, pairs
    for (metric, variant), rows in _measured(report.results.scores, hub).groupby(
        ["metric", "variant"], sort=False
    ):
        scores = mean_scores(rows)
        pairs = {
            model: (
                {target: mean.value for (name, target), mean in scores.items() if name == model},
                _recorded_scores(report, hub, str(metric), model),
            )
            for model in models
        }
        keys = {"hub": hub, "quantity": str(metric), "variant": str(variant)}
        yield report.method_label(str(metric), str(variant)), keys, pairs


def _measured(table: pd.DataFrame, hub: str) -> pd.DataFrame:
    return table[(table["hub"] == hub) & (table["origin"] == MEASURED)]


def _ranks(report: Report, hub: str, model: str, layer: str, rows: pd.DataFrame) -> tuple[Values, Values]:
    weight = getattr(report.manifest.models[hub][model], layer)
    measured = rows.groupby("target")[f"target_{layer}"].mean().dropna().to_dict()
    if weight:
        measured[_WEIGHTS.name] = weight.stable_rank
    if len(sourced := rows.dropna(subset=f"source_{layer}")):
        # Stable rank grows with the sample, whose size may differ from target to target.
        distance = (sourced["samples"] - _RECORDED_IMAGES).abs()
        measured[_SOURCE.name] = sourced.loc[distance == distance.min(), f"source_{layer}"].mean()
    records = published.authors_stable_ranks()
    record = records.loc[model] if model in records.index else pd.Series()
    columns = {_WEIGHTS.name: "weight", _SOURCE.name: "source"}
    columns |= {target: target for target in report.manifest.paper_targets}
    recorded = {column: record.get(f"{prefix}_{layer}") for column, prefix in columns.items()}
    return measured, {column: value for column, value in recorded.items() if value is not None}


def _recorded_scores(report: Report, hub: str, metric: str, model: str) -> Values:
    records = published.baseline_scores()
    own = records[(records["metric"] == metric) & (records["model"] == model)]
    if hub == published.AUTHORS_HUB and model in published.recorded_with_v2():
        return {}  # they are of the V1 weights
    return own[own["target"].isin(report.manifest.paper_targets)].set_index("target")["score"].to_dict()


def _rows(report: Report, keys: Mapping[str, str], pairs: Pairs, columns: list[Column]) -> Iterator[Row]:
    hub, labels = keys["hub"], report.model_labels(keys["hub"])
    for model, (measured, recorded) in pairs.items():
        is_v2 = keys["quantity"].startswith("stable_rank_") and model in published.recorded_with_v2()
        remark = "recorded for V2" if is_v2 and hub != published.AUTHORS_HUB else "recorded"
        beside = {column: value for column, value in recorded.items() if column in measured}
        for origin, label, values in (
            (MEASURED, labels[model], measured),
            (REPORTED, f"{labels[model]}, {remark}", beside),
        ):
            if any(column.name in values for column in columns):
                cells = [value_cell(values.get(column.name), ".4f") for column in columns]
                yield Row(label, {"model": model, "origin": origin}, cells)


def _notes(report: Report, columns: set[str]) -> Iterator[str]:
    yield "A recorded row is copied from its authors' repository. The others are measured."
    if columns - {_WEIGHTS.name}:
        yield (
            f"The recorded activations are of {_RECORDED_IMAGES} squashed images, with mini-ImageNet as the "
            "source. Recorded scores come from their own authors' pipelines. A score that is rescaled across "
            "a hub, as ReST's, is relative to the models that ran."
        )
    for hub, record in report.manifest.hubs.items():
        labels = report.model_labels(hub)
        for proof, words in _PROOFS.items():
            if names := [labels[name] for name, own in record.verified.items() if own == proof]:
                yield f"{hub}, verified by {words}: {', '.join(names)}."
        ranks = _measured(report.results.components, hub).assign(metric="rest")
        if settings := describe_settings(pd.concat([ranks, _measured(report.results.scores, hub)])):
            yield f"{hub}, measured: {settings}."
        if hub != published.AUTHORS_HUB and record.verified.keys() & published.recorded_with_v2():
            yield "V2: the ReST authors scored torchvision's newer weights. SFDA fine-tuned V1, as here."
