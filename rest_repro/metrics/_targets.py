"""Classification, multi-label or regression labels, checked and made into a matrix to regress on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._errors import InputError, unknown_name
from rest_repro._options import Task
from rest_repro.metrics._checks import as_array, check_labelled, check_matrix, label_numbers, rows_are_copies
from rest_repro.metrics._linalg import Floats

TASKS: tuple[Task, ...] = ("classification", "multilabel", "regression")
_MOST_FRACTIONAL_CLASSES = 20  # a few values that repeat, such as 0.5 and 1.5, may name classes


@dataclass(frozen=True)
class Supervised:
    """A checked matrix, in the dtype that it came in, with each row's label."""

    matrix: NDArray[Any]
    task: str
    labels: NDArray[Any]  # classes numbered 0..C-1 (N,), or else floats (N, C)
    groups: NDArray[np.intp]  # cross-validation holds out the rows of one group together

    def target_matrix(self) -> Floats:
        if self.task == "classification":
            return (self.labels[:, None] == np.arange(self.labels.max() + 1)).astype(np.float64)
        return self.labels


def check_supervised(
    features: ArrayLike, labels: ArrayLike, groups: ArrayLike | None, task: str, metric: str
) -> Supervised:
    values = as_array(labels, "labels")
    task = _task_of(values) if task == "auto" else task
    if task not in TASKS:
        raise unknown_name("task", task, ("auto", *TASKS))
    if task == "classification":
        data = check_labelled(features, labels, metric)
        matrix, targets = data.matrix, data.labels
    else:
        matrix = check_matrix(features)
        targets = _varying_targets(values, matrix, task, metric)
    group_numbers = np.arange(len(matrix)) if groups is None else label_numbers(groups, len(matrix), "groups")
    if not group_numbers.any():
        raise InputError(f"{metric} holds out whole groups, so it needs at least two, but there is only one.")
    return Supervised(matrix, task, targets, group_numbers)


def _task_of(labels: NDArray[Any]) -> str:
    if labels.ndim == 2 and labels.shape[1] > 1:
        return "multilabel" if np.isin(labels, (0, 1)).all() else "regression"
    if labels.dtype.kind != "f":
        return "classification"
    values = np.unique(labels[np.isfinite(labels)])
    many = len(values) > min(_MOST_FRACTIONAL_CLASSES, len(labels) / 2)
    return "regression" if many and (values % 1).any() else "classification"


def _varying_targets(labels: NDArray[Any], matrix: NDArray[Any], task: str, metric: str) -> Any:
    if labels.ndim not in (1, 2) or len(labels) != len(matrix):
        raise InputError(
            f"Give labels for each of the {len(matrix)} rows of features; got labels of shape {labels.shape}."
        )
    targets = check_matrix(labels.reshape(len(labels), -1), "labels").astype(np.float64)
    if task == "multilabel" and not np.isin(targets, (0, 1)).all():
        raise InputError("Multi-label targets must be a matrix of 0 and 1, with a column for each label.")
    if not np.ptp(targets, axis=0).any():
        raise InputError(f"{metric} needs labels that differ, but every sample has the same.")
    if rows_are_copies(matrix):
        raise InputError(f"{metric} needs samples that differ, but every row of the features is the same.")
    return targets
