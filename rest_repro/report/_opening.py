"""What the report opens with: the model, what to expect of it, its licence, and what to do next."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from rest_repro._records import ModelCard
from rest_repro.inputs import counted
from rest_repro.models import commercial_use
from rest_repro.report._licence import describe_licence
from rest_repro.report._recommendation import (
    FINETUNED_CAVEAT,
    describe_errors,
    describe_other_accuracy,
    describe_test,
    in_full,
)
from rest_repro.results import TO_LABEL, Estimate, HeldOutScore, Manifest, Trained, VerdictRecord


@dataclass(frozen=True)
class Figure:
    title: str
    score: HeldOutScore | Estimate
    basis: str  # what it was measured on
    caveats: list[str]


@dataclass(frozen=True)
class Answer:
    label: str
    card: ModelCard
    finetuned: bool
    figure: Figure | None  # None without labels
    terms: str  # what the licence allows
    non_commercial: bool


@dataclass(frozen=True)
class Step:
    text: str
    code: str = ""


def answer_of(manifest: Manifest, verdict: VerdictRecord) -> Answer | None:
    if not (name := verdict.recommended):
        return None
    (hub,) = manifest.hubs
    card = manifest.models[hub][name]
    candidates = manifest.trained.candidates if manifest.trained else []
    finetuned = any(one.chosen and one.finetuned and one.model == name for one in candidates)
    return Answer(
        label=manifest.hubs[hub].models[name],
        card=card,
        finetuned=finetuned,
        figure=_figure(manifest, verdict, name, finetuned=finetuned),
        terms=describe_licence(card.licence),
        non_commercial=commercial_use(card.licence) is False,
    )


def _figure(manifest: Manifest, verdict: VerdictRecord, name: str, *, finetuned: bool) -> Figure | None:
    if (test := verdict.test) and not test.is_of_copies:
        images = f"the {counted(test.images, 'test image')}"
        if test.split_images > test.images + test.copies:
            images = f"{test.images:,} of the {test.split_images:,} test images"
        how = "Fine-tuned on" if test.finetuned else "With a linear head fitted to"
        basis = (
            f"{how} {counted(test.training_images, 'image')}. "
            f"Measured on {images}, which had no part in the choice."
        )
        _, *caveats = describe_test(test)
        return Figure(f"Test {test.measure}", test, basis, caveats)
    if finetuned and manifest.trained and (tuned := manifest.trained.estimate):
        basis = f"From {counted(tuned.curve[-1][0], 'validation image')}. No test split has checked it."
        return Figure(f"Validation {tuned.measure}", tuned, basis, [FINETUNED_CAVEAT])
    if not (estimate := verdict.estimates.get(name)):
        return None
    used, reading = len((manifest.images or {}).get("data", ())), manifest.reading
    images = counted(used, "labelled image")
    if reading and (labelled := reading.images - reading.unlabelled) > used:
        images = f"{used:,} of the {labelled:,} labelled images"
    when = ", before fine-tuning" if finetuned else ""
    basis = f"An estimate for a linear head{when}, from {images}. No test split has checked it."
    return Figure(
        f"Cross-validated {estimate.measure}", estimate, basis, list(describe_other_accuracy(estimate))
    )


def other_sentences(manifest: Manifest, verdict: VerdictRecord, answer: Answer | None) -> list[str]:
    """The verdict's sentences, less those that repeat the opening, the table or the mistakes.

    They are known by the text that the same records give, so a sentence of an earlier release is kept.
    """
    if answer is None:
        return verdict.sentences
    licence = describe_licence(answer.card.licence, f"the weights of {answer.label}")
    shown = [licence, *describe_errors(manifest.mistakes)]
    if answer.figure:
        shown += [in_full(answer.figure.score), *answer.figure.caveats]
    if estimate := verdict.estimates.get(verdict.recommended or ""):
        shown.append(in_full(estimate))
    return [sentence for sentence in verdict.sentences if not any(text in sentence for text in shown)]


def next_steps(manifest: Manifest, verdict: VerdictRecord, *, in_python: bool) -> list[Step]:
    """With the commands of `rest-rank`, or with Python's calls for a notebook."""
    trained, name = manifest.trained, verdict.recommended
    if trained and trained.saved:
        return list(_use_saved(manifest, trained, name, in_python=in_python))
    if trained and trained.problem:
        return []  # the opening shows the problem, which asking again would not mend
    if not (name and manifest.reading):
        return []
    if manifest.reading.task == "none":
        return [_label(manifest)]
    (cards,) = manifest.models.values()
    if not cards[name].penultimate:
        return []  # features that came without their model
    return [_save(manifest, name, in_python=in_python), _predict("model", in_python=in_python)]


def _use_saved(
    manifest: Manifest, trained: Trained, recommended: str | None, *, in_python: bool
) -> Iterator[Step]:
    (hub,) = manifest.hubs
    if trained.saved and trained.saved != recommended:  # only in folders of earlier releases
        label, card = manifest.hubs[hub].models[trained.saved], manifest.models[hub][trained.saved]
        yield Step(f"The saved model is another one, {label}. {describe_licence(card.licence)}")
    # Earlier releases did not record the folder.
    yield _predict(trained.folder or "MODEL_FOLDER", in_python=in_python)


def _predict(folder: str, *, in_python: bool) -> Step:
    code = f"rest-predict {shlex.quote(folder)} IMAGES --out predictions.csv"
    if in_python:
        code = f"rest_repro.load_model({folder!r}).predict(images)"
    return Step("Run the saved model on new images:", code)


def _save(manifest: Manifest, name: str, *, in_python: bool) -> Step:
    if manifest.overrides is not None:  # a hub's names for its models need not be those of rest-rank
        return Step(
            "Save the model with rest-rank, since python -m rest_repro saves none:",
            "rest-rank IMAGES --models MODEL --save-model model",
        )
    program = "call rank" if in_python else "run rest-rank"
    saving = "save_model='model'" if in_python else "--save-model model"
    if not manifest.search:
        return Step(f"To save the model, {program} on your images again, and add:", saving)
    # A second search would take as long again, and might choose another model.
    (hub,) = manifest.hubs.values()
    _, mark, options = hub.models[name].partition("#")
    if manifest.trained and manifest.trained.estimate:  # the recommended model is fine-tuned
        saving += ", finetune=1" if in_python else " --finetune 1"
    name += "" if "#" in name else mark + options
    code = f"models=[{name!r}], {saving}" if in_python else f"--models {shlex.quote(name)} {saving}"
    return Step(
        f"To save the model, {program} on your images again, with this in place of the search's options:",
        code,
    )


def _label(manifest: Manifest) -> Step:
    if manifest.search and manifest.search.to_label:
        return Step(
            f"Fill in the labels in the result folder's {TO_LABEL}, and rank the models on it:",
            f"rest-rank {TO_LABEL} --search",
        )
    return Step(
        "Label some of the images, with a folder for each class or a table of paths and labels, and rank "
        "the models again."
    )
