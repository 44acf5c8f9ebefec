"""Score a model on the test split, less the test images that copy a training image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro.features import Embeddings, copied_from
from rest_repro.inputs import ImageSet
from rest_repro.metrics import Figure, Measure, figure_of, interval, other_accuracy
from rest_repro.results import HeldOutScore, OtherAccuracy
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._head import Outputs
from rest_repro.train._labelled import labelled_sample
from rest_repro.train._mistakes import mean_error

_FEWEST_GROUPS = 10
_FEWEST_NEW = 10  # test images that are not copies, or else half of all


@dataclass(frozen=True)
class HeldOut:
    """The labelled images of the test split."""

    embeddings: Embeddings
    images: ImageSet
    originals: NDArray[np.intp]  # for each, the training row that it copies, or -1
    rows: NDArray[np.intp]  # that count: those that copy none, or all where too few would be left

    @property
    def copies(self) -> int:
        return int((self.originals >= 0).sum())

    def outputs_of(self, model: FrozenModel) -> Outputs:
        return model.fitted.head.outputs(model.features_in(self.embeddings))


def held_out(model: FrozenModel, test: Embeddings) -> HeldOut:
    originals = copied_from(model.embeddings, test, model.name)
    rows, labels = np.flatnonzero(originals < 0), np.asarray(test.samples.labels)
    enough = len(rows) >= min(_FEWEST_NEW, len(labels) / 2) and model.measure.is_defined(labels[rows])
    return HeldOut(test, labelled_sample(test.samples), originals, rows if enough else np.arange(len(labels)))


def score_on_test(model: FrozenModel, test: HeldOut, outputs: Outputs) -> HeldOutScore:
    """Raises where the measure is undefined on the test labels."""
    samples, measure, rows = test.embeddings.samples, model.measure, test.rows
    labels = np.asarray(samples.labels)
    if not measure.is_defined(labels):
        raise InputError(f"The test images' labels do not vary, so their {measure.name} is undefined.")
    groups, sizes = samples.groups.numbers, np.bincount(samples.groups.numbers)
    # One held-out site says nothing of how sites vary, so its figure can only be for that site.
    if few_groups := len(sizes) if len(sizes) < min(_FEWEST_GROUPS, len(labels) / 2) else 0:
        groups = np.arange(len(labels))

    def figure(measure: Measure, rows: NDArray[np.intp]) -> Figure:
        weights = measure.image_weights(labels[rows], samples.weights[rows])
        return figure_of(measure, outputs[rows], labels[rows], weights, groups[rows])

    reached, other = figure(measure, rows), None
    if named := other_accuracy(measure):
        also = figure(named, rows)
        other = OtherAccuracy(named.name, also.value, also.chance_level)
    return HeldOutScore(
        measure.name,
        reached.value,
        *interval(measure, reached),
        baseline=reached.chance_level,
        model=model.name,
        split=samples.sets["target"].split,
        images=len(rows),
        split_images=samples.labelled_images,
        training_images=len(model.images),
        copies=test.copies,
        with_copies=figure(measure, np.arange(len(labels))).value if len(rows) < len(labels) else None,
        other=other,
        missing=_missing(model.images, labels[rows]),
        few_groups=few_groups,
        mean_error=mean_error(outputs[rows], labels[rows], samples.weights[rows])
        if measure.task == "regression"
        else None,
    )


def _missing(images: ImageSet, labels: NDArray[Any]) -> list[str]:
    present = np.flatnonzero(labels.any(axis=0)) if labels.ndim > 1 else np.unique(labels)
    return [name for number, name in enumerate(images.annotations.target_names) if number not in present]
