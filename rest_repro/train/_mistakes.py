"""One model's prediction for each image, and what it gets wrong."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rest_repro._errors import RestError
from rest_repro.features import picture_of
from rest_repro.inputs import ImageSet
from rest_repro.results import Confusion, Example, LabelFigures, Mistakes, label_lists, predicted
from rest_repro.train._head import Outputs
from rest_repro.train._labelled import labels_of, target_matrix

_MOST_EXAMPLES, _MOST_CONFLICTS, _MOST_IN_A_CONFLICT = 18, 4, 4
_MOST_CONFUSIONS = 5000


@dataclass(frozen=True)
class Part:
    """The images of one split, with the outputs of a model that has not learnt them."""

    split: str
    images: ImageSet
    outputs: Outputs
    copies: NDArray[np.intp]  # equal for copies and near-copies, also across parts
    places: NDArray[np.intp]  # of the images in their set, whose order the user knows
    weights: NDArray[np.float64]  # how many of that set's images each stands for

    def take(self, rows: Sequence[int], split: str | None = None) -> "Part":
        columns = self.outputs[rows], self.copies[rows], self.places[rows], self.weights[rows]
        return Part(split or self.split, self.images.take(rows), *columns)

    @cached_property
    def table(self) -> pd.DataFrame:
        known, labels = self.images.annotations, labels_of(self.images)
        names, given = known.target_names, labels.tolist()
        if known.task != "regression":
            given = label_lists(labels, names) if known.task == "multilabel" else [names[i] for i in given]
        table = pd.DataFrame({"path": list(self.images.names), "split": self.split, "label": given})
        return table.join(predicted(self.outputs, names, known.task))


def predictions_of(parts: Sequence[Part]) -> pd.DataFrame:
    """Rows of path, split, label, predicted and confidence."""
    return pd.concat([part.table.iloc[np.argsort(part.places)] for part in parts], ignore_index=True)


def mistakes_of(model: str, parts: Sequence[Part], counted: Part) -> Mistakes:
    """The figures are of `counted`, and the examples are of all the parts."""
    table = pd.concat([part.table for part in parts], ignore_index=True)
    task = counted.images.annotations.task
    images = [image for part in parts for image in part.images.images]

    def example(row: int) -> Example:
        own, picture = table.iloc[row], None
        with suppress(RestError):  # saved embeddings hold no pixels, and a file may be gone by now
            picture = picture_of(images[row])
        confidence = None if task == "regression" else float(own["confidence"])
        return Example(
            own["path"],
            own["split"],
            _text(own["label"]),
            _text(own["predicted"]),
            confidence,
            picture,
        )

    if task == "regression":
        badness = (table["predicted"] - table["label"]).abs().to_numpy()
    else:
        badness = np.concatenate([_confidence_if_wrong(part) for part in parts])
    worst = [row for row in np.argsort(-badness, kind="stable")[:_MOST_EXAMPLES].tolist() if badness[row] > 0]
    conflicts = list(_conflicts(table, np.concatenate([part.copies for part in parts])))
    own = counted.table
    return Mistakes(
        model,
        counted.split,
        len(own),
        wrong=None if task == "regression" else int((own["label"] != own["predicted"]).sum()),
        labels=[] if task == "regression" else _label_figures(counted),
        confusions=_confusions(own) if task == "classification" else [],
        mean_error=mean_error(counted.outputs, labels_of(counted.images), counted.weights)
        if task == "regression"
        else None,
        examples=list(map(example, worst)),
        conflicts=[list(map(example, rows)) for rows in conflicts[:_MOST_CONFLICTS]],
        conflict_count=len(conflicts),
        sampled_from=round(counted.weights.sum()) if counted.weights.max() > 1 else None,
    )


def mean_error(outputs: Outputs, numbers: NDArray[Any], weights: NDArray[np.float64]) -> float:
    return float(np.average(np.abs(outputs[:, 0] - numbers), weights=weights))


def _text(value: str | float) -> str:
    """A number has four digits, or else all of its whole part and one decimal."""
    if isinstance(value, str):
        return value
    digits = max(4, len(f"{abs(value):.0f}") + 1)
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _flags(part: Part) -> NDArray[np.bool_]:
    """Which classes or labels are predicted for each image."""
    if part.images.annotations.task == "multilabel":
        return part.outputs > 0
    return np.asarray(part.outputs.argmax(axis=1)[:, None] == np.arange(part.outputs.shape[1]))


def _confidence_if_wrong(part: Part) -> NDArray[np.float64]:
    """Zero where the prediction is right. Of several labels, the one that is most surely wrong counts."""
    wrong = _flags(part) != target_matrix(part.images)
    if part.images.annotations.task == "multilabel":
        return np.asarray((np.abs(part.outputs) * wrong).max(axis=1))
    return np.asarray(part.table["confidence"].to_numpy() * wrong.any(axis=1))


def _label_figures(part: Part) -> list[LabelFigures]:
    said, true = _flags(part), target_matrix(part.images)
    # A capped sample holds more than their share of the rare classes, which would flatter their precision.
    hits, claimed, present = (part.weights @ flags for flags in (said & true, said, true))
    f1 = 2 * hits / np.maximum(claimed + present, 1)
    return [
        LabelFigures(
            part.images.annotations.target_names[one],
            int(true[:, one].sum()),
            float(100 * hits[one] / claimed[one]) if claimed[one] else None,
            float(100 * hits[one] / present[one]) if present[one] else None,
        )
        for one in np.lexsort([-present, f1]).tolist()
        if claimed[one] or present[one]
    ]


def _confusions(table: pd.DataFrame) -> list[Confusion]:
    counts = table.groupby(["label", "predicted"]).size().sort_values(ascending=False, kind="stable")
    return [Confusion(label, said, int(count)) for (label, said), count in counts[:_MOST_CONFUSIONS].items()]


def _conflicts(table: pd.DataFrame, copies: NDArray[np.intp]) -> Iterator[list[int]]:
    """The rows of each set of copies whose labels differ, with one image for each label."""
    distinct = table.assign(copies=copies).drop_duplicates(["copies", "label"])
    for _, rows in distinct[distinct.duplicated("copies", keep=False)].groupby("copies", sort=False):
        yield rows.index[:_MOST_IN_A_CONFLICT].tolist()
