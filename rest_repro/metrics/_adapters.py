"""Turn array functions, ours and a user's, into the records that the pipeline runs."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._records import Evidence, Metric, Need, Parts, Settings, Task
from rest_repro.metrics._checks import as_array
from rest_repro.metrics._hub import part
from rest_repro.metrics._linalg import Floats

ARRAYS: tuple[Need, ...] = ("features", "logits", "labels")


def built_in(
    name: str,
    label: str,
    function: Callable[..., Any],
    combine: Callable[..., Floats] | None = None,
    *,
    caveat: str = "",
    slow: bool = False,
    tasks: tuple[Task, ...] = ("classification",),
) -> Metric:
    """A metric from a function that returns a score, or else the parts that `combine` takes.

    Parameter names say what they are given: the arrays, `groups`, `task`, `seed` and `logarithm`.
    """
    parameters = inspect.signature(function).parameters
    arrays = frozenset(need for need in ARRAYS if need in parameters)
    needs: frozenset[Need] = arrays | {"groups"} if "groups" in parameters else arrays

    def measure(evidence: Evidence, settings: Settings) -> Parts:
        about = {name: getattr(evidence, name) for name in ("groups", "task") if name in parameters}
        result = function(**_arrays(evidence, arrays, label), **about, **_options(function, settings))
        return result if combine else {"score": result}

    def combine_hub(hub: Sequence[Parts], settings: Settings) -> Floats:
        return combine(hub, **_options(combine, settings)) if combine else _scores(hub, settings)

    code = (built_in, function, combine) if combine else (built_in, function)
    return Metric(name, label, needs, measure, combine_hub, caveat=caveat, tasks=tasks, slow=slow, code=code)


def users_own(name: str, function: Callable[..., Any]) -> Metric:
    """A metric from a function that takes any of features, logits and labels, and returns a number."""
    signature = _users_signature(name, function)
    needs = frozenset(need for need in ARRAYS if need in signature.parameters)

    def measure(evidence: Evidence, settings: Settings) -> Parts:
        call = signature.bind_partial()
        call.arguments.update(_arrays(evidence, needs, name))
        call.apply_defaults()
        try:
            result = function(*call.args, **call.kwargs)
        except Exception as error:
            raise InputError(f"Your metric '{name}' failed with {type(error).__name__}: {error}") from error
        return {"score": _users_score(name, result)}

    return Metric(name, name, needs, measure, _scores)


def _scores(hub: Sequence[Parts], settings: Settings) -> Floats:
    return part(hub, "score")


def _options(function: Callable[..., Any], settings: Settings) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    return {name: getattr(settings, name) for name in ("seed", "logarithm") if name in parameters}


def _arrays(evidence: Evidence, needs: Iterable[Need], label: str) -> dict[str, NDArray[Any]]:
    """Read-only views, since every metric is handed the same arrays."""
    data = evidence.data
    available = {
        "features": (data and data.penultimate, "images"),
        "logits": (data and data.logits, "the logits of a trained head, which this model lacks"),
        "labels": (evidence.labels, "labelled images"),
    }
    views: dict[str, NDArray[Any]] = {}
    for need in sorted(needs):
        array, description = available[need]
        if array is None:
            raise InputError(f"{label} needs {description}.")
        views[need] = np.asarray(array).view()
        views[need].flags.writeable = False
    return views


def _users_signature(name: str, function: Callable[..., Any]) -> inspect.Signature:
    """The named parameters, all of which we can fill or leave at their defaults."""
    remedy = "Name its parameters from features, logits and labels, and give any other a default."
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError) as error:
        raise InputError(f"The parameters of your metric '{name}' cannot be read. {remedy}") from error
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    for parameter in named:
        if parameter.name not in ARRAYS and parameter.default is parameter.empty:
            raise InputError(
                f"Your metric '{name}' asks for '{parameter.name}', which is not on offer. {remedy}"
            )
    if not any(parameter.name in ARRAYS for parameter in named):
        raise InputError(f"Your metric '{name}' asks for no input. {remedy}")
    return inspect.Signature(named)


def _users_score(name: str, result: Any) -> float:
    value = as_array(result, f"result of your metric '{name}'")
    if value.size != 1 or value.dtype.kind not in "fiu":
        got = f"{value.size} values" if value.size != 1 else f"a value of type {type(result).__name__}"
        raise InputError(f"Your metric '{name}' must return one number; it returned {got}.")
    if not math.isfinite(score := float(value.item())):
        raise InputError(f"Your metric '{name}' must return a finite number; it returned {score}.")
    return score
