"""Turn metric names into metrics, importing a user's own function where one is named."""

import pkgutil
import runpy
from collections.abc import Callable, Iterable
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._records import Metric
from rest_repro.metrics._table import find_metrics


def resolve_metrics(wanted: Iterable[str | Callable[..., float]]) -> tuple[Metric, ...]:
    """Each entry is a built-in name or group, a function, `package.module:function` or `file.py:function`."""
    metrics = find_metrics(_imported(one) if isinstance(one, str) and ":" in one else one for one in wanted)
    if not metrics:
        raise InputError("No metric was given. Name at least one, such as rest.")
    return metrics


def _imported(reference: str) -> Callable[..., float]:
    place, _, name = reference.rpartition(":")
    try:
        if place.endswith(".py"):
            function = runpy.run_path(str(Path(place).expanduser())).get(name)
        else:
            function = pkgutil.resolve_name(reference)
    except Exception as error:  # the user's module may raise anything while it is imported
        raise InputError(f"Cannot import the metric '{reference}': {error}") from error
    if not callable(function):
        raise InputError(f"Cannot import the metric '{reference}': {place} has no function '{name}'.")
    return function
