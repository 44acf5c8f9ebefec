"""Choose a pretrained vision model without fine-tuning them all.

Public: the names below, `rest_repro.metrics` and `rest_repro.agreement`. Everything else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rest_repro._errors import RestError, ScoreWarning

if TYPE_CHECKING:
    from rest_repro.ranking import Ranking, rank
    from rest_repro.results import Results, read_results

__all__ = ["Ranking", "RestError", "Results", "ScoreWarning", "rank", "read_results"]

# Imported on first use, so that `rest-rank --help` does not wait for pandas.
_HOMES = {"Ranking": "ranking", "rank": "ranking", "Results": "results", "read_results": "results"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in ("metrics", "agreement"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "agreement", "metrics"]
