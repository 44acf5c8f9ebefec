"""NCTI, as its authors released it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._records import Parts
from rest_repro.metrics._checks import check_labelled, warn
from rest_repro.metrics._discriminant import SMALLEST_SHRINKAGE, ClassModel
from rest_repro.metrics._hub import check_rescalable, measure_each, minmax, part
from rest_repro.metrics._linalg import Floats, principal_components, true_class

COMPONENTS = 64
SHRINKAGE_COMPONENTS = 32


def ncti(features: Sequence[ArrayLike], labels: ArrayLike) -> Floats:
    """How near each model's features are to neural collapse, against the other models.

    Paper: Wang et al., "How Far Pre-trained Models Are from Neural Collapse on the Target Dataset Informs
        their Transferability", ICCV 2023.
    Formula: minmax(||Z U||) + minmax(mean_n P(y_n | z_n)) - minmax(log sum_c ||P_c||), in the nuclear norm. Z
        holds 64 principal components. U are the Fisher directions and P the posteriors of a shrunken linear
        discriminant on Z, and P_c is P's rows of class c.
    Shapes: features, a list of M matrices (N, D_m) of the same images, labels (N,) -> (M,), from -1 to 2.

    >>> from sklearn.datasets import load_iris
    >>> features, labels = load_iris(return_X_y=True)
    >>> ncti([features, features[:, :3], features[:, :2]], labels).round(2)
    array([ 2.  ,  1.42, -1.  ])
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
