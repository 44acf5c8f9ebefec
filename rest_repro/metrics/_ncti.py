"""NCTI (Wang et al., ICCV 2023), as its authors released it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._records import Parts
from rest_repro.metrics._checks import check_labelled, warn
from rest_repro.metrics._discriminant import SMALLEST_SHRINKAGE, ClassModel, true_class
from rest_repro.metrics._hub import check_rescalable, measure_each, minmax, part
from rest_repro.metrics._linalg import Floats, principal_components

COMPONENTS = 64
SHRINKAGE_COMPONENTS = 32


def ncti(features: Sequence[ArrayLike], labels: ArrayLike) -> Floats:
    """How near each model's features are to neural collapse, relative to the other models, from -1 to 2.

    `features` holds one matrix for each model.
    """
    return combine_ncti(measure_each(measure_ncti, features, labels))


def measure_ncti(features: ArrayLike, labels: ArrayLike) -> Parts:
    data = check_labelled(features, labels, "NCTI")
    if data.rows < min(COMPONENTS, data.columns) + data.classes:
        warn(f"NCTI saturates with fewer samples than its {COMPONENTS} components plus classes. Use more.")
    reduced = principal_components(data.matrix, COMPONENTS)
    variance = reduced[:, :SHRINKAGE_COMPONENTS].var(axis=0, ddof=1).sum()
    shrinkage = max(float(np.exp(-variance)), SMALLEST_SHRINKAGE)
    model = ClassModel(replace(data, matrix=reduced))
    probabilities = np.concatenate([block for _, _, block in model.posteriors(shrinkage)])
    return {
        "seli": float(np.linalg.norm(reduced @ model.scatter.fisher_directions(shrinkage), "nuc")),
        "ncc": float(true_class(probabilities, data.labels).mean()),
        "vc": float(np.log(sum(np.linalg.norm(probabilities[rows], "nuc") for rows in data.members()))),
    }


def combine_ncti(hub: Sequence[Parts]) -> Floats:
    check_rescalable(len(hub), "NCTI")
    return minmax(part(hub, "seli")) + minmax(part(hub, "ncc")) - minmax(part(hub, "vc"))
