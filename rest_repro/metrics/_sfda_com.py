"""SFDA's score for choosing an ensemble."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._errors import InputError
from rest_repro._records import Parts
from rest_repro.metrics._checks import check_labelled
from rest_repro.metrics._discriminant import ClassModel
from rest_repro.metrics._hub import measure_each, part, require_several
from rest_repro.metrics._linalg import Floats, project, row_slices, triangular_factor
from rest_repro.metrics._sfda import adaptive_shrinkage, mixed_score, warn_if_saturated

SAMPLES = 3000
SFDA_WEIGHT = 0.5


def sfda_com(features: Sequence[ArrayLike], labels: ArrayLike, *, seed: int = 0) -> Floats:
    """Each model's worth in an ensemble. The k highest scores name the top-k ensemble.

    Paper: Shao et al., "Not All Models Are Equal: Predicting Model Transferability in a Self-challenging
        Fisher Space", ECCV 2022, appendix, Algorithm 2.
    Formula: (`sfda` + mean_n (||F_n|| - ||F_n without this model's row||)) / 2, in the nuclear norm. F_n has
        a row for each model: x_n on that model's C - 1 Fisher directions. Above 3,000 samples, `seed` chooses
        those that the mean is over.
    Shapes: features, a list of M matrices (N, D_m) of the same images, labels (N,) -> (M,).

    >>> from sklearn.datasets import load_iris
    >>> features, labels = load_iris(return_X_y=True)
    >>> sfda_com([features, features[:, :3], features[:, :2]], labels).round(2)
    array([1.71, 1.37, 6.01])
    """
    return combine_sfda_com(measure_each(measure_sfda_com, features, labels), seed)


def measure_sfda_com(features: ArrayLike, labels: ArrayLike) -> Parts:
    data = check_labelled(features, labels, "SFDA-com")
    warn_if_saturated(data, "SFDA-com")
    model = ClassModel(data)
    shrinkage = adaptive_shrinkage(model.scatter.within, np.ones(data.columns))
    embedding = project(data.matrix, model.scatter.fisher_directions(shrinkage))
    # A model with fewer than C - 1 columns has fewer directions; the others are zero.
    embedding = np.pad(embedding, ((0, 0), (0, data.classes - 1 - embedding.shape[1])))
    return {"sfda": mixed_score(model, shrinkage), "embedding": embedding}


def combine_sfda_com(hub: Sequence[Parts], seed: int) -> Floats:
    require_several(len(hub), "SFDA-com")
    embeddings = [np.asarray(parts["embedding"]) for parts in hub]
    if len({embedding.shape for embedding in embeddings}) > 1:
        raise InputError("SFDA-com needs the features of the same samples from every model.")
    chosen = _subset(embeddings, seed)
    gains = np.zeros(len(hub))
    for rows in row_slices(len(chosen), len(hub) * embeddings[0].shape[1]):
        # One column for each model. QR keeps the singular values of every set of columns, on fewer rows.
        stacks = triangular_factor(np.stack([each[chosen[rows]] for each in embeddings], axis=2))
        without = [_nuclear_sum(np.delete(stacks, model, axis=2)) for model in range(len(hub))]
        gains += _nuclear_sum(stacks) - np.array(without)
    return SFDA_WEIGHT * part(hub, "sfda") + (1 - SFDA_WEIGHT) * gains / len(chosen)


def _subset(embeddings: Sequence[Floats], seed: int) -> np.ndarray:
    """A sample of rows that depends on their content, and not on the order in which they are given."""
    by_length = np.argsort(sum(np.linalg.norm(embedding, axis=1) for embedding in embeddings))
    return np.random.default_rng(seed).permutation(by_length)[:SAMPLES]


def _nuclear_sum(stacks: Floats) -> float:
    return float(np.linalg.svd(stacks, compute_uv=False).sum())
