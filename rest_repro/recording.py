"""Turn scores and verdicts into `Results`: the rows of the tables, and the manifest."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pandas as pd

from rest_repro import analysis
from rest_repro._errors import InputError, RestError, UnavailableError
from rest_repro._records import MEASURED, Metric, ModelCard
from rest_repro.features import Embeddings, Failure, Samples, published_card
from rest_repro.inputs import summarise
from rest_repro.models import ModelSpec
from rest_repro.report import record_without_advice, verdict_record
from rest_repro.results import (
    ESTIMATE,
    TABLE_COLUMNS,
    Gap,
    Manifest,
    MetricRecord,
    Results,
    SampleRecord,
    Search,
    VerdictRecord,
    make_table,
)
from rest_repro.scoring import Scores, Verdict, roles_of

EVERY_METRIC = "Every metric"
_PACKAGES = (
    *("rest-repro", "torch", "torchvision", "timm", "transformers"),
    *("numpy", "scipy", "scikit-learn", "pillow"),
)


class Recorder:
    """Collects rankings. Each is one hub's on one target, under one variant and seed."""

    def __init__(self, header: Manifest, metrics: Sequence[Metric]) -> None:
        """`header` says what was asked for: the settings, hubs, targets and variants."""
        self.verdicts: list[VerdictRecord] = []
        self._rows: dict[str, list[dict[str, Any]]] = {name: [] for name in TABLE_COLUMNS}
        self._last: tuple[Samples, Verdict, Search | None] | None = None
        self._manifest = replace(
            header,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=_versions(),
            metrics={
                one.name: MetricRecord(one.label, one.caveat, reads=tuple(sorted(one.needs | one.options)))
                for one in metrics
            },
        )

    @property
    def gaps(self) -> list[Gap]:
        return self._manifest.not_measured

    @property
    def has_ranks(self) -> bool:
        """Whether ReST measured some model, which it does even where there are too few to rank."""
        return bool(self._rows["components"])

    def add_gap(self, hub: str, target: str, what: str, reason: str) -> None:
        _extend(self.gaps, [Gap(hub, target, what, reason)])

    def add_notes(self, notes: Iterable[str]) -> None:
        _extend(self._manifest.notes, notes)

    def add_rows(self, tables: Mapping[str, Sequence[dict[str, Any]]]) -> None:
        for name, rows in tables.items():
            self._rows[name] += rows

    def add_failures(self, hub: str, target: str, failures: Mapping[str, Failure]) -> None:
        gaps = (
            Gap(hub, target, f"model {name}", one.reason, name, one.cause) for name, one in failures.items()
        )
        _extend(self.gaps, gaps)

    def add_cards(self, hub: str, embeddings: Embeddings) -> None:
        if cards := {model.name: model.card for model in embeddings.entries}:
            self._manifest.models.setdefault(hub, {}).update(cards)

    def described(self, hub: str) -> Mapping[str, ModelCard]:
        """The cards of the hub's models that have loaded."""
        return self._manifest.models.get(hub, {})

    def add_refusals(self, hub: str, target: str, refusals: Mapping[str, str]) -> None:
        metrics = self._manifest.metrics
        alike = len(refusals) == len(metrics) > 1 and len(set(refusals.values())) == 1
        for name, reason in refusals.items():
            self.add_gap(hub, target, EVERY_METRIC if alike else metrics[name].label, reason)

    def add_ranking(
        self,
        hub: str,
        target: str,
        scores: Scores,
        verdict: Verdict | None,
        search: Search | None = None,
        *,
        advises: bool = True,
    ) -> None:
        """`verdict` is None where no metric has scores. Unless it `advises`, it recommends no model."""
        self.add_refusals(hub, target, scores.refusals)
        self.add_failures(hub, target, scores.embeddings.failures)
        if not scores.measurements:
            return
        samples, settings = scores.samples, scores.samples.settings
        place: dict[str, Any] = {
            "hub": hub,
            "target": target,
            "variant": settings.variant,
            "seed": settings.seed,
        }
        shared = {**place, "origin": MEASURED, **_settings_as_sampled(samples)}
        for name, scored in scores.by_metric.items():
            self._rows["scores"] += [
                {**shared, "metric": name, "model": model, "score": value}
                for model, value in zip(scored.models, scored.values, strict=True)
            ]
        self._add_models(shared, scores)
        self._add_samples(place, samples)
        if verdict is None:  # ReST has the stable ranks of a lone model, though no score
            return
        if verdict.untested:
            self.add_gap(hub, target, "The test split", verdict.untested)
        record = (
            verdict_record(scores, verdict, search) if advises else record_without_advice(scores, verdict)
        )
        self.verdicts.append(replace(record, **place))
        self.add_notes(note.text for note in verdict.notes)
        self._last = samples, verdict, search

    def results(self, *, one_ranking: bool) -> Results:
        """With `one_ranking`, the manifest also describes that ranking's images, for its report."""
        predictions = None
        if one_ranking and self._last:
            (record,), (samples, verdict, search) = self.verdicts, self._last
            predictions = verdict.predictions
            images = {role: [one.name for one in samples.images_of(role)] for role in samples.rows}
            manifest = replace(
                self._manifest, verdict=record, search=search, images=images, mistakes=verdict.mistakes
            )
            if samples.sets:
                reading = summarise(samples.sets["target"])
                manifest = replace(manifest, reading=reading, previews=dict(samples.previews))
        else:
            manifest = replace(self._manifest, verdicts=self.verdicts or None)
        tables = {name: make_table(name, rows) for name, rows in self._rows.items()}
        return Results(**tables, manifest=manifest.to_dict(), predictions=predictions)

    def nothing_measured(self) -> RestError:
        """The error for a run without any ranking."""
        if failures := [gap.reason for gap in self.gaps if gap.model]:
            more = f" ({len(failures) - 1} more model(s) failed too.)" if len(failures) > 1 else ""
            return UnavailableError(
                f"Nothing could be measured: too few models are left. {failures[0]}{more}"
            )
        # The last gap is the one that stopped the metrics that could have run.
        last = self.gaps[-1]
        return InputError(f"Nothing could be measured. {last.what}: {last.reason.rstrip('.')}.")

    def _add_models(self, shared: dict[str, Any], scores: Scores) -> None:
        samples = scores.samples
        self.add_cards(shared["hub"], scores.embeddings)
        for model in scores.embeddings.entries:
            card, row = model.card, {**shared, "model": model.name}
            _extend(self._manifest.devices, model.devices)
            if scores.estimates:
                timed = {"metric": ESTIMATE, "stage": "scoring", "images": len(samples.rows["data"])}
                self._rows["timings"].append(
                    {**row, **timed, "seconds": scores.estimates.seconds[model.name]}
                )
            for name, scored in scores.by_metric.items():
                if model.name not in scored.models:
                    continue
                measurement = scores.measurements[model.name][name]
                roles = roles_of([scored.metric], samples.settings)
                images = sum(len(samples.rows.get(role, ())) for role in roles)
                extraction = None if model.seconds_per_image is None else images * model.seconds_per_image
                self._rows["timings"] += [
                    {**row, "metric": name, "stage": stage, "images": images, "seconds": seconds}
                    for stage, seconds in (("extraction", extraction), ("scoring", measurement.seconds))
                    if seconds is not None
                ]
            ranks = scores.measurements[model.name].get("rest")
            if ranks and not ranks.refusal and card.penultimate:
                layers = {
                    "penultimate_layer": card.penultimate.name,
                    "classifier_layer": card.classifier and card.classifier.name,
                }
                self._rows["components"].append({**ranks.parts[0], **row, **layers})

    def _add_samples(self, place: dict[str, Any], samples: Samples) -> None:
        manifest = self._manifest
        for side, chosen in samples.used_sets.items():
            name = chosen.name
            if side == "source" and name in manifest.targets:  # as with two folders called `images`
                name = f"{name} (source)"
            manifest.data[name] = chosen.description
            if chosen.skipped:
                manifest.skipped_images[name] = chosen.skipped
        manifest.samples.extend(
            SampleRecord(**place, role=role, images=len(rows), fingerprint=samples.fingerprint(role))
            for role, rows in samples.rows.items()
        )


