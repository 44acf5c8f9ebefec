"""The fit stage: fine-tune and compare a ranking's first models, and save one model with its head."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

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
from rest_repro.models import ModelSpec
from rest_repro.results import Estimate, Trained
from rest_repro.scoring import Verdict
from rest_repro.train._compare import candidate_name, compare
from rest_repro.train._export import write_model
from rest_repro.train._finetune import Run
from rest_repro.train._labelled import labelled_sample
from rest_repro.train._transfer import Learner


def fit(
    dataset: ImageSet,
    embeddings: Embeddings,
    verdict: Verdict,
    specs: Sequence[ModelSpec],
    options: FitOptions,
    settings: Settings,
    execution: Execution,
) -> Trained:
    """Returns a record of what was done. A model's failure is recorded, not raised, to keep the ranking.

    To fine-tune, `dataset` needs a test split: see `with_test_split`.
    """
    by_name = {spec.name: spec for spec in specs}
    folder = options.save_model if verdict.recommended else None
    trained = Trained(next((estimate.measure for estimate in verdict.estimates.values()), ""))
    failures: dict[str, Failure] = {}

    if options.finetune:
        assert dataset.test is not None
        names = verdict.order[: options.finetune]
        with model_boundary(names[0], failures):
            located = locate_models([by_name[name] for name in names], download=False)
            learners = _learners(located, dataset, embeddings, settings, execution)
            test_embeddings = _embed(dataset.test(), located, settings, execution)
            comparison = compare(learners, test_embeddings, settings.seed)
            trained = comparison.record
            if folder:
                trained = _save(trained, folder, comparison.winner, comparison.run, comparison.summary)
    elif folder and verdict.recommended:
        # If the recommended model cannot be saved, try those that are statistically tied with it.
        for name in dict.fromkeys([verdict.recommended, *verdict.shortlist]):
            with model_boundary(name, failures):
                located = locate_models([by_name[name]], download=False)
                (learner,) = _learners(located, dataset, embeddings, settings, execution)
                so_far = replace(trained, sentences=[failure.reason for failure in failures.values()])
                return _save(so_far, folder, learner, None, _summary(verdict.estimates.get(name)))

    problem = next((failure.reason for failure in failures.values()), None)
    if options.save_model and not verdict.recommended:
        problem = "The ranking recommends no model, so none was saved."
    if problem:
        log.warning("%s", problem)
    return replace(trained, problem=problem)


def _learners(
    located: Located, dataset: ImageSet, embeddings: Embeddings, settings: Settings, execution: Execution
) -> list[Learner]:
    # A search may have run out of time, and the metrics that could run may have read no labels.
    samples = embeddings.samples
    whole = "data" in samples.rows and samples.settings.labelled_samples == settings.labelled_samples
    if located.failures or not whole:
        embeddings = _embed(dataset, located, settings, execution)
    images = labelled_sample(embeddings.samples)
    return [
        Learner(spec, weights, images, embeddings, settings, execution) for spec, weights in located.models
    ]


def _embed(images: ImageSet, located: Located, settings: Settings, execution: Execution) -> Embeddings:
    """Embed the labelled sample of `images`. Raises if any model fails."""
    embeddings = embed(sample(Sampler(images), None, settings, ["data"]), located, execution)
    if embeddings.failures:
        raise ModelError(next(iter(embeddings.failures.values())).reason)
    return embeddings


def _save(trained: Trained, folder: Path, learner: Learner, run: Run | None, summary: str) -> Trained:
    """Save the model as `run` fine-tunes it, or else with its linear head. Returns the extended record."""
    if run:
        model, images = learner.finetuned_model(run), run.train
    else:
        model, images = learner.linear_model(), learner.images
    name = candidate_name(learner.spec.label, finetuned=run is not None)
    write_model(model, folder, f"This is {name}, trained on {counted(len(images), 'image')}. {summary}")
    return replace(trained, sentences=[*trained.sentences, f"Saved {name}."], saved=learner.spec.name)


def _summary(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    value, low, high = map(estimate.text, (estimate.value, estimate.low, estimate.high))
    images = f" on {counted(estimate.curve[-1][0], 'image')}" if estimate.curve else ""
    return f"Its cross-validated {estimate.measure}{images} is {value} (95% interval {low} to {high})."
