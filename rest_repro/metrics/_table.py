"""The table of metrics by name. Adding one is a file with its function and a line here."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable
from typing import Any

from rest_repro import metrics
from rest_repro._errors import InputError, unknown_name
from rest_repro._records import Metric
from rest_repro.metrics._adapters import built_in, users_own
from rest_repro.metrics._etran import combine_etran, measure_etran
from rest_repro.metrics._ncti import combine_ncti, measure_ncti
from rest_repro.metrics._rest import combine_rest, measure_rest
from rest_repro.metrics._sfda_com import combine_sfda_com, measure_sfda_com

LEAD_CAVEAT = "LEAD's code and constants are unpublished: this is one reading of its paper, not the authors'."
SFDA_COM_CAVEAT = "SFDA-com rates a model within an ensemble. No code was found, so some choices are ours."

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        Metric("rest", "ReST", frozenset({"weights", "source"}), measure_rest, combine_rest),
        built_in("leep", "LEEP", metrics.leep),
        built_in("nce", "NCE", metrics.nce),
        built_in("nleep", "NLEEP", metrics.nleep, slow=True),
        built_in("logme", "LogME", metrics.logme),
        built_in("sfda", "SFDA", metrics.sfda),
        built_in("pactran", "PACTran", metrics.pactran, slow=True),
        built_in("rankme", "RankMe", metrics.rankme),
        built_in("etran_energy", "ETran (energy)", metrics.etran_energy),
        built_in("etran_cls", "ETran (classification)", metrics.etran_cls),
        built_in("etran", "ETran", measure_etran, combine_etran),
        built_in("lead", "LEAD (reading)", metrics.lead, caveat=LEAD_CAVEAT, slow=True),
        built_in("hscore", "H-score", metrics.hscore),
        built_in("hscore_shrinkage", "Shrinkage H-score", metrics.hscore_shrinkage),
        built_in("transrate", "TransRate", metrics.transrate),
        built_in("gbc", "GBC", metrics.gbc),
        built_in("parc", "PARC", metrics.parc),
        built_in("ncti", "NCTI", measure_ncti, combine_ncti),
        built_in("knn", "k-NN", metrics.knn),
        built_in(
            "sfda_com", "SFDA-com", measure_sfda_com, combine_sfda_com, caveat=SFDA_COM_CAVEAT, slow=True
        ),
    )
}
GROUPS = {"core": ("rest", "leep", "logme", "sfda"), "all": tuple(METRICS)}


def find_metrics(wanted: Iterable[str | Callable[..., Any]]) -> tuple[Metric, ...]:
    """Metrics by name, by group or from a user's functions, in the order given and without repeats."""
    found: dict[str, Metric] = {}
    functions: list[Callable[..., Any]] = []
    for item in [wanted] if isinstance(wanted, str) or callable(wanted) else wanted:
        if isinstance(item, str):
            found |= {name: METRICS[name] for name in _expand(item)}
        elif not callable(item):
            raise InputError(f"A metric is a name or a function; got {item!r}.")
        elif ours := [name for name in METRICS if getattr(metrics, name, None) is item]:
            found[ours[0]] = METRICS[ours[0]]
        elif item not in functions:
            functions.append(item)
            name = _free_name(item, {*METRICS, *GROUPS, *found})
            found[name] = users_own(name, item)
    return tuple(found.values())


def _expand(text: str) -> tuple[str, ...]:
    name = text.strip().lower()
    if name not in METRICS and name not in GROUPS:
        raise unknown_name("metric", text, [*METRICS, *GROUPS])
    return GROUPS.get(name, (name,))


def _free_name(function: Callable[..., Any], taken: Container[str]) -> str:
    """The function's own name, numbered where its rows would be taken for another metric's."""
    inner = getattr(function, "func", function)  # of a functools.partial
    name = getattr(inner, "__name__", type(inner).__name__).replace("<lambda>", "custom")
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)
