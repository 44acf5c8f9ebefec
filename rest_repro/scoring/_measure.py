"""Measure one model with each metric, on the whole sample and on halves of it, through the cache."""

import time
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError, ScoreWarning
from rest_repro._files import digest_of
from rest_repro._progress import progress
from rest_repro._records import Evidence, Features, Metric, Parts, Settings
from rest_repro._store import Entry, Store
from rest_repro.features import EmbeddedModel, Samples
from rest_repro.metrics import code_version
from rest_repro.models import promise_of
from rest_repro.scoring._needs import roles_of

# Raise this whenever a change to this package would give another measurement of the same features.
_VERSION = 1


@dataclass(frozen=True)
class Measurement:
    # On the whole sample first, then on each resampled half. Empty if the metric was refused.
    parts: tuple[Parts, ...] = ()
    refusal: str = ""
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0

    def to_entry(self) -> Entry:
        """Numbers go in the header, and arrays beside it."""
        numbers = [{k: None if np.ndim(v) else float(v) for k, v in one.items()} for one in self.parts]
        arrays = {
            f"{index}/{name}": np.asarray(value)
            for index, parts in enumerate(self.parts)
            for name, value in parts.items()
            if np.ndim(value)
        }
        return Entry(vars(self) | {"parts": numbers}, arrays)

    @classmethod
    def from_entry(cls, entry: Entry) -> Self:
        stored = msgspec.convert(entry.header, cls)
        parts = (
            {name: entry.arrays.get(f"{index}/{name}", number) for name, number in numbers.items()}
            for index, numbers in enumerate(stored.parts)
        )
        return replace(stored, parts=tuple(parts))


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


def measure_model(
    model: EmbeddedModel, samples: Samples, metrics: Sequence[Metric], resamples: int, store: Store
) -> dict[str, Measurement]:
    """By metric. The features are loaded only if some measurement is not cached."""
    keys = {one.name: _key(one, model, samples, resamples) for one in metrics if one.is_cached and model.key}
    done = {name: Measurement.from_entry(entry) for name, key in keys.items() if (entry := store.read(key))}
    todo = [metric for metric in metrics if metric.name not in done]
    evidence = _evidence(model, samples, roles_of(todo, samples.settings))
    evidence = replace(evidence, matrices=cache(model.matrices))
    if any("groups" in metric.needs for metric in todo):
        evidence = replace(evidence, groups=samples.groups.numbers)
    if any("promise" in metric.needs for metric in todo):
        evidence = replace(evidence, promise=promise_of(model.name))
    with progress(f"{model.label}: scoring", len(todo), "metric") as bar:
        for metric in todo:
            done[metric.name] = _measure(metric, evidence, *_options(metric, samples, resamples))
            # A user's code may have failed for a cause that passes, such as a missing file.
            if metric.name in keys and (metric.code or not done[metric.name].refusal):
                store.offer(keys[metric.name], *done[metric.name].to_entry())
            bar.update()
    return done


def _options(metric: Metric, samples: Samples, resamples: int) -> tuple[Settings, int]:
    """The settings that this metric gets, and on how many halves it is measured again."""
    roles = roles_of([metric], samples.settings)
    settings = (
        replace(samples.settings, seed=samples.data_seed)
        if "data" in roles and "target" not in roles
        else samples.settings
    )
    too_few = len(samples.rows.get("data", ())) < 2 * metric.fewest_images
    return settings, 0 if metric.slow or too_few or not roles else resamples


def _key(metric: Metric, model: EmbeddedModel, samples: Samples, resamples: int) -> str:
    settings, halves = _options(metric, samples, resamples)
    images = {role: samples.fingerprint(role) for role in roles_of([metric], settings) & set(samples.rows)}
    groups = samples.groups.numbers.tolist() if "groups" in metric.needs else None
    options = settings.seed, settings.logarithm, halves, samples.annotations.task, groups
    promise = [promise_of(model.name)] if "promise" in metric.needs else []
    return digest_of(_VERSION, metric.name, code_version(metric), model.key, images, options, *promise)


def _evidence(model: EmbeddedModel, samples: Samples, roles: Collection[str]) -> Evidence:
    rows = {role: samples.feature_rows(role) for role in samples.rows if role in roles}
    if not rows:
        return Evidence(model.card)
    features = model.load()
    taken: dict = {role: features.take(rows[role]) for role in rows}
    return Evidence(model.card, labels=samples.labels, task=samples.annotations.task, **taken)


def _measure(metric: Metric, evidence: Evidence, settings: Settings, halves: int) -> Measurement:
    if "logits" in metric.needs and evidence.card.classifier is None:
        return Measurement(refusal="it needs a trained classifier head")
    if "target" not in roles_of([metric], settings):
        evidence = replace(evidence, target=None, source=None)
    elif "data" not in roles_of([metric], settings):
        evidence = replace(evidence, data=None, labels=None)
    if evidence.data and evidence.unlabelled and "labels" not in metric.needs:
        everything = Features.join([evidence.data, evidence.unlabelled])
        evidence = replace(evidence, data=everything, labels=None, groups=None)
    start = time.perf_counter()
    try:
        with score_warnings() as cautions:
            whole = metric.measure(evidence, settings)
    except InputError as error:
        return Measurement(refusal=str(error))
    seconds = time.perf_counter() - start
    try:
        with score_warnings():
            again = [
                metric.measure(_half_of(evidence, settings.seed, half), settings) for half in range(halves)
            ]
    except InputError:  # enough images for a score, too few for half of them
        again = []
    return Measurement((whole, *again), warnings=tuple(cautions), seconds=seconds)


def _half_of(evidence: Evidence, seed: int, repeat: int) -> Evidence:
    """The same rows for every model, and half of each class where there are labels.

    A half taken without replacement varies around the sample's value about as much as that varies around the
    truth. The bootstrap would do too, but its repeated rows inflate every metric that fits labels.
    """
    changes: dict = {}
    for stream, role in enumerate(("target", "source", "data")):
        features: Features | None = getattr(evidence, role)
        if features is None:
            continue
        labels = evidence.labels if role == "data" else None
        by_class = labels is not None and evidence.task == "classification"
        classes = np.asarray(labels) if by_class else np.zeros(len(features.penultimate), np.int64)
        rows = _half_of_each(classes, np.random.default_rng([seed, repeat, stream]))
        changes[role] = features.take(rows)
        if labels is not None:
            changes["labels"] = labels[rows]
            changes["groups"] = None if evidence.groups is None else evidence.groups[rows]
    return replace(evidence, **changes)


def _half_of_each(classes: NDArray[np.int64], generator: np.random.Generator) -> NDArray[np.intp]:
    members = (np.flatnonzero(classes == one) for one in np.unique(classes))
    return np.sort(np.concatenate([generator.permutation(rows)[: (len(rows) + 1) // 2] for rows in members]))
