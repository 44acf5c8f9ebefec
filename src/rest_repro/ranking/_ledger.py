"""Collect measured cells as table rows and a manifest."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pandas as pd

from rest_repro import agreement
from rest_repro._tables import make_table
from rest_repro.models import ModelSpec
from rest_repro.published import match_ground_truth
from rest_repro.ranking._cell import Cell
from rest_repro.ranking._draws import fingerprint
from rest_repro.records import MEASURED, TABLE_COLUMNS, Metric, Results
from rest_repro.report._folder import FORMAT_VERSION

_PACKAGES = (
    "rest-repro",
    "torch",
    "torchvision",
    "timm",
    "transformers",
    "numpy",
    "scipy",
    "scikit-learn",
    "pillow",
)


class Ledger:
    def __init__(
        self,
        settings: Mapping[str, Any],
        experiment: Mapping[str, Any],
        metrics: Sequence[Metric],
        targets: Sequence[str],
    ) -> None:
        self._rows: dict[str, list[dict[str, Any]]] = {name: [] for name in TABLE_COLUMNS}
        self._accuracy: dict[tuple[str, str, str], float] = {}
        self.manifest: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "settings": dict(settings),
            "experiment": dict(experiment),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
            "devices": [],
            "hubs": {},
            "targets": list(targets),
            "metrics": {metric.name: {"label": metric.label, "caveat": metric.caveat} for metric in metrics},
            "variants": [],
            "models": {},
            "data": {},
            "samples": [],
            "skipped_images": {},
            "not_measured": [],
            "notes": [],
        }

    def add_hub(self, hub: str, specs: Sequence[ModelSpec], note: str = "") -> None:
        self.manifest["hubs"][hub] = {"models": {spec.name: spec.label for spec in specs}, "note": note}

    def add_ground_truth(self, hub: str, table: pd.DataFrame, *, explain: bool = True) -> None:
        """Call this before `add_cell`. With `explain`, names that match nothing are listed in the notes."""
        matched, notes = match_ground_truth(
            table, self.manifest["hubs"][hub]["models"], self.manifest["targets"]
        )
        self.extend("notes", notes if explain else [])
        for row in matched.to_dict("records"):
            self._accuracy[hub, row["target"], row["model"]] = row["accuracy"]
            self._rows["ground_truth"].append({"hub": hub, **row})

    def add_rows(self, tables: Mapping[str, Iterable[dict[str, Any]]]) -> None:
        for name, rows in tables.items():
            self._rows[name] += rows

    def extend(self, key: str, values: Iterable[Any]) -> None:
        """Add to a list of the manifest whatever it does not hold yet."""
        for value in values:
            if value not in self.manifest[key]:
                self.manifest[key].append(value)

    def add_gap(self, hub: str, target: str, what: str, reason: str) -> None:
        self.extend("not_measured", [{"hub": hub, "target": target, "what": what, "reason": reason}])

    def add_cell(self, hub: str, target: str, cell: Cell) -> None:
        for model, reason in cell.failures.items():
            self.add_gap(hub, target, f"model {model}", reason)
        for metric, reason in cell.refusals.items():
            self.add_gap(hub, target, self.manifest["metrics"][metric]["label"], reason)
        if not cell.scores:
            return
        shared = {"hub": hub, "target": target, "origin": MEASURED, **_drawn_settings(cell)}
        self._add_scores(shared, cell)
        self._add_models(shared, cell)
        self.manifest["data"] |= cell.draws.descriptions()
        self.manifest["skipped_images"] |= cell.draws.skipped()
        self.extend("notes", cell.notes)
        place = {key: shared[key] for key in ("hub", "target", "variant", "seed")}
        self.manifest["samples"] += [
            {**place, "role": role, "images": len(sample.pictures), "fingerprint": fingerprint(sample)}
            for role, sample in cell.samples.items()
        ]

    def results(self) -> Results:
        tables = {name: make_table(name, rows) for name, rows in self._rows.items()}
        return Results(**tables, manifest=self.manifest)

    def _add_scores(self, shared: dict[str, Any], cell: Cell) -> None:
        for name, scores in cell.scores.items():
            pairs = list(zip(scores.models, scores.values, strict=True))
            self._rows["scores"] += [
                {**shared, "metric": name, "model": model, "score": value} for model, value in pairs
            ]
            accuracies = [
                self._accuracy.get((shared["hub"], shared["target"], model)) for model in scores.models
            ]
            known = [pair for pair in zip(scores.values, accuracies, strict=True) if pair[1] is not None]
            if len(known) >= 2:
                measures = agreement.all_measures(*zip(*known, strict=True))
                self._rows["agreement"].append({**shared, "metric": name, "models": len(known), **measures})

    def _add_models(self, shared: dict[str, Any], cell: Cell) -> None:
        for model in cell.models:
            card, row = model.card, {**shared, "model": model.spec.name}
            self.manifest["models"].setdefault(shared["hub"], {})[model.spec.name] = {
                "sha256": model.weights.sha256,
                **asdict(card),
            }
            for name, measurement in model.measurements.items():
                if measurement.refusal:
                    continue
                self.extend("devices", measurement.devices)
                stages = {
                    "extraction": measurement.extraction_seconds,
                    "scoring": measurement.scoring_seconds,
                }
                self._rows["timings"] += [
                    {**row, "metric": name, "stage": stage, "images": measurement.images, "seconds": seconds}
                    for stage, seconds in stages.items()
                ]
                if name == "rest":
                    layers = {
                        "penultimate_layer": card.penultimate.name,
                        "classifier_layer": card.classifier and card.classifier.name,
                    }
                    self._rows["components"].append({**measurement.parts[0], **row, **layers})


def _drawn_settings(cell: Cell) -> dict[str, Any]:
    """The settings, with the numbers of images that were really drawn."""
    target, data = cell.samples.get("target"), cell.samples.get("data")
    return asdict(cell.settings) | {
        "k": cell.settings.k if cell.settings.samples is None else None,
        "samples": len(target.pictures) if target else 0,
        "labelled_samples": len(data.pictures) if data and data.labels is not None else None,
    }
