"""The examine stage: once a model is chosen, its test figure, its predictions and its mistakes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._progress import log
from rest_repro.features import Embeddings, Failure, model_boundary
from rest_repro.scoring import Verdict, measure_of
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._head import Outputs
from rest_repro.train._held_out import HeldOut, held_out, score_on_test
from rest_repro.train._mistakes import Part, mistakes_of, predictions_of
from rest_repro.train._training import Training

# Of the time that a budget leaves: to embed more images to learn from, and then to embed test images.
LEARNING_SHARE, TESTING_SHARE = 0.5, 0.7


@dataclass(frozen=True)
class FineTuned:
    """A fine-tuned model's calibrated outputs on the images that it has not learnt."""

    validation_rows: list[int]
    validation: Outputs
    test: Outputs | None
    training_images: int


def cross_validated(embeddings: Embeddings, measure: str, verdict: Verdict) -> Verdict:
    """The verdict with the recommended model's out-of-fold predictions, from the ranking's features alone."""
    failures: dict[str, Failure] = {}
    if (name := verdict.recommended) and name in verdict.estimates:
        with model_boundary(name, failures):
            return examined(verdict, FrozenModel(name, embeddings, measure_of(embeddings.samples, measure)))
        log.warning("No predictions: %s", failures[name].reason)
    return verdict


def tested(training: Training, verdict: Verdict) -> Verdict:
    """The same for the head that would be saved, and with its test figure or the reason why there is none."""
    assert verdict.recommended
    failures: dict[str, Failure] = {}
    with model_boundary(verdict.recommended, failures):
        learner = training.learner(training.spec_of(verdict.recommended), LEARNING_SHARE)
        if training.target.image_set.test:
            log.info("Testing %s.", verdict.recommended)
        test = training.test_embeddings(learner, TESTING_SHARE)
        return examined(verdict, learner.frozen, None if test is None else held_out(learner.frozen, test))
    untested = failures[verdict.recommended].reason if training.target.image_set.test else ""
    return cross_validated(training.ranked, training.measure_name, replace(verdict, untested=untested))


def examined(
    verdict: Verdict, model: FrozenModel, test: HeldOut | None = None, finetuned: FineTuned | None = None
) -> Verdict:
    """The verdict with all that describes this model: with its linear head, or as it was fine-tuned."""
    copies, learnt = model.embeddings.samples.groups.originals, len(model.images)
    parts = [Part("train", model.images, model.fitted.held_out, copies, *_sampling(model.embeddings))]
    if finetuned:
        # No fold held the other rows out, so their predictions remain those of the linear head's folds.
        rows = finetuned.validation_rows
        others = np.setdiff1d(np.arange(learnt), rows).tolist()
        validation = replace(
            parts[0].take(rows, "validation" if others else None), outputs=finetuned.validation
        )
        parts, learnt = (
            [parts[0].take(others), validation] if others else [validation],
            finetuned.training_images,
        )
    counted, score, untested = parts[-1], None, ""
    if test:
        outputs = finetuned.test if finetuned else test.outputs_of(model)
        assert outputs is not None
        own = len(copies) + test.embeddings.samples.groups.originals
        with_train = np.where(test.originals < 0, own, copies[test.originals])
        parts.append(Part("test", test.images, outputs, with_train, *_sampling(test.embeddings)))
        try:
            score = replace(
                score_on_test(model, test, outputs), training_images=learnt, finetuned=bool(finetuned)
            )
        except InputError as error:
            untested = str(error)
        if score and not score.is_of_copies:
            counted = parts[-1].take(test.rows.tolist())
    return replace(
        verdict,
        test=score,
        untested=untested or ("" if test else verdict.untested),
        predictions=predictions_of(parts),
        mistakes=mistakes_of(model.name, parts, counted),
    )


def _sampling(embeddings: Embeddings) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    return np.array(embeddings.samples.rows["data"]), embeddings.samples.weights
