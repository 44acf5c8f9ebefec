"""The order in which to try models before any has seen the user's images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rest_repro import models
from rest_repro.catalogue._latency import estimated_latency
from rest_repro.models import Entry, entries

DEFAULT_BUDGET_SECONDS = 600.0

# A nominal job on timm's benchmark CPU, so that the order is the same on every machine.
_IMAGES = 500
_BYTES_PER_SECOND = 20e6
_TUNING_PASSES = 30  # ten epochs, each about three forward passes

# Frozen promise favours transformers, which a CPU cannot fine-tune in minutes. These places, counted from 0,
# go to CNNs, of two families, that half of the budget can.
_CNN_PLACES = (2, 4)
_CNN_FAMILIES = ("convnext", "efficientnet", "hgnet", "mobilenetv3", "regnet", "resnet")


class Penalties(NamedTuple):
    """In points of `Entry.promise`. experiments/judge_catalogue.py compares the choices."""

    free_share: float  # of the budget, which a model may cost without penalty
    cost: float  # for each doubling of its cost beyond that
    similarity: float  # for each doubling of the earlier picks of its family, and of its pretraining data


PENALTIES = Penalties(free_share=0.25, cost=10.0, similarity=3.0)


def candidates(
    max_parameters: int | None = None,
    max_latency_seconds: float | None = None,
    device: str = "cpu",
    budget_seconds: float | None = None,
) -> list[Entry]:
    """The entries within the limits, each at its own input size, in the prior's order for the budget."""
    kept = [entry for entry in entries().values() if _loadable(entry)]
    if max_parameters is not None:
        kept = [entry for entry in kept if entry.parameters <= max_parameters]
    if max_latency_seconds is not None:
        kept = [entry for entry in kept if estimated_latency(entry, device=device) <= max_latency_seconds]
    return ordered(kept, budget_seconds or DEFAULT_BUDGET_SECONDS)


def nominal_seconds(entry: Entry, passes: int = 1) -> float:
    """To download the model, and pass the nominal job's images through it."""
    return entry.download_bytes / _BYTES_PER_SECOND + passes * _IMAGES * entry.cpu_ms / 1000


def ordered(
    pool: Sequence[Entry], budget_seconds: float = DEFAULT_BUDGET_SECONDS, penalties: Penalties = PENALTIES
) -> list[Entry]:
    """By promise, less penalties for taking much of the budget and for resembling earlier picks."""
    shares = np.array([nominal_seconds(entry) for entry in pool]) / budget_seconds
    doublings = np.log2(np.maximum(1, shares / penalties.free_share))
    utility = np.array([entry.promise for entry in pool]) - penalties.cost * doublings
    tunable = np.array([_is_tunable_cnn(entry, budget_seconds) for entry in pool])
    kinds = np.array([[entry.family for entry in pool], [entry.pretraining for entry in pool]])
    kinds = np.unique(kinds, return_inverse=True)[1].reshape(kinds.shape)
    similar = np.zeros(kinds.shape)
    order = []
    for place in range(len(pool)):
        scores = utility - penalties.similarity * np.log2(1 + similar).sum(axis=0)
        if reserved := place in _CNN_PLACES and tunable.any():
            scores[~tunable] = -np.inf
        best = int(np.argmax(scores))
        order.append(pool[best])
        utility[best], tunable[best] = -np.inf, False
        if reserved:
            tunable &= kinds[0] != kinds[0, best]
        similar += kinds == kinds[:, [best]]
    return order


def _is_tunable_cnn(entry: Entry, budget_seconds: float) -> bool:
    return entry.family in _CNN_FAMILIES and nominal_seconds(entry, _TUNING_PASSES) <= budget_seconds / 2


def _loadable(entry: Entry) -> bool:
    backend, _, name = entry.name.partition(":")
    return backend != "timm" or models.is_published(backend, name)
