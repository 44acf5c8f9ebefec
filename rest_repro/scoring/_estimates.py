"""Cross-validate a linear head on each model's features, through the cache."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._progress import progress
from rest_repro._store import Store
from rest_repro.features import EmbeddedModel, Embeddings, Failure, Samples, model_boundary
from rest_repro.metrics import (
    BUILT_IN_VERSION,
    CrossValidation,
    Measure,
    check_supervised,
    cross_validate,
    learning_curve,
    measure_for,
)
from rest_repro.scoring._compare import Comparison
from rest_repro.scoring._fits import HeadProblem
from rest_repro.scoring._measure import score_warnings


@dataclass(frozen=True)
class Estimates:
    measure: Measure
    comparison: Comparison  # of the models that have an estimate
    refusals: dict[str, str]  # why others have none
    failures: dict[str, Failure]
    seconds: dict[str, float]
    curve: list[tuple[int, float]] = field(default_factory=list)  # of the first model, with fewer images


@dataclass(frozen=True)
class _Outcome:
    """One model's entry in the cache."""

    value: Any = None
    refusal: str = ""
    seconds: float = 0.0


def measure_of(samples: Samples, name: str) -> Measure:
    """The measure of this name for a labelled sample. `auto` looks at the whole set's classes."""
    assert samples.labels is not None
    return measure_for(samples.labels, samples.annotations.task, name, samples.weights)


def estimate(embeddings: Embeddings, measure_name: str, cache: Path) -> Estimates:
    """The embeddings must have a labelled sample."""
    measure, outcomes = measure_of(embeddings.samples, measure_name), {}
    failures: dict[str, Failure] = {}
    with progress("Cross-validating", len(embeddings), "model") as bar:
        for model in embeddings.entries:
            with model_boundary(model.name, failures):
                outcomes[model.name] = _cached(_cross_validation, model, embeddings.samples, measure, cache)
            bar.update()
    models = {
        name: msgspec.convert(one.value, CrossValidation, str_keys=True)
        for name, one in outcomes.items()
        if not one.refusal
    }
    return Estimates(
        measure,
        Comparison(models),
        refusals={name: one.refusal for name, one in outcomes.items() if one.refusal},
        failures=failures,
        seconds={name: one.seconds for name, one in outcomes.items()},
    )


def with_curve(estimates: Estimates, embeddings: Embeddings, cache: Path) -> Estimates:
    if not estimates.comparison.models:
        return estimates
    name = estimates.comparison.order[0]
    (model,), penalty = embeddings.only([name]).entries, estimates.comparison.models[name].penalty
    curve = _cached(_curve, model, embeddings.samples, estimates.measure, cache, penalty)
    seconds = estimates.seconds | {name: estimates.seconds[name] + curve.seconds}
    return replace(estimates, curve=[(images, value) for images, value in curve.value], seconds=seconds)


def _cross_validation(problem: HeadProblem) -> CrossValidation:
    return cross_validate(_checked(problem), problem.measure, problem.sampling_weights, problem.keep)


def _curve(problem: HeadProblem, penalty: float) -> list[tuple[int, float]]:
    return learning_curve(_checked(problem), problem.measure, problem.sampling_weights, penalty)


def _checked(problem: HeadProblem) -> Any:
    with score_warnings():
        return check_supervised(
            problem.features, problem.labels, problem.groups, problem.measure.task, "a linear head"
        )


def _cached(
    function: Callable[..., Any],
    model: EmbeddedModel,
    samples: Samples,
    measure: Measure,
    cache: Path,
    *more: float,
) -> _Outcome:
    labels, groups, weights = samples.labels, samples.groups.numbers, samples.weights
    assert labels is not None
    about = samples.fingerprint("data"), groups.tolist(), weights.tolist(), measure.name, more
    store, key = (
        Store("measurements", cache),
        digest_of(function.__name__, BUILT_IN_VERSION, model.key, about),
    )
    if model.key and (entry := store.read(key)):
        return _Outcome(**entry.header)
    features, start = model.load().penultimate[samples.feature_rows("data")], time.perf_counter()
    try:
        found = function(HeadProblem(features, labels, groups, measure, weights), *more)
        value = msgspec.to_builtins(found, str_keys=True, enc_hook=float)
        outcome = _Outcome(value, seconds=time.perf_counter() - start)
    except InputError as error:
        outcome = _Outcome(refusal=str(error).rstrip("."))
    if model.key:
        store.offer(key, vars(outcome))
    return outcome
