"""After the ranking: fine-tune its first models, and save one with its head."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from rest_repro import inputs, models
from rest_repro._errors import InputError
from rest_repro._progress import log
from rest_repro._records import whole_number
from rest_repro.features import Embedded, Located, ModelError, Sampling, embed_hub, model_boundary
from rest_repro.inputs import ImageSet, Sampler, counted
from rest_repro.metrics import measure_for
from rest_repro.report import standings
from rest_repro.results import Candidate, Results, Trained, Verdict, manifest_of
from rest_repro.run import Study
from rest_repro.train import MODEL_FOLDER, Examples, Fitting, LinearHead, labelled_examples

_VALIDATION = 0.2
_DRAWN = 1.25  # times the cap on labelled images, so that the cap is left once a fifth is held out
_TRAINING_COST = 5  # of an image, in passes through the tuned network


@dataclass(frozen=True)
class Request:
    folder: Path | None
    finetune: int  # how many models

    def __bool__(self) -> bool:
        return bool(self.folder or self.finetune)


def request_of(
    save_model: str | os.PathLike[str] | None, finetune: int, study: Study, others: Sequence[Path | None]
) -> Request:
    """Refuses, before any download, what could not be done in the end. `others` are folders to be written."""
    folder = None if save_model is None else Path(save_model).expanduser()
    request = Request(folder, whole_number("finetune", finetune, 0))
    if not request:
        return request
    (hub,), (target,) = study.hubs, study.targets
    doing = "Saving a model" if folder else "Fine-tuning"
    if not isinstance(target, ImageSet):
        raise InputError(f"{doing} needs the images and the weights, and embeddings hold neither.")
    if target.annotations.task == "none" or target.class_count == 1:
        has = "only one class" if target.class_count else "none"
        raise InputError(f"{doing} needs labels to learn, and {target.name} has {has}.")
    if folder:
        if modules := [spec.name for spec in hub.specs if spec.backend == "module"]:
            raise InputError(
                f"{modules[0]} is a module of your own, which no library could load from a folder. "
                "Name it as timm:ARCH@FILE, torchvision:ARCH@FILE or a transformers folder."
            )
        if any(other and other.resolve().is_relative_to(folder.resolve()) for other in others):
            raise InputError(f"The model needs a folder of its own, such as {folder / 'model'}.")
        read = (spec.path for spec in hub.specs if spec.path)
        if any(path.resolve().is_relative_to(folder.resolve()) for path in read):
            raise InputError(f"{folder} holds one of the models to rank. Name another folder to save in.")
        MODEL_FOLDER.check_destination(folder)
    return request


def with_test_split(study: Study) -> Study:
    """Where the user has no test split, a fifth is set aside before the ranking can see it."""
    (hub,), target = study.hubs, _target(study)
    if target.test:
        return study
    cap = hub.variants[0].labelled_samples
    drawn = _embed(study, [], target, cap and round(_DRAWN * cap)).samples
    places = {name: row for row, name in enumerate(target.names)}
    rows = [places[image.name] for image in drawn.images_of("data")]
    sample = target.subset(rows, target.split)
    sample.annotations = replace(sample.annotations, groups=list(map(str, drawn.units.numbers)))
    test = inputs.hold_out(sample)[1]
    test.notes = []
    # Labelled images that were not drawn stay out too: they may be near-copies of the test images.
    unused = set(target.annotations.labelled_rows()) - set(rows) | {places[name] for name in test.names}
    train = target.subset([row for row in range(len(target)) if row not in unused], target.split)
    train.test = lambda: test
    train.notes.append(
        f"{target.name} has no test split, so {counted(len(test), 'image')} are set aside to test the "
        f"fine-tuning on. The ranking reads {len(rows) - len(test):,} others."
    )
    return replace(study, targets=[train])


def train_and_save(study: Study, results: Results, request: Request) -> Results:
    """`results`, with a record of what was done. A model's failure goes there too, so the ranking is kept."""
    verdict = manifest_of(results).verdict
    assert verdict is not None
    trained = Trained(next((estimate.measure for estimate in verdict.estimates.values()), ""))
    first = list(standings(results, verdict)["model"][: request.finetune])
    # Where the recommended model cannot be saved, one that cannot be told from it may be.
    equals = [verdict.recommended, *verdict.shortlist] if verdict.recommended else []
    failures: dict[str, str] = {}
    for names in [first] if first else [[name] for name in dict.fromkeys(equals)]:
        with model_boundary(names[0], failures):
            training = _Training(study, names)
            if request.finetune:
                trained = training.compare()
            if request.folder and verdict.recommended:
                name, finetuned, quality = _to_save(trained, verdict, names[0])
                what = training.save(request.folder, name, finetuned, quality)
                trained.sentences += [*failures.values(), f"Saved {what}."]
                trained.saved = name
                break
    if request.folder and not verdict.recommended:
        trained.problem = "The ranking recommends no model, so none was saved."
    elif not trained.saved:
        trained.problem = next(iter(failures.values()), None)
    if trained.problem:
        log.warning("%s", trained.problem)
    return replace(results, manifest=results.manifest | {"trained": asdict(trained)})


