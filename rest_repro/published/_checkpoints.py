"""Tell whether some weights are those that the published accuracies and records are about."""

from functools import cache
from math import isclose
from typing import Literal

import pandas as pd

from rest_repro._records import LayerRank, ModelCard
from rest_repro.published._numbers import authors_stable_ranks, read_shipped

Proof = Literal["hash", "stable ranks", "address"]
# The authors' code scores V2 weights against accuracies that were fine-tuned from V1. Only its own hub may.
AUTHORS_HUB = "cnn_released"


def proof_of(model: str, card: ModelCard, hub: str) -> Proof | None:
    """What shows that these weights are the benchmark's `model`, if anything does.

    The address that they came from counts only for the checkpoints that have neither a hash nor a record.
    """
    known = _checkpoints()
    known = known[(known["model"] == model) & (known["finetuned"] | (hub == AUTHORS_HUB))]
    if (card.sha256 or "").startswith(tuple(known["sha256"].dropna())):
        return "hash"
    if has_recorded_ranks(model, card) and (hub == AUTHORS_HUB or model not in recorded_with_v2()):
        return "stable ranks"
    return "address" if card.weights_from in set(known.loc[known["sha256"].isna(), "address"]) else None


def recorded_with_v2() -> set[str]:
    """The models whose stable ranks the ReST authors took from other weights than SFDA fine-tuned."""
    return set(_checkpoints().query("not finetuned")["model"])


def has_recorded_ranks(model: str, card: ModelCard) -> bool:
    """Whether both weights have the stable ranks that the ReST authors recorded for `model`."""
    records = authors_stable_ranks()
    layers = {"weight_penultimate": card.penultimate, "weight_classifier": card.classifier}
    return model in records.index and all(
        _is_recorded(layer, records.loc[model], column) for column, layer in layers.items()
    )


def _is_recorded(layer: LayerRank | None, record: pd.Series, column: str) -> bool:
    return (
        layer is not None
        and (layer.rows, layer.columns) == (record[f"{column}_rows"], record[f"{column}_cols"])
        # The records have four decimals, and were computed in float32.
        and isclose(layer.stable_rank, record[column], rel_tol=1e-5, abs_tol=2e-4)
    )


@cache
def _checkpoints() -> pd.DataFrame:
    return read_shipped("checkpoints")
