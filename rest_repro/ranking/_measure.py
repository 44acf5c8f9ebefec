"""Measure each model alone, one in memory at a time."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from rest_repro._errors import InputError, ScoreWarning
from rest_repro._files import digest_of
from rest_repro._progress import progress
from rest_repro._records import Evidence, Metric, ModelCard, Sample, Settings
from rest_repro.features import Execution, Extractor, Measurement, MeasurementStore, ModelError, PixelStore
from rest_repro.metrics import code_version
from rest_repro.models import ModelSpec, Weights
from rest_repro.ranking._draws import Draws, fingerprint, pictures_of, roles_of
from rest_repro.ranking._resampling import half_of


@dataclass(frozen=True)
class MeasuredModel:
    spec: ModelSpec
    weights: Weights
    card: ModelCard
    samples: Mapping[str, Sample]
    measurements: Mapping[str, Measurement]  # by metric


@contextmanager
def score_warnings() -> Iterator[list[str]]:
    """Collect ScoreWarnings as text, and let every other warning through."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ScoreWarning)
        yield messages
    for warning in caught:
        if issubclass(warning.category, ScoreWarning):
            messages.append(str(warning.message))
        else:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


def measure_models(
    located: Sequence[tuple[ModelSpec, Weights]],
    draws: Draws,
    metrics: Sequence[Metric],
    settings: Settings,
    execution: Execution,
    *,
    resamples: int = 0,
    stop_on_failure: bool = False,
) -> tuple[list[MeasuredModel], dict[str, str]]:
    """The models that could be measured, all on the same images, and why the others could not."""
    job = _Job(draws, metrics, settings, resamples, MeasurementStore(execution.cache))
    measured: dict[str, MeasuredModel] = {}
    failures: dict[str, str] = {}
    pending = list(located)
    with PixelStore(execution.cache) as pixels:
        while pending:
            spec, weights = pending.pop(0)
            try:
                model = job.measure(
                    spec, weights, Extractor(spec, weights, settings.preprocess, execution, pixels)
                )
            except ModelError as error:
                failures[spec.name] = str(error)
                if stop_on_failure:
                    break
                continue
            measured[spec.name] = model
            # An earlier model may have had cached features of an image that can no longer be decoded.
            for stale in [other for other in measured.values() if other.samples != model.samples]:
                del measured[stale.spec.name]
                pending.append((stale.spec, stale.weights))
    return [measured[spec.name] for spec, _ in located if spec.name in measured], failures


@dataclass(frozen=True)
class _Job:
    draws: Draws
    metrics: Sequence[Metric]
    settings: Settings
    resamples: int
    store: MeasurementStore

    def measure(self, spec: ModelSpec, weights: Weights, extractor: Extractor) -> MeasuredModel:
        while True:
            samples = self.draws.samples(self.metrics, self.settings)
            keys = {
                metric.name: self._key(metric, extractor, samples)
                for metric in self.metrics
                if metric.built_in
            }
            done = {name: found for name, key in keys.items() if (found := self.store.read(key))}
            todo = [metric for metric in self.metrics if metric.name not in done]
            wanted = self._samples_for(todo, samples)
            if unreadable := extractor.extract(pictures_of(wanted)):
                self.draws.reject(samples, unreadable)
            elif evidence := _read_evidence(extractor, wanted):
                break
        with progress(f"{spec.label}: scoring", len(todo), "metric") as bar:
            for metric in todo:
                pictures = pictures_of(self._samples_for([metric], samples))
                seconds, devices = extractor.cost(pictures)
                done[metric.name] = replace(
                    self._apply(metric, evidence),
                    images=len(pictures),
                    extraction_seconds=seconds,
                    devices=tuple(devices),
                )
                if metric.built_in:
                    self.store.write(keys[metric.name], done[metric.name])
                bar.update()
        return MeasuredModel(spec, weights, extractor.card, samples, done)

    def _samples_for(self, metrics: Sequence[Metric], samples: Mapping[str, Sample]) -> dict[str, Sample]:
        roles = {role for metric in metrics for role in roles_of(metric, self.settings)}
        return {role: sample for role, sample in samples.items() if role in roles}

    def _settings_for(self, metric: Metric) -> Settings:
        baseline = roles_of(metric, self.settings) == ("data",)
        return self.draws.for_baselines(self.settings) if baseline else self.settings

    def _repeats(self, metric: Metric) -> int:
        return 0 if metric.slow or not roles_of(metric, self.settings) else self.resamples

    def _key(self, metric: Metric, extractor: Extractor, samples: Mapping[str, Sample]) -> str:
        images = {role: fingerprint(sample) for role, sample in self._samples_for([metric], samples).items()}
        options = self._settings_for(metric).seed, self.settings.logarithm, self._repeats(metric)
        return digest_of(code_version(metric), metric.name, extractor.key, images, options)

    def _apply(self, metric: Metric, evidence: Evidence) -> Measurement:
        if "logits" in metric.needs and evidence.card and evidence.card.classifier is None:
            return Measurement(refusal="it needs a trained classifier head")
        if "source" not in metric.needs:
            evidence = replace(evidence, target=None, source=None)
        elif "data" not in roles_of(metric, self.settings):
            evidence = replace(evidence, data=None, labels=None)
        start = time.perf_counter()
        try:
            with score_warnings() as cautions:
                whole = metric.measure(evidence, self._settings_for(metric))
        except InputError as error:
            return Measurement(refusal=str(error))
        seconds = time.perf_counter() - start
        try:
            with score_warnings():
                halves = [
                    metric.measure(half_of(evidence, self.settings.seed, repeat), self.settings)
                    for repeat in range(self._repeats(metric))
                ]
        except InputError:  # enough images for a score, too few for half of them
            halves = []
        return Measurement((whole, *halves), warnings=tuple(cautions), scoring_seconds=seconds)


def _read_evidence(extractor: Extractor, samples: Mapping[str, Sample]) -> Evidence | None:
    features = {role: extractor.read(sample.images) for role, sample in samples.items()}
    if any(one is None for one in features.values()):
        return None
    labels = samples["data"].labels if "data" in samples else None
    return Evidence(extractor.card, labels=None if labels is None else np.array(labels, np.int64), **features)
