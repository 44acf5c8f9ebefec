"""Collect measured cells as table rows and a manifest."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pandas as pd

from rest_repro import agreement, published
from rest_repro._records import MEASURED, Metric
from rest_repro._ties import without_round_off
from rest_repro.analysis import _baselines as baselines
from rest_repro.models import ModelSpec, parameter_count, torchvision_accuracy
from rest_repro.ranking._cell import Cell
from rest_repro.ranking._draws import fingerprint
from rest_repro.results import TABLE_COLUMNS, Results, make_table
from rest_repro.results._manifest import FORMAT_VERSION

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
        self._specs: dict[str, Sequence[ModelSpec]] = {}
        # By hub: models down and targets across, the run's or not; and whether they are the published ones.
        self._truth: dict[str, tuple[pd.DataFrame, bool]] = {}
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
            "baselines": {},
            "data": {},
            "samples": [],
            "skipped_images": {},
            "not_measured": [],
            "notes": [],
        }

    def add_hub(self, hub: str, specs: Sequence[ModelSpec], note: str = "") -> None:
        self._specs[hub] = specs
        self.manifest["hubs"][hub] = {"models": {spec.name: spec.label for spec in specs}, "note": note}

    def add_ground_truth(self, hub: str, table: pd.DataFrame, *, explain: bool = True) -> None:
        """Call this before `add_cell`. With `explain`, names that match nothing are listed in the notes."""
        names = self.manifest["hubs"][hub]["models"], self.manifest["targets"]
        matched, notes = published.match_ground_truth(table, *names)
        if matched["target"].duplicated().any():  # some target has two models to rank
            # The fixed ranking learns from every other target, however few of them the run names.
            shipped = published.is_published(table)
            others = published.on_other_targets(published.finetune_accuracy() if shipped else table, *names)
            wide = pd.concat([matched, others]).pivot(index="model", columns="target", values="accuracy")
            self._truth[hub] = wide, shipped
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
            {**place, "role": role, "images": len(sample.images), "fingerprint": fingerprint(sample)}
            for role, sample in cell.samples.items()
        ]

    def results(self) -> Results:
        free = [row for hub in self._truth for row in self._baseline_rows(hub)]
        every = self._rows | {"agreement": [*self._rows["agreement"], *free]}
        return Results(
            **{name: make_table(name, rows) for name, rows in every.items()}, manifest=self.manifest
        )

    def _baseline_rows(self, hub: str) -> list[dict[str, Any]]:
        """Also records the baselines' scores and labels in the manifest."""
        accuracy, shipped = self._truth[hub]
        targets = [target for target in self.manifest["targets"] if target in accuracy]
        stored = self.manifest["baselines"][hub] = {
            baselines.FIXED_RANKING: baselines.fixed_scores(accuracy, targets),
            **_facts(self._specs[hub], self.manifest["models"].get(hub, {})),
        }
        rows = []
        for row in baselines.agreement_rows(stored, accuracy[targets], shipped):
            about = baselines.BASELINES[row["metric"]] | {"baseline": True}
            # A user's own metric keeps its name.
            if self.manifest["metrics"].setdefault(row["metric"], about) == about:
                rows.append({"hub": hub, **row})
        return rows

    def _add_scores(self, shared: dict[str, Any], cell: Cell) -> None:
        for name, scores in cell.scores.items():
            pairs = list(zip(scores.models, scores.values, strict=True))
            self._rows["scores"] += [
                {**shared, "metric": name, "model": model, "score": value} for model, value in pairs
            ]
            accuracies = [
                self._accuracy.get((shared["hub"], shared["target"], model)) for model in scores.models
            ]
            judged = without_round_off(scores.values)
            known = [pair for pair in zip(judged, accuracies, strict=True) if pair[1] is not None]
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


def _facts(specs: Sequence[ModelSpec], cards: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The sizes and ImageNet accuracies that are known, by model."""
    timm = published.timm_accuracies()
    sizes, accuracies = {}, {}
    for spec in specs:
        sizes[spec.name] = cards[spec.name]["parameters"] if spec.name in cards else parameter_count(spec)
        from_timm = spec.backend == "timm" and spec.published
        accuracies[spec.name] = timm.get(spec.model) if from_timm else torchvision_accuracy(spec)
    facts: dict[str, dict[str, Any]] = {
        baselines.PARAMETER_COUNT: sizes,
        baselines.IMAGENET_ACCURACY: accuracies,
    }
    return {
        name: {model: value for model, value in values.items() if value is not None}
        for name, values in facts.items()
    }


def _drawn_settings(cell: Cell) -> dict[str, Any]:
    """The settings, with the numbers of images that were really drawn."""
    target, data = cell.samples.get("target"), cell.samples.get("data")
    return asdict(cell.settings) | {
        "k": cell.settings.k if cell.settings.samples is None else None,
        "samples": len(target.images) if target else 0,
        "labelled_samples": len(data.images) if data and data.labels is not None else None,
    }
