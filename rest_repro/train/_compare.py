"""Compare models with a linear head and fine-tuned: choose on a validation split, and report on test."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from rest_repro._progress import log
from rest_repro.features import Failure, model_boundary
from rest_repro.inputs import counted
from rest_repro.metrics import Measure
from rest_repro.results import Candidate, Trained
from rest_repro.train._examine import FineTuned
from rest_repro.train._finetune import Run
from rest_repro.train._head import Calibration, Outputs, recalibrate
from rest_repro.train._held_out import HeldOut
from rest_repro.train._labelled import labels_of, target_matrix
from rest_repro.train._transfer import Learner
from rest_repro.train._validation import validation_split

_VALIDATION_SHARE = 0.2
_TRAINING_COST = 5  # of one image, as a multiple of the time to embed it


@dataclass(frozen=True)
class FineTuning:
    """One model's, with what it takes to describe it and to save it."""

    run: Run
    calibration: Calibration  # on the validation images
    outputs: FineTuned


@dataclass(frozen=True)
class ComparedModels:
    record: Trained
    winner: Learner
    finetuning: FineTuning | None  # None where the winner's linear head won


def compare(learners: Sequence[Learner], test: HeldOut | None, seed: int) -> ComparedModels:
    """`learners` are in the ranking's order, and share one labelled sample."""
    images, measure = learners[0].frozen.images, learners[0].frozen.measure
    train_rows, validation_rows = validation_split(images, _VALIDATION_SHARE, seed)
    validation = images.take(validation_rows)
    held_out = [validation, test.images] if test else [validation]
    runs = {learner.spec.name: learner.finetuning_run(train_rows) for learner in learners}
    _log_duration(learners, runs, sum(map(len, held_out)))

    def candidate(name: str, finetuned: bool, on_validation: Outputs, on_test: Outputs | None) -> Candidate:
        tested = None
        if test and on_test is not None:
            tested = _value(measure, on_test[test.rows], labels_of(test.images)[test.rows])
        return Candidate(name, finetuned, _value(measure, on_validation, labels_of(validation)), tested)

    candidates, finetunings, failures = [], dict[str, FineTuning](), dict[str, Failure]()
    for learner in learners:
        # On validation, the head that was fitted on the training rows. On test, the head that would be saved.
        name, frozen = learner.spec.name, learner.frozen
        start = runs[name].head
        assert start
        linear = start.outputs(frozen.features_in(frozen.embeddings)[validation_rows])
        candidates.append(candidate(name, False, linear, test.outputs_of(frozen) if test else None))
        with model_boundary(name, failures):
            raw = learner.finetuned_outputs(runs[name], held_out)
            weights = frozen.embeddings.samples.weights[validation_rows]
            calibration = recalibrate(raw[0], target_matrix(validation), measure.task, weights)
            outputs = FineTuned(
                validation_rows, calibration.outputs(raw[0]), calibration.outputs(raw[1]) if test else None
            )
            finetunings[name] = FineTuning(runs[name], calibration, outputs)
            candidates.append(candidate(name, True, outputs.validation, outputs.test))

    # A tie goes to a linear head, which is trained on more images, and then to the higher rank.
    best = max(candidates, key=lambda one: (round(one.validation or 0, 9), not one.finetuned))
    winner = next(learner for learner in learners if learner.spec.name == best.model)
    sentences = [
        f"The models were fine-tuned on {counted(len(train_rows), 'image')} and compared on "
        f"{counted(len(validation_rows), 'validation image')}. The linear heads were then refitted on all "
        f"{len(images):,}.",
        *(f"Not fine-tuned: {failure.reason}" for failure in failures.values()),
        f"The best on validation is {candidate_name(winner.spec.label, finetuned=best.finetuned)}.",
    ]
    record = Trained(measure.name, [replace(one, chosen=one is best) for one in candidates], sentences)
    return ComparedModels(record, winner, finetunings[best.model] if best.finetuned else None)


def candidate_name(label: str, *, finetuned: bool) -> str:
    return f"the fine-tuned {label}" if finetuned else f"{label} with a linear head"


def _value(measure: Measure, outputs: Outputs, labels: NDArray[Any]) -> float | None:
    return measure.value(outputs, labels) if measure.is_defined(labels) else None


def _log_duration(learners: Sequence[Learner], runs: Mapping[str, Run], evaluated_images: int) -> None:
    schedule = runs[learners[0].spec.name].hyperparameters  # the same for every model
    passes = _TRAINING_COST * schedule.steps * schedule.batch_size + evaluated_images
    pending = [learner.spec.name for learner in learners if not learner.has_finished(runs[learner.spec.name])]
    models = learners[0].frozen.embeddings.only(pending).entries
    if seconds := passes * sum(model.seconds_per_image or 0 for model in models):
        log.info(
            "Fine-tuning %s for %d steps of %d images: about %s. The same command resumes a stopped run.",
            counted(len(learners), "model"),
            schedule.steps,
            schedule.batch_size,
            counted(math.ceil(seconds / 60), "minute"),
        )
