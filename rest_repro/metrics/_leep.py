"""LEEP, and the part of it that NLEEP shares."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro.metrics._checks import Labelled, check_labelled
from rest_repro.metrics._linalg import Floats, as_float64, class_sums, row_slices, softmax


def leep(logits: ArrayLike, labels: ArrayLike, *, logarithm: bool = True) -> float:
    """The log-likelihood of the labels when each source class votes for the target classes it meets.

    Paper: Nguyen et al., "LEEP: A New Measure to Evaluate Transferability of Learned Representations", ICML
        2020.
    Formula: mean_n log sum_z P(y_n | z) t_nz, where t = softmax(logits) and P(c | z) is class c's share of
        sum_n t_nz. `logarithm=False` drops the log, as the SFDA benchmark's code does.
    Shapes: logits (N, K), labels (N,) -> a float, at most 0.

    >>> round(leep([[2, 0], [2, 0], [0, 2], [0, 2]], ["cat", "cat", "dog", "dog"]), 3)
    -0.236
    """
    data = check_labelled(logits, labels, "LEEP", "logits")
    return expected_prediction(data, lambda rows: softmax(as_float64(rows)), data.columns, logarithm)


def expected_prediction(
    data: Labelled, assign: Callable[[NDArray[Any]], Floats], groups: int, logarithm: bool
) -> float:
    """LEEP for any soft assignment of rows to groups."""
    slices = row_slices(data.rows, groups)
    joint = np.zeros((data.classes, groups))
    for rows in slices:
        joint += class_sums(assign(data.matrix[rows]), data.labels[rows], data.classes)
    mass = joint.sum(axis=0)
    conditional = joint / np.where(mass > 0, mass, 1)
    likelihoods = np.concatenate(
        [np.einsum("nz,nz->n", assign(data.matrix[rows]), conditional[data.labels[rows]]) for rows in slices]
    )
    return float(np.mean(np.log(likelihoods) if logarithm else likelihoods))
