"""Closed triangles in the graph of nearest neighbours."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro.metrics._checks import check_matrix, rows_are_copies, warn

NEIGHBOURS = 10
FEWEST_IMAGES = NEIGHBOURS + 2  # with fewer, every image is every other's neighbour


def closed_triangles(features: ArrayLike) -> float:
    """How often a neighbour's neighbour is a neighbour too. It needs no labels, and favours tight clusters.

    Paper: Newman, "The structure and function of complex networks", SIAM Review 2003, defines a graph's
        transitivity. Scoring models by it is our own idea.
    Formula: sum((A A) * A) / sum(A A), where A_nj is 1 if x_j is among the 10 nearest to x_n, by the cosine
        of the centred features.
    Shapes: features (N, D) -> a float from 0 to 0.9.

    >>> closed_triangles([[side, step] for side in (-100, 100) for step in range(11)])
    0.9
    """
    from sklearn.neighbors import kneighbors_graph
    from sklearn.preprocessing import normalize

    matrix = check_matrix(features)
    if not has_neighbourhoods(matrix):
        warn(f"Closed triangles is 0 for every model with fewer than {FEWEST_IMAGES} different samples.")
        return 0.0
    directions = normalize(matrix - matrix.mean(axis=0, dtype=np.float64), copy=False)
    graph = kneighbors_graph(directions, NEIGHBOURS)
    two_steps = graph @ graph
    return float(two_steps.multiply(graph).sum() / two_steps.sum())


def has_neighbourhoods(matrix: NDArray[np.floating]) -> bool:
    return len(matrix) >= FEWEST_IMAGES and not rows_are_copies(matrix)
