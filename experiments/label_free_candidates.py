"""Scores that need no labels and respond to the target. Each maps a hub's features to one score per model."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import entropy, rankdata, zscore
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import silhouette_score

from rest_repro import metrics

NEIGHBOURS = 10
Hub = Sequence[np.ndarray]


def directions(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(axis=0, dtype=np.float64)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def similarity(features: np.ndarray) -> np.ndarray:
    return directions(features) @ directions(features).T


def graph(similarities: np.ndarray) -> np.ndarray:
    """True where the column is among the row's nearest neighbours."""
    others = np.where(np.eye(len(similarities), dtype=bool), -np.inf, similarities)
    return rankdata(-others, method="ordinal", axis=1) <= NEIGHBOURS


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    return (first & second).sum() / first.sum()


def clusters(features: np.ndarray) -> np.ndarray:
    return AgglomerativeClustering(round(len(features) ** 0.5)).fit_predict(features)


def against_the_others(items: Sequence[np.ndarray], score: Callable) -> np.ndarray:
    return np.array([score(item, [*items[:index], *items[index + 1 :]]) for index, item in enumerate(items)])


def shared_neighbours(hub: Hub) -> np.ndarray:
    """The mean share of an image's neighbours that each other model finds too."""
    graphs = [graph(similarity(features)) for features in hub]
    return against_the_others(graphs, lambda own, others: np.mean([overlap(own, other) for other in others]))


def pooled_neighbours(hub: Hub) -> np.ndarray:
    """The same against one graph, of the other models' mean similarity."""
    matrices = [similarity(features) for features in hub]
    return against_the_others(
        matrices, lambda own, others: overlap(graph(own), graph(np.mean(others, axis=0)))
    )


def kernel_alignment(hub: Hub) -> np.ndarray:
    """The mean alignment of a model's similarities with each other model's."""
    kernels = [matrix.ravel() / np.linalg.norm(matrix) for matrix in map(similarity, hub)]
    return against_the_others(kernels, lambda own, others: np.mean(np.array(others) @ own))


def pseudo_label_logme(hub: Hub) -> np.ndarray:
    """LogME on clusters that the other models find together."""
    return against_the_others(
        hub,
        lambda own, others: metrics.logme(own, clusters(np.hstack([directions(other) for other in others]))),
    )


def mutual_neighbours(hub: Hub) -> np.ndarray:
    """How often an image is its neighbour's neighbour."""
    return np.array([overlap(own, own.T) for own in map(graph, map(similarity, hub))])


def closed_triangles(hub: Hub) -> np.ndarray:
    return np.array([metrics.closed_triangles(features) for features in hub])


def silhouette(hub: Hub) -> np.ndarray:
    """How well a model's own clusters are separated."""
    return np.array([silhouette_score(own, clusters(own)) for own in map(directions, hub)])


def agreement_and_structure(hub: Hub) -> np.ndarray:
    """Pooled neighbours plus closed triangles, each z-scored across the hub."""
    return zscore(pooled_neighbours(hub)) + zscore(closed_triangles(hub))


def view_retrieval(views: Hub) -> np.ndarray:
    """The mean reciprocal rank of a view's twin among all other views. Rows 2n and 2n + 1 are twins."""

    def score(features: np.ndarray) -> float:
        likeness, rows = similarity(features), np.arange(len(features))
        np.fill_diagonal(likeness, -np.inf)
        return np.mean(1 / (likeness >= likeness[rows, rows ^ 1, None]).sum(axis=1))

    return np.array([score(features) for features in views])


def lidar(views: Hub) -> np.ndarray:
    """The effective rank of the discriminant that tells the images apart (Thilak et al., arXiv 2312.04000).

    Two views give a singular scatter within images, so a tenth of its mean variance is added to its diagonal.
    """

    def score(features: np.ndarray) -> float:
        first, second = features[::2].astype(np.float64), features[1::2].astype(np.float64)
        means, halves = (first + second) / 2, (first - second) / 2
        means -= means.mean(axis=0)
        within = halves.T @ halves
        within += 0.1 * np.trace(within) / len(within) * np.eye(len(within))
        values = np.linalg.eigvalsh(means @ np.linalg.solve(within, means.T)).clip(0)
        return np.exp(entropy(values))

    return np.array([score(features) for features in views])


OF_VIEWS = (view_retrieval, lidar)
OF_IMAGES = (
    shared_neighbours,
    pooled_neighbours,
    kernel_alignment,
    pseudo_label_logme,
    mutual_neighbours,
    closed_triangles,
    silhouette,
    agreement_and_structure,
)
