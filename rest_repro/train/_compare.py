"""Compare models with a linear head and fine-tuned: choose on a validation split, and report on test."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rest_repro._progress import log
from rest_repro.features import Embeddings, Failure, model_boundary
from rest_repro.inputs import ImageSet, counted
from rest_repro.metrics import Measure
from rest_repro.results import Candidate, Trained
from rest_repro.train._evaluation import evaluate
from rest_repro.train._finetune import Run
from rest_repro.train._labelled import count_leaked, labelled_sample, labels_of, target_matrix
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


def compare(learners: Sequence[Learner], test_embeddings: Embeddings, seed: int) -> ComparedModels:
    """`learners` are in the ranking's order, and share one labelled sample."""
    images, measure = learners[0].images, learners[0].measure
    train_rows, validation_rows = validation_split(images, _VALIDATION_SHARE, seed)
    validation, test = images.take(validation_rows), labelled_sample(test_embeddings.samples)
    runs = {learner.spec.name: learner.finetuning_run(train_rows) for learner in learners}
    _log_duration(learners, runs, len(validation) + len(test))

    candidates, failures = [], dict[str, Failure]()
    for learner in learners:
        name = learner.spec.name
        values = _linear_values(learner, train_rows, validation_rows, test_embeddings)
        candidates.append(Candidate(name, False, *_where_defined(measure, values, validation, test)))
        with model_boundary(name, failures):
            values = learner.finetuned_values(runs[name], [validation, test])
            candidates.append(Candidate(name, True, *_where_defined(measure, values, validation, test)))

    # A tie goes to a linear head, which is trained on more images, and then to the higher rank.
    best = max(candidates, key=lambda one: (round(one.validation or 0, 9), not one.finetuned))
    winner = next(learner for learner in learners if learner.spec.name == best.model)
    summary = _summary(best, winner, test)
    sentences = [
        f"The models were fine-tuned on {counted(len(train_rows), 'image')} and compared on "
        f"{counted(len(validation), 'validation image')}. The linear heads were then refitted on all "
        f"{len(images):,}. The {counted(len(test), 'test image')} played no part in the choice.",
        *(f"Not fine-tuned: {failure.reason}" for failure in failures.values()),
    ]
    if leaked := count_leaked(images, test):
        sentences.append(
            f"The training images include copies of {counted(leaked, 'test image')}, "
            "which inflates the test results."
        )
    candidates = [replace(one, chosen=one is best) for one in candidates]
    record = Trained(measure.name, candidates, [*sentences, summary])
    return ComparedModels(record, winner, runs[best.model] if best.finetuned else None, summary)


def candidate_name(label: str, *, finetuned: bool) -> str:
    return f"the fine-tuned {label}" if finetuned else f"{label} with a linear head"


def _linear_values(
    learner: Learner, train_rows: list[int], validation_rows: list[int], test_embeddings: Embeddings
) -> list[float]:
    """On validation, of a head fitted on the training rows. On test, of the head that would be saved."""
    images, measure = learner.images, learner.measure
    features = learner.features_in(learner.embeddings)[validation_rows]
    on_validation = learner.linear_head(train_rows).outputs(features)
    on_test = learner.linear_head(range(len(images))).outputs(learner.features_in(test_embeddings))
    return [
        evaluate(measure, on_validation, target_matrix(images)[validation_rows])["accuracy"],
        evaluate(measure, on_test, target_matrix(labelled_sample(test_embeddings.samples)))["accuracy"],
    ]


def _where_defined(
    measure: Measure, values: Sequence[float], validation: ImageSet, test: ImageSet
) -> tuple[float | None, float | None]:
    on_validation, on_test = values
    return (
        on_validation if measure.is_defined(labels_of(validation)) else None,
        on_test if measure.is_defined(labels_of(test)) else None,
    )


def _summary(best: Candidate, winner: Learner, test: ImageSet) -> str:
    measure = winner.measure
    chosen = f"The best on validation is {candidate_name(winner.spec.label, finetuned=best.finetuned)}."
    if best.test is None:
        return f"{chosen} Its {measure.name} is undefined on the test images, whose labels do not vary."
    value, chance = map(Trained(measure.name).text, (best.test, measure.chance_level(labels_of(test))))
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
