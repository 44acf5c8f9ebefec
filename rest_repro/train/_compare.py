"""Compare models with a linear head and fine-tuned: choose on a validation split, and report on test."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rest_repro._progress import log
from rest_repro.features import Embeddings, Failure, model_boundary
from rest_repro.inputs import ImageSet, counted
from rest_repro.metrics import Measure
from rest_repro.results import Candidate, Trained
from rest_repro.train._evaluation import evaluate
from rest_repro.train._finetune import Run
from rest_repro.train._held_out import new_rows
from rest_repro.train._labelled import labelled_sample, labels_of, target_matrix
from rest_repro.train._transfer import Learner
from rest_repro.train._validation import validation_split

_VALIDATION_SHARE = 0.2
_TRAINING_COST = 5  # of one image, as a multiple of the time to embed it


@dataclass(frozen=True)
class ComparedModels:
    record: Trained
    winner: Learner
    run: Run | None  # the winner's fine-tuning, or None where its linear head won
    summary: str  # how good the winner is, for the saved model's README


def compare(learners: Sequence[Learner], test_embeddings: Embeddings | None, seed: int) -> ComparedModels:
    """`learners` are in the ranking's order, and share one labelled sample."""
    images, measure = learners[0].images, learners[0].measure
    train_rows, validation_rows = validation_split(images, _VALIDATION_SHARE, seed)
    held_out, test_rows, copies = [images.take(validation_rows)], list[int](), 0
    if test_embeddings is not None:
        rows, copies = new_rows(learners[0], test_embeddings)
        held_out.append(labelled_sample(test_embeddings.samples).take(test_rows := rows.tolist()))
    runs = {learner.spec.name: learner.finetuning_run(train_rows) for learner in learners}
    _log_duration(learners, runs, sum(map(len, held_out)))

    candidates, failures = [], dict[str, Failure]()
    for learner in learners:
        # On validation, a head fitted on the training rows. On test, the head that would be saved.
        name, features = learner.spec.name, learner.features_in(learner.embeddings)
        outputs = [learner.linear_head(train_rows).outputs(features[validation_rows])]
        if test_embeddings is not None:
            outputs.append(learner.head.outputs(learner.features_in(test_embeddings)[test_rows]))
        pairs = zip(outputs, held_out, strict=True)
        values = [evaluate(measure, one, target_matrix(images))["accuracy"] for one, images in pairs]
        candidates.append(Candidate(name, False, *_where_defined(measure, values, held_out)))
        with model_boundary(name, failures):
            values = learner.finetuned_values(runs[name], held_out)
            candidates.append(Candidate(name, True, *_where_defined(measure, values, held_out)))

    # A tie goes to a linear head, which is trained on more images, and then to the higher rank.
    best = max(candidates, key=lambda one: (round(one.validation or 0, 9), not one.finetuned))
    winner = next(learner for learner in learners if learner.spec.name == best.model)
    summary = _summary(best, winner, held_out[1:])
    tested = (
        f" The {counted(len(test_rows), 'test image')} played no part in the choice." if test_rows else ""
    )
    sentences = [
        f"The models were fine-tuned on {counted(len(train_rows), 'image')} and compared on "
        f"{counted(len(validation_rows), 'validation image')}. The linear heads were then refitted on all "
        f"{len(images):,}.{tested}",
        *(f"Not fine-tuned: {failure.reason}" for failure in failures.values()),
    ]
    if test_embeddings is not None and copies:
        left_out = len(test_rows) < len(test_embeddings.samples.weights)
        effect = "They are left out of the test results" if left_out else "They inflate the test results"
        sentences.append(f"The training images include copies of {counted(copies, 'test image')}. {effect}.")
    candidates = [replace(one, chosen=one is best) for one in candidates]
    record = Trained(measure.name, candidates, [*sentences, summary])
    return ComparedModels(record, winner, runs[best.model] if best.finetuned else None, summary)


def candidate_name(label: str, *, finetuned: bool) -> str:
    return f"the fine-tuned {label}" if finetuned else f"{label} with a linear head"


def _where_defined(
    measure: Measure, values: Sequence[float], held_out: Sequence[ImageSet]
) -> tuple[float | None, float | None]:
    """On validation, and on test if there is one."""
    defined = [measure.is_defined(labels_of(images)) for images in held_out]
    on_validation, *on_test = (value if known else None for value, known in zip(values, defined, strict=True))
    return on_validation, next(iter(on_test), None)


def _summary(best: Candidate, winner: Learner, tests: Sequence[ImageSet]) -> str:
    measure = winner.measure
    chosen = f"The best on validation is {candidate_name(winner.spec.label, finetuned=best.finetuned)}."
    if not tests:
        return chosen
    if best.test is None:
        return f"{chosen} Its {measure.name} is undefined on the test images, whose labels do not vary."
    labels = labels_of(tests[0])
    value, chance = map(
        Trained(measure.name).text, (best.test, measure.chance_level(labels, np.ones(len(labels))))
    )
    return f"{chosen} Its {measure.name} on the test images is {value}. The chance level is {chance}."


def _log_duration(learners: Sequence[Learner], runs: Mapping[str, Run], evaluated_images: int) -> None:
    schedule = runs[learners[0].spec.name].hyperparameters  # the same for every model
    passes = _TRAINING_COST * schedule.steps * schedule.batch_size + evaluated_images
    pending = [learner.spec.name for learner in learners if not learner.has_finished(runs[learner.spec.name])]
    models = learners[0].embeddings.only(pending).entries
    if seconds := passes * sum(model.seconds_per_image or 0 for model in models):
        log.info(
            "Fine-tuning %s for %d steps of %d images: about %s. The same command resumes a stopped run.",
            counted(len(learners), "model"),
            schedule.steps,
            schedule.batch_size,
            counted(math.ceil(seconds / 60), "minute"),
        )
