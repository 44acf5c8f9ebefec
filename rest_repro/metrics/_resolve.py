"""Turn what a user asks for into metrics: names, groups, functions, and references to functions."""

import inspect
import itertools
import pkgutil
import runpy
import sys
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError, unknown_name
from rest_repro._records import Metric
from rest_repro.metrics._plugin import Function, users_own
from rest_repro.metrics._table import GROUPS, METRICS

# `Ranking.to_dataframe()` has these beside a column for each metric.
RESERVED_COLUMNS = ("rank", "model", "first_share", "parameters", "images_per_second")


def resolve_metrics(
    wanted: str | Function | Iterable[str | Function], params: Mapping[str, Any] | None = None
) -> tuple[Metric, ...]:
    """The metrics in the order given, without repeats.

    Each entry is a built-in name or group, a function, `package.module:function` or `file.py:function`.
    `params` are values for the users' functions' own parameters.
    """
    found: dict[str, Metric] = {}
    functions: list[Function] = []
    entries = [wanted] if isinstance(wanted, str) or callable(wanted) else wanted
    items = [_imported(entry) if isinstance(entry, str) and ":" in entry else entry for entry in entries]
    for item in items:
        if names := _built_in(item):
            found |= {name: METRICS[name] for name in names}
        elif not callable(item):
            raise InputError(f"A metric is a name or a function; got {item!r}.")
        elif item not in functions:
            functions.append(item)
            name = _free_name(item, {*METRICS, *GROUPS, *RESERVED_COLUMNS, *found})
            found[name] = users_own(name, item, params or {})
    if not found:
        raise InputError("No metric was given. Name at least one, such as rest.")
    _check_params(params or {}, found.values())
    return tuple(found.values())


def _check_params(params: Iterable[str], chosen: Iterable[Metric]) -> None:
    options = (option for metric in chosen for option in metric.options)
    known = {option.removeprefix("params.") for option in options if option.startswith("params.")}
    for name in params:
        if not known:
            raise InputError(f"None of the metrics takes params.{name}. Add your own to metrics.names.")
        if name not in known:
            raise unknown_name("parameter", str(name), known)


def _imported(reference: str) -> Function:
    place, _, name = reference.rpartition(":")
    try:
        if place.endswith(".py"):
            path = Path(place).expanduser().absolute()
            # So that it can import the files beside it. Last, so that none of them hides a package.
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
            function = runpy.run_path(str(path)).get(name)
        else:
            function = pkgutil.resolve_name(reference)
    except Exception as error:  # the user's module may raise anything while it is imported
        raise InputError(f"Cannot import the metric '{reference}': {error}") from error
    if not callable(function):
        raise InputError(f"Cannot import the metric '{reference}': {place} has no function '{name}'.")
    return function


def _built_in(item: object) -> tuple[str, ...]:
    """The names that a name, a group or one of our own functions stands for."""
    if not isinstance(item, str):
        module = inspect.getmodule(item)
        if module is None or module.__package__ != __package__:
            return ()
        return tuple(name for name in METRICS if getattr(module, name, None) is item)
    name = item.strip().lower()
    if name not in METRICS and name not in GROUPS:
        raise unknown_name("metric", item, [*METRICS, *GROUPS])
    return GROUPS.get(name, (name,))


def _free_name(function: Function, taken: Container[str]) -> str:
    """The function's own name, with a number if that name is taken."""
    inner = getattr(function, "func", function)  # of a functools.partial
    name = getattr(inner, "__name__", type(inner).__name__).replace("<lambda>", "custom")
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)
