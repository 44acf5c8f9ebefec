"""The order in which to try models before any has seen the user's images."""

from collections.abc import Sequence

import numpy as np

from rest_repro import models
from rest_repro.catalogue._latency import estimated_latency
from rest_repro.catalogue._table import Entry, entries

# In points of promise. Both were fixed before the prior was judged.
_DOUBLED_COST = 5.0
_DOUBLED_KIN = 3.0


def candidates(
    max_parameters: int | None = None, max_latency_seconds: float | None = None, device: str = "cpu"
) -> list[Entry]:
    """The entries within the limits, each at its own input size, in the prior's order."""
    kept = [entry for entry in entries().values() if _loadable(entry)]
    if max_parameters is not None:
        kept = [entry for entry in kept if entry.parameters <= max_parameters]
    if max_latency_seconds is not None:
        kept = [entry for entry in kept if estimated_latency(entry, device=device) <= max_latency_seconds]
    return ordered(kept)


def ordered(pool: Sequence[Entry]) -> list[Entry]:
    """By promise for the cost. Each pick sets back the rest of its family, and of its pretraining data."""
    worth = np.array([entry.promise - _DOUBLED_COST * np.log2(entry.cpu_ms) for entry in pool])
    kinds = np.array([[entry.family for entry in pool], [entry.pretraining for entry in pool]])
    kinds = np.unique(kinds, return_inverse=True)[1].reshape(kinds.shape)
    kin = np.zeros(kinds.shape)
    order = []
    for _ in pool:
        best = int(np.argmax(worth - _DOUBLED_KIN * np.log2(1 + kin).sum(axis=0)))
        order.append(pool[best])
        worth[best] = -np.inf
        kin += kinds == kinds[:, [best]]
    return order


def _loadable(entry: Entry) -> bool:
    backend, _, name = entry.name.partition(":")
    return backend != "timm" or models.is_published(backend, name)
