"""A user's function as a metric. The names of its parameters say what it is given: see docs/own-metric.md."""

import functools
import inspect
import json
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError, unknown_name
from rest_repro._files import digest_of
from rest_repro._options import Task
from rest_repro._records import Evidence, Features, Metric, Need, Parts, Settings
from rest_repro.metrics._adapters import ARRAYS, arrays_of, read_only, scores_of
from rest_repro.metrics._checks import as_array
from rest_repro.metrics._linalg import Floats
from rest_repro.metrics._targets import TASKS
from rest_repro.metrics._version import source_version

Function = Callable[..., Any]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_NEEDS: dict[str, Need] = {need: need for need in (*ARRAYS, "groups", "weights")}
_NEEDS |= {"source": "pair", "target": "pair"}
# A measurement is cached on these settings alone, so the others are for the step that combines.
_MEASURE_SETTINGS = ("seed", "logarithm")
_COMBINE_SETTINGS = (*_MEASURE_SETTINGS, "alpha", "gamma", "shift")


@dataclass(frozen=True)
class _Declared:
    label: str | None = None
    combine: Function | None = None
    tasks: tuple[Task, ...] = ("classification",)
    slow: bool = False
    caveat: str = ""
    version: str = ""  # of its source, where it asks for the cache


def metric(
    *,
    label: str | None = None,
    combine: Function | None = None,
    tasks: Task | Iterable[Task] = "classification",
    cache: bool = False,
    slow: bool = False,
    caveat: str = "",
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Declare more about your own metric than its parameters say. The function can still be called as it is.

    Args:
        label: Its name in tables and figures. The default is the function's name.
        combine: Takes the list of what the function returned for each model, which may then be a dictionary
            of numbers and arrays, and returns a score for each model.
        tasks: The `labels` that it can read: "classification", "multilabel" or "regression".
        cache: Keep each model's measurement until the function's file, or one of yours that it imports,
            is edited.
        slow: Do not measure it again on resampled halves of the images.
        caveat: A sentence to print wherever it appears.

    >>> @metric(label="Sparsity")
    ... def sparsity(features, threshold=0.0):
    ...     return (abs(features) <= threshold).mean()
    """
    served = (tasks,) if isinstance(tasks, str) else tuple(tasks)
    for task in served or ("",):
        if task not in TASKS:
            raise unknown_name("task", str(task), TASKS)
    if combine is not None and not callable(combine):
        raise InputError(f"combine must be a function; got {combine!r}.")

    def declare(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def declared(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            return function(*args, **kwargs)

        # Read as the file is imported: a later edit changes the file, but not the code that runs.
        version = source_version(function) if cache else ""
        vars(declared)["_declared"] = _Declared(label, combine, served, slow, caveat, version)
        return declared

    return declare


def users_own(name: str, function: Function, params: Mapping[str, Any]) -> Metric:
    """`params` replace the defaults of the parameters that have their names."""
    declared = getattr(getattr(function, "func", function), "_declared", _Declared())  # of a partial, too
    one = _Step(f"metric '{name}'", function, (*_NEEDS, "task", *_MEASURE_SETTINGS), params)
    needs = frozenset(_NEEDS[each] for each in one.inputs if each in _NEEDS)
    if not needs:
        raise InputError(f"Your metric '{name}' asks for no input. {one.remedy}")
    if {"groups", "task"} & one.inputs and "labels" not in needs:
        raise InputError(
            f"Your metric '{name}' must ask for labels too, since groups and task describe them."
        )
    steps = [one]
    if declared.combine:
        steps.append(_Step(f"combine of '{name}'", declared.combine, _COMBINE_SETTINGS, params, leading=1))

    def measure(evidence: Evidence, settings: Settings) -> Parts:
        result = one.call(vars(settings) | _inputs(evidence, one.inputs, name))
        if declared.combine and isinstance(result, Mapping):
            return {
                str(key): _numbers(value, f"'{key}' from your metric '{name}'")
                for key, value in result.items()
            }
        return {_ALONE if declared.combine else "score": _score(result, name)}

    def combine(hub: Sequence[Parts], settings: Settings) -> Floats:
        what = f"result of your combine of '{name}'"
        measured = [parts.get(_ALONE, dict(parts)) for parts in hub]
        values = np.asarray(_numbers(steps[1].call(vars(settings), measured), what), np.float64)
        if values.shape != (len(hub),) or not np.isfinite(values).all():
            raise InputError(
                f"The {what} must be a finite number for each of {len(hub)} models; got {values}."
            )
        return values

    read = [each for step in steps for each in step.inputs if each in _COMBINE_SETTINGS]
    return Metric(
        name,
        declared.label or name,
        needs,
        measure,
        combine if declared.combine else scores_of,
        caveat=declared.caveat,
        tasks=declared.tasks,
        slow=declared.slow,
        version=declared.version and digest_of(declared.version, one.described()),
        options=frozenset([*read, *(f"params.{each}" for step in steps for each in step.own)]),
    )


_ALONE = "(the one number)"


class _Step:
    """One of the user's functions, with its parameters sorted into our inputs and its own."""

    def __init__(
        self,
        name: str,
        function: Function,
        offered: Collection[str],
        params: Mapping[str, Any],
        leading: int = 0,
    ) -> None:
        """The `leading` parameters are filled by their place."""
        self._name, self._function = name, function
        self.remedy = f"Name its parameters from {', '.join(offered)}, and give any other a default."
        try:
            every = inspect.signature(function).parameters.values()
        except (TypeError, ValueError) as error:
            raise InputError(f"The parameters of your {name} cannot be read. {self.remedy}") from error
        named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        if len(named) < leading:
            raise InputError(f"Your {name} must take the list of the models' measurements.")
        self._signature = inspect.Signature(named)
        self.inputs: set[str] = set()
        self.own: dict[str, Any] = {}
        for each in named[leading:]:
            if each.name in offered and (each.default is each.empty or each.name in ARRAYS):
                self.inputs.add(each.name)
            elif each.name in params or each.default is not each.empty:
                self.own[each.name] = params.get(each.name, each.default)
            else:
                raise InputError(
                    f"Your {name} asks for '{each.name}', which is not one of the inputs. {self.remedy}"
                )

    def call(self, offered: Mapping[str, Any], *leading: Any) -> Any:
        call = self._signature.bind_partial()
        call.arguments.update(zip(self._signature.parameters, leading, strict=False))
        call.arguments.update(self.own | {name: offered[name] for name in self.inputs})
        try:
            return self._function(*call.args, **call.kwargs)
        except _AbsentError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
            raise InputError(f"Your {self._name} failed with {cause}{_line_of(error)}.") from error

    def described(self) -> str:
        """The values of its own parameters, as text that tells any two apart."""
        try:
            return json.dumps([self.own, getattr(self._function, "args", ())], sort_keys=True)
        except TypeError as error:
            raise InputError(
                f"Your {self._name} cannot be cached: its parameters must be numbers, text or lists of them."
            ) from error


def _line_of(error: Exception) -> str:
    """The last line that ran in the file of the user's function, since they will see no traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""


class _AbsentError(InputError, KeyError):
    __str__ = InputError.__str__


class _Layers(dict[str, NDArray[Any]]):
    """Read-only matrices by layer. Asking for one that is not there gives the cause."""

    def __init__(self, penultimate: Any, classifier: Any, cause: str) -> None:
        given = {"penultimate": penultimate, "classifier": classifier}
        super().__init__({layer: read_only(array) for layer, array in given.items() if array is not None})
        self._cause = "it needs a trained classifier head" if self else cause

    def __missing__(self, layer: str) -> NoReturn:
        if layer not in ("penultimate", "classifier"):
            raise KeyError(f"{layer!r} is neither 'penultimate' nor 'classifier'")
        raise _AbsentError(self._cause)


def _inputs(evidence: Evidence, names: Collection[str], label: str) -> dict[str, Any]:
    inputs: dict[str, Any] = arrays_of(evidence, [need for need in ARRAYS if need in names], label)
    inputs |= {
        "task": evidence.task,
        "groups": None if evidence.groups is None else read_only(evidence.groups),
    }
    for side in ("source", "target"):
        features: Features | None = getattr(evidence, side)
        inputs[side] = _Layers(
            features and features.penultimate, features and features.logits, f"it needs a {side}"
        )
    if "weights" in names:
        if not (matrices := evidence.matrices()):
            raise InputError(
                "it needs the layers' weights, which these embeddings do not hold. Save them again."
            )
        inputs["weights"] = _Layers(matrices["penultimate"], matrices.get("classifier"), "")
    return inputs


def _numbers(value: Any, what: str) -> Any:
    """A float, or an array that is the function's no longer: just what the cache would give back."""
    array = as_array(value, what)
    if array.dtype.kind not in "fiub":
        raise InputError(f"The {what} must be a number or an array of numbers; got a {type(value).__name__}.")
    return read_only(array.copy()) if array.ndim else float(array)


def _score(result: Any, name: str) -> float:
    if isinstance(result, Mapping):
        raise InputError(
            f"Your metric '{name}' must return one number, unless it declares how to combine parts."
        )
    value = as_array(result, f"result of your metric '{name}'")
    if value.size != 1 or value.dtype.kind not in "fiu":
        got = f"{value.size} values" if value.size != 1 else f"a value of type {type(result).__name__}"
        raise InputError(f"Your metric '{name}' must return one number; it returned {got}.")
    if not np.isfinite(score := float(value.item())):
        raise InputError(f"Your metric '{name}' must return a finite number; it returned {score}.")
    return score
