"""Leave-one-out nearest-neighbour accuracy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._progress import progress
from rest_repro.metrics._linalg import Floats, as_float64, centring, squared_lengths
from rest_repro.metrics._targets import Supervised, check_supervised

TILE_ROWS = 2048
# Squared distances that differ by less than this share of the numbers behind them are tied.
ROUND_OFF = 1e-12


def knn(
    features: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None, *, task: str = "auto"
) -> float:
    """Leave-one-out accuracy of the nearest neighbour, in percent.

    Paper: Bolya et al., "Scalable Diverse Model Selection for Accessible Transfer Learning", NeurIPS 2021, as
        a baseline.
    Formula: 100 mean_n [y_j = y_n], for the j outside n's group with the least |x_j - x_n|. The first wins a
        tie. For multi-label tasks it is the micro-F1 in percent, and for regression R².
    Shapes: features (N, D), labels (N,) or (N, T), read as `ridge` reads them, groups (N,) -> a float.

    >>> knn([[0], [1], [5], [9]], ["cat", "cat", "dog", "dog"])
    75.0
    """
    data = check_supervised(features, labels, groups, task, "k-NN")
    truth, predicted = data.labels, data.labels[_nearest(data)]
    if data.task == "regression":
        return float(1 - np.square(predicted - truth).mean() / truth.var(axis=0).mean())
    if data.task == "multilabel":
        return float(200 * (predicted * truth).sum() / (predicted + truth).sum())
    return float(100 * np.mean(predicted == truth))


def _nearest(data: Supervised) -> NDArray[np.intp]:
    count, centre = len(data.matrix), centring(data.matrix)
    nearest, closest = np.zeros(count, dtype=np.intp), np.full(count, np.inf)

    def offer(rows: slice, candidates: slice, distances: Floats, lengths: Floats) -> None:
        least = distances.min(axis=1)
        tied = least + ROUND_OFF * (lengths + np.abs(least))
        better = tied < closest[rows]
        nearest[rows][better] = candidates.start + (distances <= tied[:, None]).argmax(axis=1)[better]
        closest[rows][better] = least[better]

    # Each tile of distances serves both its rows and its columns. Every row meets candidates in rising order.
    tiles = [slice(start, start + TILE_ROWS) for start in range(0, count, TILE_ROWS)]
    with progress("k-NN", len(tiles) * (len(tiles) + 1) // 2, "tile") as bar:
        for number, rows in enumerate(tiles):
            block = as_float64(data.matrix[rows], centre)
            lengths = squared_lengths(block)
            for columns in tiles[number:]:
                other = block if columns == rows else as_float64(data.matrix[columns], centre)
                other_lengths = squared_lengths(other)
                distances = block @ other.T
                distances *= -2
                distances += lengths[:, None]
                distances += other_lengths
                distances[data.groups[rows, None] == data.groups[columns]] = np.inf
                if columns != rows:
                    offer(columns, rows, distances.T, other_lengths)
                offer(rows, columns, distances, lengths)
                bar.update()
    return nearest