def with_accuracies(
    results: Results,
    accuracies: Mapping[str, pd.DataFrame],
    specs: Mapping[str, Sequence[ModelSpec]],
    *,
    users_own: bool,
) -> Results:
    """`results` with their agreement, and with its table unless the experiment names what it wants written.

    `accuracies` and `specs` are by hub. The specs tell the free baselines of models that were not measured.
    """
    measured = results.record.models

    def card_of(hub: str, name: str) -> ModelCard:
        if card := measured.get(hub, {}).get(name):
            return card
        return next((published_card(spec) for spec in specs.get(hub, ()) if spec.name == name), ModelCard())

    if accuracies:
        results = analysis.join_ground_truth(results, accuracies, card_of=card_of, explain=users_own)
    experiment = results.record.experiment
    if (users_own or len(results.agreement)) and not (experiment.tables or experiment.figures):
        return results.with_record(experiment=replace(experiment, tables=["agreement"]))
    return results


def _extend(values: list[Any], more: Iterable[Any]) -> None:
    values[:] = dict.fromkeys([*values, *more])


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):  # saved embeddings are ranked without the model libraries
            versions[name] = version(name)
    return versions


def _settings_as_sampled(samples: Samples) -> dict[str, Any]:
    settings = samples.settings
    return asdict(settings) | {
        "k": settings.k if settings.samples is None else None,
        "samples": len(samples.rows.get("target", ())),
        "labelled_samples": None if samples.labels is None else len(samples.labels),
    }
