"""Merge the result folders of a sweep's jobs into one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import pandas as pd

from rest_repro._errors import InputError
from rest_repro._records import MEASURED, REPLAYED, REPORTED
from rest_repro.results import ESTIMATE, TABLE_COLUMNS, Manifest, MetricRecord, Results, make_table

# These have columns of their own.
_IN_COLUMNS = ("hub", "target", "target.path", "seed")
# A row depends on a key or group of `_READ_BY` only if its metric reads one of that key's inputs. A key that
# is also a column has the column's name.
_PAIR, _DATA = {"source", "pair"}, {"features", "logits", "labels"}
_READ_BY = {
    **{key: {key} for key in ("alpha", "gamma", "shift", "logarithm")},
    "weighting": {"alpha", "gamma"},
    **dict.fromkeys(("source", "source.path"), _PAIR),
    **dict.fromkeys(("labelled_samples", "labelled_per_class"), _DATA),
}
_SAMPLE_SIZES = ("k", "samples", "sampling")
_CHOOSE_MODELS = ("hub.only", "hub.models")
_WEIGHTS, _HEATMAP = {"alpha", "gamma"}, "weight_grid"
_NO_HEATMAP = "No heatmap of alpha and gamma: it needs accuracies. Pass ground_truth=FILE or truth=probe."


def combine(jobs: Sequence[Results]) -> Results:
    """Each row's `variant` names the swept values that it depends on. A row that jobs share is kept once."""
    manifests = [job.record for job in jobs]
    swept = _swept_overrides(manifests)
    metrics = {name: record for manifest in manifests for name, record in manifest.metrics.items()}
    tables = {
        name: _table(name, [getattr(job, name) for job in jobs], swept, metrics) for name in TABLE_COLUMNS
    }
    if tables["ground_truth"].duplicated(["hub", "model", "target"]).any() or _differ_in_proof(manifests):
        raise InputError(
            "The sweep's jobs have different ground truths, so they cannot share a table. Each job's own "
            "result folder is in the sweep's folder."
        )
    merged = reduce(
        _merged,
        (_as_job(one, own, manifests[0]).to_dict() for one, own in zip(manifests, swept, strict=True)),
    )
    first, *others = manifests
    results = Results(**tables, manifest=merged).with_record(
        overrides=[
            one for one in first.overrides or () if all(one in (job.overrides or ()) for job in others)
        ],
        settings={
            key: value
            for key, value in first.settings.items()
            if all(job.settings[key] == value for job in others)
        },
    )
    return _with_heatmap(results) if {_key(one) for own in swept for one in own} >= _WEIGHTS else results


def _differ_in_proof(manifests: Sequence[Manifest]) -> bool:
    """Whether one name stands for verified weights in one job, and for other weights in another."""
    verified = {
        (hub, name) for one in manifests for hub, record in one.hubs.items() for name in record.verified
    }
    return any(
        (hub, name) in verified and name not in one.hubs[hub].verified
        for one in manifests
        for hub, cards in one.models.items()
        for name in cards
    )


def _with_heatmap(results: Results) -> Results:
    """A sweep over alpha and gamma ends with their heatmap, unless the user chose the figures."""
    manifest = results.record
    experiment = manifest.experiment
    weighted = [name for name, metric in manifest.metrics.items() if set(metric.reads) >= _WEIGHTS]
    is_chosen = "experiment.figures" in map(_key, manifest.overrides or ())
    if is_chosen or _HEATMAP in experiment.figures or not weighted:
        return results
    if results.agreement["metric"].isin(weighted).any():
        return results.with_record(experiment=replace(experiment, figures=[*experiment.figures, _HEATMAP]))
    return results.with_record(notes=[*manifest.notes, _NO_HEATMAP])


def _key(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def _swept_overrides(manifests: Sequence[Manifest]) -> list[list[str]]:
    """For each job, the overrides that distinguish it, except those that have columns of their own."""
    every = [manifest.overrides or [] for manifest in manifests]
    swept = [[one for one in job if any(one not in other for other in every)] for job in every]
    short = [[one for one in job if _key(one) not in _IN_COLUMNS] for job in swept]
    places = {
        (*own, *job.hubs, *job.targets, job.settings["seed"])
        for own, job in zip(short, manifests, strict=True)
    }
    return short if len(places) == len(manifests) else swept


def _variant(variant: str, overrides: Sequence[str]) -> str:
    return " ".join([variant, *(one.removeprefix("++") for one in overrides)]).strip()


def _table(
    name: str, tables: Sequence[pd.DataFrame], swept: Sequence[list[str]], metrics: Mapping[str, MetricRecord]
) -> pd.DataFrame:
    whole = pd.concat(tables, ignore_index=True)
    if "variant" not in whole:
        return whole.drop_duplicates(ignore_index=True)
    measured = whole[whole["origin"] == MEASURED]
    varying = {column for column in whole if measured[column].replace("", None).nunique() > 1}
    rows = [
        _labelled(row, own, varying, metrics)
        for table, own in zip(tables, swept, strict=True)
        for row in table.to_dict("records")
    ]
    table = make_table(name, rows)
    # Each job timed a shared row again, and noted ReST's sample size in it.
    return table.drop_duplicates(table.columns.difference(["seconds", "samples"]), ignore_index=True)


def _labelled(
    row: dict[str, Any], overrides: Sequence[str], varying: set[str], metrics: Mapping[str, MetricRecord]
) -> dict[str, Any]:
    if row["origin"] == REPLAYED and (own := metrics.get(row.get("metric", ""))) and own.baseline:
        return row | {"variant": _variant("", [one for one in overrides if _key(one) in _CHOOSE_MODELS])}
    if row["origin"] != MEASURED and (row["origin"] == REPORTED or pd.isna(row["alpha"])):
        return row  # a published number is the same in every job
    reads = set(metrics[name].reads) if (name := row.get("metric", "rest")) in metrics else set()
    if name == ESTIMATE and name not in metrics:
        reads = {"features", "labels"}
    ignored = {key for key, inputs in _READ_BY.items() if not inputs & reads}
    ignored |= {key for key in map(_key, overrides) if key.startswith("params.") and key not in reads}
    if not reads & _PAIR and (pd.notna(row["labelled_samples"]) or not reads & _DATA):
        ignored.update(_SAMPLE_SIZES)
    variant = _variant(row["variant"], [one for one in overrides if _key(one) not in ignored])
    return row | dict.fromkeys(ignored & varying) | {"variant": variant}


def _as_job(manifest: Manifest, overrides: Sequence[str], first: Manifest) -> Manifest:
    """The manifest with its variants named for the job."""
    job = {"variant": " ".join(overrides), "overrides": manifest.overrides, "settings": manifest.settings}
    # Where two jobs describe one model or image set differently, the merged manifest has the first's record.
    job |= {key: own for key in ("models", "data") if (own := getattr(manifest, key)) != getattr(first, key)}
    verdicts = [replace(one, variant=_variant(one.variant, overrides)) for one in manifest.every_verdict]
    return replace(
        manifest,
        variants=[_variant(variant, overrides) for variant in manifest.variants],
        samples=[replace(one, variant=_variant(one.variant, overrides)) for one in manifest.samples],
        jobs=[job],
        verdicts=verdicts or None,
        verdict=None,
        images=None,
    )


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old[key], value) if key in old else value for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return old