def _to_save(trained: Trained, verdict: Verdict, name: str) -> tuple[str, bool, str]:
    """The model, whether it is fine-tuned, and how good it is: the best candidate if any, or else `name`."""
    if best := next((one for one in trained.candidates if one.chosen), None):
        return best.model, best.finetuned, trained.sentences[-1]
    return name, False, _expectation(verdict, name)


class _Training:
    def __init__(self, study: Study, names: Sequence[str]) -> None:
        specs = {spec.name: spec for spec in study.hubs[0].specs}
        located = [(specs[name], models.locate(specs[name], download=False)) for name in names]
        settings, self._study, self._target = study.hubs[0].variants[0], study, _target(study)
        self._located, self._seed, self._cap = located, settings.seed, settings.labelled_samples
        self._task = self._target.annotations.task
        self._fittings = {
            spec.name: Fitting(spec, weights, self._task, settings.preprocess, settings.seed, study.execution)
            for spec, weights in located
        }
        self._embedded = _embed(study, located, self._target, self._cap)
        self._examples = labelled_examples(self._embedded.samples)
        self._measure = measure_for(self._examples.labels(self._task), self._task)

    def compare(self) -> Trained:
        """Fine-tune on four fifths of the labelled sample, choose on the rest, and only then test."""
        assert self._target.test is not None
        kept, held = self._examples.validation_rows(_VALIDATION, self._seed)
        tested = _embed(self._study, self._located, self._target.test(), self._cap)
        train, test = self._examples.take(kept), labelled_examples(tested.samples)
        judged_on = self._examples.take(held), test
        self._announce(train, len(held) + len(test))
        candidates, failures = [], dict[str, str]()
        for name, fitting in self._fittings.items():
            features = _features(self._embedded, name)
            start = LinearHead.fit(features[kept], train, self._task)
            whole = LinearHead.fit(features, self._examples, self._task)
            linear = start.outputs(features[held]), whole.outputs(_features(tested, name))
            candidates.append(self._candidate(name, linear, judged_on, finetuned=False))
            with model_boundary(name, failures):
                outputs = fitting.finetuned_outputs(train, start, judged_on)
                candidates.append(self._candidate(name, outputs, judged_on, finetuned=True))
        # Among equals, a linear head, which gets to learn from more images; and then the higher rank.
        best = max(candidates, key=lambda one: (round(one.validation or 0, 9), not one.finetuned))
        best.chosen = True
        trained = Trained(self._measure.name, candidates)
        trained.sentences = [
            f"Fine-tuning read {counted(len(train), 'image')}, and {len(held):,} others chose the best. "
            "The linear heads were then fitted on both. "
            f"The {counted(len(test), 'test image')} chose nothing.",
            *(f"Not fine-tuned: {cause}" for cause in failures.values()),
            *self._leaks(test),
            self._outcome(best, test, trained.text),
        ]
        return trained

    def save(self, folder: Path, name: str, finetuned: bool, quality: str) -> str:
        """Returns what was saved, in words."""
        rows = list(range(len(self._examples)))
        if finetuned:
            rows = self._examples.validation_rows(_VALIDATION, self._seed)[0]
        train, target = self._examples.take(rows), self._target
        head = LinearHead.fit(_features(self._embedded, name)[rows], train, self._task)
        names = target.annotations.target_names or list(target.label_columns[:1]) or ["value"]
        what = self._in_words(name, finetuned)
        about = f"This is {what}, trained on {counted(len(train), 'image')}. {quality}"
        self._fittings[name].save(folder, head, train if finetuned else None, names, about)
        return what

    def _announce(self, train: Examples, judged: int) -> None:
        seconds = 0.0
        for model in self._embedded.models:
            run = (fitting := self._fittings[model.name]).run_for(len(train))
            if not fitting.is_finetuned(train):
                passes = _TRAINING_COST * run.steps * run.batch_size + judged
                seconds += passes * (model.seconds_per_image or 0)
        if seconds:
            log.info(
                "Fine-tuning %s for %d steps of %d images: about %s. If stopped, the same command goes on.",
                counted(len(self._fittings), "model"),
                run.steps,
                run.batch_size,
                counted(int(np.ceil(seconds / 60)), "minute"),
            )

    def _candidate(
        self, name: str, outputs: Sequence[np.ndarray], judged_on: Sequence[Examples], *, finetuned: bool
    ) -> Candidate:
        validation, test = map(self._value, outputs, judged_on)
        return Candidate(name, finetuned, validation, test)

    def _value(self, outputs: np.ndarray, examples: Examples) -> float | None:
        """None where the labels leave the measure undefined: all numbers alike, or no tag present."""
        labels = examples.labels(self._task)
        defined = np.ptp(labels) if examples.has_numbers else examples.targets.any()
        return self._measure.value(outputs, labels) if defined else None

    def _leaks(self, test: Examples) -> list[str]:
        seen = {image.digest for image in self._examples.images}
        copies = sum(image.digest in seen for image in test.images)
        return [f"Train holds copies of {counted(copies, 'test image')}, which flatters them."] * bool(copies)

    def _outcome(self, best: Candidate, test: Examples, text: Callable[[float], str]) -> str:
        chosen = f"The best on validation is {self._in_words(best.model, best.finetuned)}"
        if best.test is None:
            return f"{chosen}. The test images' labels are too alike to measure it on."
        guessing = self._measure.guessing(test.labels(self._task))
        return (
            f"{chosen}. Its {self._measure.name} on the test images is {text(best.test)}, "
            f"and guessing gets {text(guessing)}."
        )

    def _in_words(self, name: str, finetuned: bool) -> str:
        label = self._fittings[name].spec.label
        return f"the fine-tuned {label}" if finetuned else f"{label} with a linear head"


def _expectation(verdict: Verdict, name: str) -> str:
    if not (estimate := verdict.estimates.get(name)):
        return ""
    value, low, high = map(estimate.text, (estimate.value, estimate.low, estimate.high))
    images = f" on {counted(estimate.curve[-1][0], 'image')}" if estimate.curve else ""
    return f"Its cross-validated {estimate.measure}{images} is {value} (95% interval {low} to {high})."


def _target(study: Study) -> ImageSet:
    (target,) = study.targets
    assert isinstance(target, ImageSet)
    return target


def _embed(study: Study, located: Located, images: ImageSet, cap: int | None) -> Embedded:
    """The labelled sample, drawn as the ranking draws it. What that has embedded comes from the cache."""
    settings = replace(study.hubs[0].variants[0], labelled_samples=cap)
    embedded = embed_hub(located, Sampling(Sampler(images), None), ["data"], settings, study.execution)
    if embedded.failures:
        raise ModelError(next(iter(embedded.failures.values())))
    return embedded


def _features(embedded: Embedded, name: str) -> np.ndarray:
    (model,) = (model for model in embedded.models if model.name == name)
    return model.load().penultimate[embedded.samples.feature_rows("data")]
