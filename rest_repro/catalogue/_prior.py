"""The order in which to try models before any has seen the user's images."""

from collections.abc import Sequence

import numpy as np

from rest_repro import models
from rest_repro.catalogue._latency import estimated_latency
from rest_repro.models import Entry, entries

# Penalties in points of `Entry.promise`, for each doubling of a model's latency and of the similar models
# picked before it. Both were fixed before the prior was evaluated.
_COST_PENALTY = 5.0
_SIMILARITY_PENALTY = 3.0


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
    """By expected quality less cost. Each pick penalises models of the same family or pretraining data."""
    utility = np.array([entry.promise - _COST_PENALTY * np.log2(entry.cpu_ms) for entry in pool])
    kinds = np.array([[entry.family for entry in pool], [entry.pretraining for entry in pool]])
    kinds = np.unique(kinds, return_inverse=True)[1].reshape(kinds.shape)
    similar = np.zeros(kinds.shape)
    order = []
    for _ in pool:
        best = int(np.argmax(utility - _SIMILARITY_PENALTY * np.log2(1 + similar).sum(axis=0)))
        order.append(pool[best])
        utility[best] = -np.inf
        similar += kinds == kinds[:, [best]]
    return order


def _loadable(entry: Entry) -> bool:
    backend, _, name = entry.name.partition(":")
    return backend != "timm" or models.is_published(backend, name)
