"""Choose a pretrained vision model without fine-tuning them all.

Public: the names below, `rest_repro.metrics` and `rest_repro.agreement`. Everything else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rest_repro._errors import RestError, ScoreWarning

if TYPE_CHECKING:
    from rest_repro.api import Ranking, embed, rank
    from rest_repro.features import Embeddings, read_embeddings
    from rest_repro.metrics import metric
    from rest_repro.predict import load_model
    from rest_repro.results import Results, read_results

__all__ = [
    "Embeddings",
    "Ranking",
    "RestError",
    "Results",
    "ScoreWarning",
    "embed",
    "load_model",
    "metric",
    "rank",
    "read_embeddings",
    "read_results",
]
_HOMES = {
    **dict.fromkeys(("Ranking", "embed", "rank"), "api"),
    **dict.fromkeys(("Embeddings", "read_embeddings"), "features"),
    **dict.fromkeys(("Results", "read_results"), "results"),
    "load_model": "predict",
    "metric": "metrics",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `rest-rank --help` does not wait for pandas."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in ("metrics", "agreement"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "agreement", "metrics"]
