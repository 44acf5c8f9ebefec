"""Closed triangles and the prior: what orders the models where there are no labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._errors import InputError
from rest_repro._records import Parts
from rest_repro.metrics._checks import check_matrix, warn
from rest_repro.metrics._closed_triangles import FEWEST_IMAGES, closed_triangles, has_neighbourhoods
from rest_repro.metrics._hub import check_rescalable, part, z_scores
from rest_repro.metrics._linalg import Floats

LABEL = "Triangles + prior"


def triangles_prior(features: Sequence[ArrayLike], promises: Sequence[float | None]) -> Floats:
    """How tightly each model clusters the images, and how well it has done elsewhere. It needs no labels.

    Paper: Newman, "The structure and function of complex networks", SIAM Review 2003, for the triangles.
        The score is our own, and experiments/label_free.md compares it with ReST.
    Formula: z(closed triangles) + z(promise), where z standardises over the hub. A promise is the
        catalogue's, or any accuracy on one scale. One that is None counts as the mean of the others.
    Shapes: features, a list of M matrices (N, D_m) of the same images, promises (M,) -> (M,), with mean 0.

    >>> import numpy as np
    >>> two_clusters = [[side, step] for side in (-100, 100) for step in range(11)]
    >>> ring = [[np.cos(angle), np.sin(angle)] for angle in np.arange(22) * np.pi / 11]
    >>> triangles_prior([two_clusters, ring, ring], [None, 60, 50]).round(2)
    array([ 1.41,  0.29, -1.71])
    """
    if len(features) != len(promises):
        raise InputError(f"There are {len(features)} feature matrices, but {len(promises)} promises.")
    return combine_triangles_prior(list(map(measure_triangles_prior, features, promises)))


def measure_triangles_prior(features: ArrayLike, promise: float | None) -> Parts:
    matrix = check_matrix(features)
    # On a handful of images a promise still places its model, so the score is not saturated.
    if promise is None and len(matrix) < FEWEST_IMAGES:
        warn(f"{LABEL} needs {FEWEST_IMAGES} images to score a model that the catalogue lacks.")
    parts = {"triangles": closed_triangles(matrix) if has_neighbourhoods(matrix) else 0.0}
    return parts if promise is None else parts | {"promise": promise}


def combine_triangles_prior(hub: Sequence[Parts]) -> Floats:
    check_rescalable(len(hub), LABEL)
    promises = np.array([parts.get("promise", np.nan) for parts in hub], dtype=np.float64)
    known, scores = ~np.isnan(promises), z_scores(part(hub, "triangles"), scale=1)
    scores[known] += z_scores(promises[known], scale=1)
    return scores.round(9) + 0.0  # two models that lead in one part each tie, whatever the round-off
