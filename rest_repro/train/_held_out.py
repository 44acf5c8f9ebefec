"""The test stage: score a model's linear head on the test split, once everything is chosen."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._progress import log
from rest_repro.features import Embeddings, Failure, copied_from, model_boundary
from rest_repro.metrics import Figure, Measure, figure_of, interval, other_accuracy
from rest_repro.results import HeldOutScore, OtherAccuracy
from rest_repro.scoring import Verdict
from rest_repro.train._training import Training
from rest_repro.train._transfer import Learner

_FEWEST_GROUPS = 10
_FEWEST_NEW = 10  # test images that are not copies, or else half of all


def tested(training: Training, verdict: Verdict) -> Verdict:
    """The verdict with the recommended model's test figure, or else with the reason why there is none."""
    assert verdict.recommended
    failures: dict[str, Failure] = {}
    with model_boundary(verdict.recommended, failures):
        log.info("Testing %s.", verdict.recommended)
        return replace(verdict, test=score_on_test(training, verdict.recommended))
    return replace(verdict, untested=failures[verdict.recommended].reason)


def score_on_test(training: Training, name: str) -> HeldOutScore:
    """With the head that would be saved. Raises where the measure is undefined on the test labels."""
    (learner,) = training.learners(name)
    test = training.test_embeddings([learner])
    assert test is not None
    samples, measure = test.samples, learner.measure
    labels = np.asarray(samples.labels)
    if not measure.is_defined(labels):
        raise InputError(f"The test images' labels do not vary, so their {measure.name} is undefined.")
    outputs = learner.head.outputs(learner.features_in(test))
    groups, sizes = samples.groups.numbers, np.bincount(samples.groups.numbers)
    # One held-out site says nothing of how sites vary, so its figure can only be for that site.
    if few_groups := len(sizes) if len(sizes) < min(_FEWEST_GROUPS, len(labels) / 2) else 0:
        groups = np.arange(len(labels))

    def figure(measure: Measure, rows: NDArray[np.intp]) -> Figure:
        weights = measure.image_weights(labels[rows], samples.weights[rows])
        return figure_of(measure, outputs[rows], labels[rows], weights, groups[rows])

    rows, copies = new_rows(learner, test)
    reached, other = figure(measure, rows), None
    if named := other_accuracy(measure):
        also = figure(named, rows)
        other = OtherAccuracy(named.name, also.value, also.chance_level)
    return HeldOutScore(
        measure.name,
        reached.value,
        *interval(measure, reached),
        baseline=reached.chance_level,
        model=learner.spec.name,
        split=samples.sets["target"].split,
        images=len(rows),
        split_images=samples.labelled_images,
        training_images=len(learner.images),
        copies=copies,
        with_copies=figure(measure, np.arange(len(labels))).value if len(rows) < len(labels) else None,
        other=other,
        missing=_missing(learner, labels[rows]),
        few_groups=few_groups,
    )


def _missing(learner: Learner, labels: NDArray[Any]) -> list[str]:
    present = np.flatnonzero(labels.any(axis=0)) if labels.ndim > 1 else np.unique(labels)
    return [
        name for number, name in enumerate(learner.images.annotations.target_names) if number not in present
    ]


def new_rows(learner: Learner, test: Embeddings) -> tuple[NDArray[np.intp], int]:
    """The test rows that copy no training image, or all where too few are left; and the number of copies."""
    copied = copied_from(learner.embeddings, test, learner.spec.name)
    rows, labels = np.flatnonzero(~copied), np.asarray(test.samples.labels)
    enough = len(rows) >= min(_FEWEST_NEW, len(copied) / 2) and learner.measure.is_defined(labels[rows])
    return rows if enough else np.arange(len(copied)), int(copied.sum())
