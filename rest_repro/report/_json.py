"""A ranking as plain values, for scripts. docs/ranking.md gives the keys."""

import json
from dataclasses import asdict
from typing import Any

import pandas as pd

from rest_repro.report._gaps import gap_lines
from rest_repro.report._search import dropped
from rest_repro.report._standings import standings
from rest_repro.results import Results, VerdictRecord

_OF_AN_ESTIMATE = ("measure", "value", "low", "high", "baseline", "other")


def ranking_as_dict(results: Results, verdict: VerdictRecord) -> dict[str, Any]:
    manifest = results.record
    (records,) = manifest.models.values()
    seen = {sample.role: sample.images for sample in manifest.samples}
    models = []
    for row in standings(results, verdict).to_dict("records"):
        record, estimate = records[row["model"]], verdict.estimates.get(row["model"])
        scored = dict.fromkeys([verdict.metric, *manifest.metrics])
        models.append(
            {
                "name": row["model"],
                "rank": None if pd.isna(row["rank"]) else int(row["rank"]),
                "scores": {name: row[name] for name in scored if pd.notna(row.get(name))},
                "estimate": estimate and {key: asdict(estimate)[key] for key in _OF_AN_ESTIMATE},
                "size": record.preprocessing and max(record.preprocessing.geometry.size),
                "parameters": record.parameters,
                "latency_ms": record.latency_ms,
                "licence": record.licence,
                "images_seen": seen.get("data", seen.get("target", 0)),
            }
        )
    raced_by = manifest.search.metric if manifest.search else ""
    for rank, one in enumerate(dropped(manifest), len(models) + 1):
        scores = {raced_by: one.scores[-1]} if one.scores else {}
        models.append(
            dict.fromkeys(models[0])
            | {"name": one.name, "rank": rank, "scores": scores, "images_seen": one.images}
            | {"licence": one.licence}
        )
    return {
        "data": manifest.reading and manifest.reading.as_json(),
        "metric": verdict.metric,
        "winner": verdict.winner,
        "recommended": verdict.recommended,
        "cheaper": verdict.cheaper,
        "test": verdict.test and asdict(verdict.test),
        "shortlist": verdict.shortlist,
        "verdict": verdict.sentences,
        "models": models,
        "trained": manifest.trained and json.loads(json.dumps(asdict(manifest.trained))),  # without tuples
        "notes": manifest.notes,
        "not_measured": gap_lines(manifest),
    }
