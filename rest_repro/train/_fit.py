"""The fit stage: fine-tune a ranking's first models, and save one with its head."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rest_repro._options import FitOptions
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro.features import (
    Embeddings,
    Execution,
    Failure,
    Located,
    ModelError,
    embed,
    locate_models,
    model_boundary,
    sample,
)
from rest_repro.inputs import ImageSet, Sampler, counted
from rest_repro.metrics import measure_for
from rest_repro.models import ModelSpec
from rest_repro.results import Candidate, Estimate, Trained
from rest_repro.scoring import Verdict
from rest_repro.train._fitted import Fitting, LinearHead, labelled_examples
from rest_repro.train._splits import Examples

_VALIDATION = 0.2
_TRAINING_COST = 5  # of an image, in passes through the tuned network


def fit(
    dataset: ImageSet,
    embeddings: Embeddings,
    verdict: Verdict,
    specs: Sequence[ModelSpec],
    options: FitOptions,
    settings: Settings,
    execution: Execution,
) -> Trained:
    """A record of what was done. A model's failure goes there too, so that the ranking is not lost.

    To fine-tune, `dataset` needs a test split: see `with_test_split`.
    """
    trained = Trained(next((estimate.measure for estimate in verdict.estimates.values()), ""))
    if options.finetune:
        attempts = [verdict.order[: options.finetune]]
    else:
        # Where the recommended model cannot be saved, one that cannot be told from it may be.
        equals = [verdict.recommended, *verdict.shortlist] if verdict.recommended else []
        attempts = [[name] for name in dict.fromkeys(equals)]
    by_name, failures = {spec.name: spec for spec in specs}, dict[str, Failure]()
    for names in attempts:
        with model_boundary(names[0], failures):
            located = locate_models([by_name[name] for name in names], download=False)
            training = _Training(dataset, embeddings, located, settings, execution)
            chosen, quality = (
                Candidate(names[0], False, None, None),
                _expectation(verdict.estimates.get(names[0])),
            )
            if options.finetune:
                trained, chosen, quality = training.compare()
            if options.save_model and verdict.recommended:
                training.save(options.save_model, chosen, quality)
                trained.sentences += [failure.reason for failure in failures.values()]
                trained.sentences.append(f"Saved {training.in_words(chosen)}.")
                trained.saved = chosen.model
                break
    if options.save_model and not verdict.recommended:
        trained.problem = "The ranking recommends no model, so none was saved."
    elif not trained.saved:
        trained.problem = next((failure.reason for failure in failures.values()), None)
    if trained.problem:
        log.warning("%s", trained.problem)
    return trained


class _Training:
    """Some models, and their features of the labelled sample."""

    def __init__(
        self,
        dataset: ImageSet,
        embeddings: Embeddings,
        located: Located,
        settings: Settings,
        execution: Execution,
    ) -> None:
        self._dataset, self._located, self._settings, self._execution = dataset, located, settings, execution
        self._task = dataset.annotations.task
        # A search that ran out of time has embedded only a part of the sample.
        whole = embeddings.samples.settings.labelled_samples == settings.labelled_samples
        self._embeddings = embeddings if whole and not located.failures else self._embed(dataset)
        self._examples = labelled_examples(self._embeddings.samples)
        self._measure = measure_for(self._examples.labels(self._task), self._task)
        self._fittings = {
            spec.name: Fitting(spec, weights, self._task, settings.preprocess, settings.seed, execution)
            for spec, weights in located.models
        }

    def compare(self) -> tuple[Trained, Candidate, str]:
        """Fine-tune on four fifths of the labelled sample, choose on the rest, and only then test.

        Returns the record, the best candidate, and how good that is in words.
        """
        assert self._dataset.test is not None
        kept, held = self._examples.validation_rows(_VALIDATION, self._settings.seed)
        tested = self._embed(self._dataset.test())
        train, test = self._examples.take(kept), labelled_examples(tested.samples)
        judged_on = self._examples.take(held), test
        self._announce(train, len(held) + len(test))
        candidates, failures = [], dict[str, Failure]()
        for name, fitting in self._fittings.items():
            features = _features(self._embeddings, name)
            start = LinearHead.fit(features[kept], train, self._task)
            whole = LinearHead.fit(features, self._examples, self._task)
            linear = start.outputs(features[held]), whole.outputs(_features(tested, name))
            candidates.append(Candidate(name, False, *self._values(linear, judged_on)))
            with model_boundary(name, failures):
                outputs = fitting.finetuned_outputs(train, start, judged_on)
                candidates.append(Candidate(name, True, *self._values(outputs, judged_on)))
        # Among equals, a linear head, which gets to learn from more images; and then the higher rank.
        best = max(candidates, key=lambda one: (round(one.validation or 0, 9), not one.finetuned))
        best.chosen = True
        trained = Trained(self._measure.name, candidates)
        quality = self._outcome(best, test, trained)
        trained.sentences = [
            f"The models were fine-tuned on {counted(len(train), 'image')} and compared on "
            f"{counted(len(held), 'validation image')}. The linear heads were then fitted on both. "
            f"The {counted(len(test), 'test image')} played no part in the choice.",
            *(f"Not fine-tuned: {failure.reason}" for failure in failures.values()),
            *self._leaks(test),
            quality,
        ]
        return trained, best, quality

    def save(self, folder: Path, chosen: Candidate, quality: str) -> None:
        rows = list(range(len(self._examples)))
        if chosen.finetuned:
            rows = self._examples.validation_rows(_VALIDATION, self._settings.seed)[0]
        train, dataset = self._examples.take(rows), self._dataset
        head = LinearHead.fit(_features(self._embeddings, chosen.model)[rows], train, self._task)
        names = dataset.annotations.target_names or list(dataset.label_columns[:1]) or ["value"]
        about = f"This is {self.in_words(chosen)}, trained on {counted(len(train), 'image')}. {quality}"
        self._fittings[chosen.model].save(folder, head, train if chosen.finetuned else None, names, about)

    def in_words(self, candidate: Candidate) -> str:
        label = self._fittings[candidate.model].spec.label
        return f"the fine-tuned {label}" if candidate.finetuned else f"{label} with a linear head"

    def _embed(self, images: ImageSet) -> Embeddings:
        embeddings = embed(
            sample(Sampler(images), None, self._settings, ["data"]), self._located, self._execution
        )
        if embeddings.failures:
            raise ModelError(next(iter(embeddings.failures.values())).reason)
        return embeddings

    def _announce(self, train: Examples, judged: int) -> None:
        seconds = 0.0
        for model in self._embeddings.only(self._fittings).entries:
            fitting = self._fittings[model.name]
            run = fitting.run_for(len(train))
            if not fitting.is_finetuned(train):
                passes = _TRAINING_COST * run.steps * run.batch_size + judged
                seconds += passes * (model.seconds_per_image or 0)
        if seconds:
            log.info(
                "Fine-tuning %s for %d steps of %d images: about %s. The same command resumes a stopped run.",
                counted(len(self._fittings), "model"),
                run.steps,
                run.batch_size,
                counted(math.ceil(seconds / 60), "minute"),
            )

    def _values(
        self, outputs: Sequence[np.ndarray], judged_on: Sequence[Examples]
    ) -> tuple[float | None, float | None]:
        validation, test = map(self._value, outputs, judged_on)
        return validation, test

    def _value(self, outputs: np.ndarray, examples: Examples) -> float | None:
        """None where the labels leave the measure undefined: all values alike, or no label present."""
        labels = examples.labels(self._task)
        defined = np.ptp(labels) if examples.has_numbers else examples.targets.any()
        return self._measure.value(outputs, labels) if defined else None

    def _leaks(self, test: Examples) -> list[str]:
        seen = {image.digest for image in self._examples.images}
        copies = sum(image.digest in seen for image in test.images)
        if not copies:
            return []
        return [f"Train holds copies of {counted(copies, 'test image')}, which inflates the test figures."]

    def _outcome(self, best: Candidate, test: Examples, trained: Trained) -> str:
        chosen = f"The best on validation is {self.in_words(best)}"
        if best.test is None:
            return f"{chosen}. The test images' labels are too alike to measure it on."
        chance = self._measure.guessing(test.labels(self._task))
        return (
            f"{chosen}. Its {self._measure.name} on the test images is {trained.text(best.test)}. "
            f"The chance level is {trained.text(chance)}."
        )


def _expectation(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    value, low, high = map(estimate.text, (estimate.value, estimate.low, estimate.high))
    images = f" on {counted(estimate.curve[-1][0], 'image')}" if estimate.curve else ""
    return f"Its cross-validated {estimate.measure}{images} is {value} (95% interval {low} to {high})."


def _features(embeddings: Embeddings, name: str) -> np.ndarray:
    return embeddings[name][embeddings.samples.feature_rows("data")]
