"""Turn our array functions into the records that the pipeline runs."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._options import Task
from rest_repro._records import Evidence, Metric, Need, Parts, Settings
from rest_repro.metrics._hub import part
from rest_repro.metrics._linalg import Floats

ARRAYS: tuple[Need, ...] = ("features", "logits", "labels")
_FACTS: tuple[Need, ...] = ("groups", "promise")


def built_in(
    name: str,
    label: str,
    function: Callable[..., Any],
    combine: Callable[..., Floats] | None = None,
    *,
    caveat: str = "",
    slow: bool = False,
    fewest_images: int = 0,
    tasks: tuple[Task, ...] = ("classification",),
) -> Metric:
    """A metric from a function that returns a score, or else the parts that `combine` takes.

    Parameter names say what they are given: the arrays, `groups`, `task`, `promise`, `seed` and `logarithm`.
    """
    parameters = inspect.signature(function).parameters
    arrays = frozenset(need for need in ARRAYS if need in parameters)
    needs = arrays | {need for need in _FACTS if need in parameters}

    def measure(evidence: Evidence, settings: Settings) -> Parts:
        about = {name: getattr(evidence, name) for name in (*_FACTS, "task") if name in parameters}
        result = function(**arrays_of(evidence, arrays, label), **about, **_options(function, settings))
        return result if combine else {"score": result}

    def combine_hub(hub: Sequence[Parts], settings: Settings) -> Floats:
        return combine(hub, **_options(combine, settings)) if combine else scores_of(hub, settings)

    options = frozenset(name for step in (function, combine) if step for name in _options(step, Settings()))
    code = (built_in, function, combine) if combine else (built_in, function)
    return Metric(
        name,
        label,
        needs,
        measure,
        combine_hub,
        caveat=caveat,
        tasks=tasks,
        slow=slow,
        fewest_images=fewest_images,
        code=code,
        options=options,
    )


def scores_of(hub: Sequence[Parts], settings: Settings) -> Floats:
    return part(hub, "score")


def _options(function: Callable[..., Any], settings: Settings) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    return {name: getattr(settings, name) for name in ("seed", "logarithm") if name in parameters}


def arrays_of(evidence: Evidence, needs: Iterable[Need], label: str) -> dict[str, NDArray[Any]]:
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
        views[need] = read_only(array)
    return views


def read_only(array: Any) -> NDArray[Any]:
    """A view, since every metric is handed the same arrays."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
