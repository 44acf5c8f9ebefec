"""From a head's outputs to what a user reads: the prediction, its confidence and each probability."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro.results._tables import unguard

PREDICTIONS = "predictions.csv"  # in a result folder
LABEL_SEPARATOR = ";"  # between an image's labels in a multi-label task


def probabilities(outputs: NDArray[Any], task: str) -> NDArray[np.float64]:
    """A softmax over the classes, or a sigmoid for each label. Not for regression."""
    logits = np.asarray(outputs, np.float64)
    if task == "multilabel":
        return np.exp(-np.logaddexp(0, -logits))
    return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def predicted(outputs: NDArray[Any], names: Sequence[str], task: str) -> pd.DataFrame:
    """The columns `predicted` and `confidence`, for outputs of shape (images, names).

    The confidence is the probability that the whole prediction is right: in a multi-label task, every label
    of it. A regression has none.
    """
    if task == "regression":
        return pd.DataFrame({"predicted": np.asarray(outputs, np.float64)[:, 0], "confidence": np.nan})
    chances = probabilities(outputs, task)
    if task == "multilabel":
        labels, confidence = label_lists(outputs > 0, names), np.maximum(chances, 1 - chances).prod(axis=1)
    else:
        labels, confidence = [names[number] for number in outputs.argmax(axis=1)], chances.max(axis=1)
    return pd.DataFrame({"predicted": pd.Series(labels, dtype=str), "confidence": confidence})


def label_lists(flags: NDArray[Any], names: Sequence[str]) -> list[str]:
    """For each row of flags, its labels as one text. A row without any gives an empty one."""
    return [LABEL_SEPARATOR.join(names[number] for number in np.flatnonzero(row).tolist()) for row in flags]


def read_predictions(path: Path) -> pd.DataFrame:
    """A result folder's. Labels are text, except in a regression, which alone has no confidence."""
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        numbers = (
            ["confidence"] if (table["confidence"] != "").any() else ["label", "predicted", "confidence"]
        )
        columns = {
            name: cells.replace("", "nan").map(float) if name in numbers else cells.map(unguard)
            for name, cells in table.items()
        }
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    return pd.DataFrame(columns)
