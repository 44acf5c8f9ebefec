"""Collect what a run measures as table rows and a manifest."""

import platform
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pandas as pd

from rest_repro import train
from rest_repro._errors import InputError, UnavailableError
from rest_repro._records import MEASURED
from rest_repro.features import Samples
from rest_repro.results import (
    TABLE_COLUMNS,
    Gap,
    HubRecord,
    Manifest,
    MetricRecord,
    ModelRecord,
    Results,
    SampleRecord,
    Verdict,
    make_table,
)
from rest_repro.run._accuracies import published_tables, with_accuracies
from rest_repro.run._study import Hub, Study
from rest_repro.scoring import HubScores, roles_of

EVERY_METRIC = "Every metric"
_PACKAGES = (
    *("rest-repro", "torch", "torchvision", "timm", "transformers"),
    *("numpy", "scipy", "scikit-learn", "pillow"),
)


class Recorder:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._rows: dict[str, list[dict[str, Any]]] = {name: [] for name in TABLE_COLUMNS}
        self._trained: list[dict[str, Any]] = []
        self._verdicts: list[Verdict] = []
        self._last_samples: Samples | None = None
        self._manifest = Manifest(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            settings=dict(study.options),
            experiment=replace(study.experiment),
            versions=_versions(),
            hubs={hub.name: HubRecord(hub.model_labels, hub.note) for hub in study.hubs},
            targets=[target.name for target in study.targets],
            metrics={
                one.name: MetricRecord(one.label, one.caveat, reads=tuple(sorted(one.needs | one.options)))
                for one in study.metrics
            },
            variants=list(dict.fromkeys(one.variant for hub in study.hubs for one in hub.variants)),
        )

    @property
    def gaps(self) -> list[Gap]:
        return self._manifest.not_measured

    def add_gap(self, hub: Hub, target: str, what: str, reason: str) -> None:
        _extend(self._manifest.not_measured, [Gap(hub.name, target, what, reason)])

    def add_refusals(self, hub: Hub, target: str, refusals: Mapping[str, str]) -> None:
        alike = len(refusals) == len(self._study.metrics) > 1 and len(set(refusals.values())) == 1
        for metric, reason in refusals.items():
            self.add_gap(hub, target, EVERY_METRIC if alike else self._manifest.metrics[metric].label, reason)

    def add_trained(self, hub: Hub, target: str, cells: Mapping[str, dict[str, Any]]) -> None:
        for model, cell in cells.items():
            self._trained.append({"hub": hub.name, "model": model, "target": target, **cell})
            _extend(self._manifest.notes, cell["notes"])

    def add_scores(self, hub: Hub, target: str, scores: HubScores, verdict: Verdict | None) -> None:
        failed = (Gap(hub.name, target, f"model {model}", why) for model, why in scores.failures.items())
        _extend(self._manifest.not_measured, failed)
        self.add_refusals(hub, target, scores.refusals)
        if verdict is None:
            return
        samples, settings = scores.samples, scores.samples.settings
        place: dict[str, Any] = {
            "hub": hub.name,
            "target": target,
            "variant": settings.variant,
            "seed": settings.seed,
        }
        shared = {**place, "origin": MEASURED, **_settings_as_drawn(samples)}
        self._verdicts.append(replace(verdict, **place))
        for name, scored in scores.by_metric.items():
            self._rows["scores"] += [
                {**shared, "metric": name, "model": model, "score": value}
                for model, value in zip(scored.models, scored.values, strict=True)
            ]
        self._add_models(shared, scores)
        self._add_samples(place, samples)
        _extend(self._manifest.notes, scores.notes)

    def results(self) -> Results:
        """Raises if there is nothing to show, unless an experiment can still write its published rows."""
        study, manifest = self._study, self._manifest
        if not (self._verdicts or self._trained or study.experiment.name):
            raise self._nothing_measured()
        if self._trained:
            manifest.ground_truth = train.describe(study.truth) | {"cells": self._trained}
        if study.rankings == 1 and self._last_samples and not study.experiment.name:
            (manifest.verdict,), samples = self._verdicts, self._last_samples
            manifest.search = study.hubs[0].search
            manifest.images = {role: [one.name for one in samples.images_of(role)] for role in samples.rows}
            if target := samples.sets.get("target"):
                manifest.reading, manifest.previews = target.summary(), dict(target.previews)
        else:
            manifest.verdicts = self._verdicts or None
        published, notes = published_tables(study)
        _extend(manifest.notes, notes)
        tables = {
            name: make_table(name, [*rows, *published.get(name, ())]) for name, rows in self._rows.items()
        }
        return with_accuracies(
            Results(**tables, manifest=manifest.to_dict()), study, pd.DataFrame(self._trained)
        )

    def _nothing_measured(self) -> Exception:
        gaps = self._manifest.not_measured
        if failures := [gap.reason for gap in gaps if gap.what.startswith("model ")]:
            more = f" ({len(failures) - 1} more model(s) failed too.)" if len(failures) > 1 else ""
            return UnavailableError(
                f"Nothing could be measured: too few models are left. {failures[0]}{more}"
            )
        # The last gap is the one that stopped the metrics that could have run.
        return InputError(f"Nothing could be measured. {gaps[-1].what}: {gaps[-1].reason.rstrip('.')}.")

    def _add_models(self, shared: dict[str, Any], scores: HubScores) -> None:
        samples, records = scores.samples, self._manifest.models.setdefault(shared["hub"], {})
        for model in scores.models:
            card, row = model.card, {**shared, "model": model.name}
            known = vars(card) if card else {}
            records[model.name] = ModelRecord(
                model.weights_sha256,
                **known,
                preprocessing=model.preprocessing,
                latency_ms=model.latency_seconds and 1000 * model.latency_seconds,
            )
            _extend(self._manifest.devices, model.devices)
            for name, scored in scores.by_metric.items():
                if model.name not in scored.models:
                    continue
                measurement = scores.measurements[model.name][name]
                images = sum(
                    len(samples.rows.get(role, ())) for role in roles_of([scored.metric], samples.settings)
                )
                extraction = None if model.seconds_per_image is None else images * model.seconds_per_image
                self._rows["timings"] += [
                    {**row, "metric": name, "stage": stage, "images": images, "seconds": seconds}
                    for stage, seconds in (("extraction", extraction), ("scoring", measurement.seconds))
                    if seconds is not None
                ]
                if name == "rest" and card:
                    layers = {
                        "penultimate_layer": card.penultimate.name,
                        "classifier_layer": card.classifier and card.classifier.name,
                    }
                    self._rows["components"].append({**measurement.parts[0], **row, **layers})

    def _add_samples(self, place: dict[str, Any], samples: Samples) -> None:
        manifest, self._last_samples = self._manifest, samples
        for side, chosen in samples.used_sets.items():
            # A source may have the name of a target, as two folders called `images` do.
            name = (
                f"{chosen.name} (source)"
                if side == "source" and chosen.name in manifest.targets
                else chosen.name
            )
            manifest.data[name] = chosen.description
            if chosen.skipped:
                manifest.skipped_images[name] = chosen.skipped
        manifest.samples += [
            SampleRecord(**place, role=role, images=len(rows), fingerprint=samples.fingerprint(role))
            for role, rows in samples.rows.items()
        ]


def _extend(values: list[Any], more: Iterable[Any]) -> None:
    values[:] = dict.fromkeys([*values, *more])


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):  # saved embeddings are ranked without the model libraries
            versions[name] = version(name)
    return versions


def _settings_as_drawn(samples: Samples) -> dict[str, Any]:
    settings = samples.settings
    return asdict(settings) | {
        "k": settings.k if settings.samples is None else None,
        "samples": len(samples.rows.get("target", ())),
        "labelled_samples": None if samples.labels is None else len(samples.labels),
    }
