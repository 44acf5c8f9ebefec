"""Halves of a sample, to see how much a score owes to the choice of images.

A half drawn without replacement varies around the sample's value about as much as the sample's value varies
around the truth. The bootstrap would do too, but its repeated rows inflate every metric that fits labels.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import Evidence, Features


def half_of(evidence: Evidence, seed: int, repeat: int) -> Evidence:
    """The same rows for every model, and half of each class where there are labels."""
    changes: dict = {}
    for stream, role in enumerate(("target", "source", "data")):
        features: Features | None = getattr(evidence, role)
        if features is None:
            continue
        labels = evidence.labels if role == "data" else None
        classes = np.zeros(len(features.penultimate), np.int64) if labels is None else labels
        rows = _half_of_each(classes, np.random.default_rng([seed, repeat, stream]))
        changes[role] = features.take(rows)
        if labels is not None:
            changes["labels"] = labels[rows]
    return replace(evidence, **changes)


def _half_of_each(classes: NDArray[np.int64], generator: np.random.Generator) -> NDArray[np.intp]:
    members = (np.flatnonzero(classes == one) for one in np.unique(classes))
    return np.sort(np.concatenate([generator.permutation(rows)[: (len(rows) + 1) // 2] for rows in members]))
