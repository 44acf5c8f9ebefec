"""The arguments of `rank`, read and checked. Mistakes are refused before any model loads."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rest_repro._errors import InputError
from rest_repro._files import is_inside
from rest_repro._option import declared
from rest_repro._options import (
    DEFAULT_LABELLED_SAMPLES,
    DEFAULT_METRICS,
    EmbedOptions,
    RankRequest,
    ReadOptions,
    SampleOptions,
    ScoreOptions,
)
from rest_repro._records import Metric, Settings
from rest_repro.api._embed import are_embeddings
from rest_repro.api._inputs import Source, is_no_source, model_specs, source_name, source_of
from rest_repro.features import EMBEDDINGS_FOLDER, Embeddings, Execution, first_conflict, read_embeddings
from rest_repro.inputs import ImageSet, default_cap, read_images
from rest_repro.metrics import resolve_metrics
from rest_repro.models import ModelSpec, commercial_use, licences_of
from rest_repro.published import read_ground_truth
from rest_repro.report import describe_left_out
from rest_repro.results import RESULT_FOLDER
from rest_repro.saved import MODEL_FOLDER, require_onnx
from rest_repro.scoring import RIDGE, TRIANGLES_PRIOR, check_hub_size, check_measure, why_not
from rest_repro.search import Limits, catalogue_specs, limits_of, with_sizes

_SEARCH_SAMPLES = 100  # without labels, where every candidate sees them all


@dataclass(frozen=True, kw_only=True)
class Job:
    request: RankRequest
    dataset: ImageSet  # for embeddings, the images that they hold
    embeddings: Embeddings | None = None  # where they were given in place of images and models
    specs: Sequence[ModelSpec] = ()
    source: Source = None
    metrics: Sequence[Metric]
    settings: Settings
    given: frozenset[str]  # the names of the arguments that the caller passed
    execution: Execution
    limits: Limits | None = None  # of a search
    ground_truth: pd.DataFrame | None = None
    left_out: Mapping[str, str | None] = field(default_factory=dict)  # by `commercial`, with their licences
    seconds_spent: float = 0.0  # on reading, which counts against a search's budget

    @property
    def model_labels(self) -> dict[str, str]:
        if self.embeddings is not None:
            return self.embeddings.model_labels
        return {spec.name: spec.label for spec in self.specs}

    @property
    def refusals(self) -> dict[str, str]:
        """The metrics that cannot run on such labels or such features, and why."""
        arrays = self.embeddings is not None and self.embeddings.are_arrays
        reasons = {one.name: why_not(one, self.dataset.annotations, arrays=arrays) for one in self.metrics}
        return {name: reason for name, reason in reasons.items() if reason}

    @property
    def usable_metrics(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.name not in self.refusals]

    @property
    def notes(self) -> list[str]:
        return [describe_left_out(self.left_out)] if self.left_out else []

    @property
    def trains(self) -> bool:
        return bool(self.request.save_model or self.request.finetune)

    @property
    def budget_seconds(self) -> float | None:
        return self.limits.seconds if self.limits else None

    @property
    def finetunes_within_budget(self) -> bool:
        """A model that is to be saved is worth fine-tuning for, unless the user has said how many to try."""
        wanted = self.request.finetune if "finetune" in self.given else self.request.save_model
        return bool(wanted and self.budget_seconds)

    @property
    def training_settings(self) -> Settings:
        """The default cap is for choosing. A model that is saved learns from every labelled image."""
        uncapped = self.request.save_model and "labelled_samples" not in self.given
        return replace(self.settings, labelled_samples=None) if uncapped else self.settings


def prepare(request: RankRequest, given: frozenset[str]) -> Job:
    """`given` names the arguments that the caller passed. Embeddings bring their own for the others."""
    started = time.monotonic()
    limits = limits_of(request, whole_catalogue="models" not in given)
    metrics = resolve_metrics(request.metrics)
    _check_destinations(request.out, request.save_embeddings)
    if request.onnx and not request.save_model:
        raise InputError("model.onnx is written into the saved model's folder. Add --save-model DIR.")
    if are_embeddings(request.images):
        job = _job_of_embeddings(request, given, metrics)
    else:
        job = _job_of_images(request, given, metrics, limits)
    if tuple(one.name for one in metrics) == DEFAULT_METRICS and _needs_label_free_order(job):
        job = replace(job, metrics=(RIDGE, TRIANGLES_PRIOR, *metrics[1:]))
    _check_metrics(job)
    if request.commercial:
        job = _only_commercial(job)
    check_measure(request.measure, job.dataset.annotations)
    if job.trains:
        _check_training(job)
        if not any("labels" in metric.needs for metric in metrics):
            job = replace(job, metrics=(*metrics, RIDGE))  # the labels choose the model that is to learn them
    if request.ground_truth is not None:
        job = replace(job, ground_truth=read_ground_truth(request.ground_truth, [job.dataset.name]))
    return replace(job, seconds_spent=time.monotonic() - started)


def _needs_label_free_order(job: Job) -> bool:
    """Without labels; or with so few that there may be no estimate, and ReST would order the models."""
    known = job.dataset.annotations
    if not known.can_be_learnt:
        return True
    few = len(known.labelled_rows()) < max(10, 2 * (known.class_count or 0))
    return few and "rest" not in job.refusals


def _job_of_images(
    request: RankRequest, given: frozenset[str], metrics: Sequence[Metric], limits: Limits | None
) -> Job:
    download = request.download
    dataset = read_images(
        request.images, request, labels=request.labels, groups=request.groups, download=download
    )
    specs = catalogue_specs(limits) if limits and limits.whole_catalogue else model_specs(request.models)
    source = source_of(request.source, download=download)
    settings = Settings(
        **request.only(SampleOptions), **request.only(ScoreOptions), source=source_name(source)
    )
    if "labelled_samples" not in given:
        settings = replace(settings, labelled_samples=default_cap(dataset.annotations))
    if limits and dataset.annotations.task == "none":
        settings = replace(settings, samples=settings.samples or _SEARCH_SAMPLES)
    return Job(
        request=request,
        given=given,
        dataset=dataset,
        specs=with_sizes(specs, request.sizes),
        source=source,
        metrics=metrics,
        settings=settings,
        execution=Execution(**request.only(EmbedOptions)),
        limits=limits,
    )


def _job_of_embeddings(request: RankRequest, given: frozenset[str], metrics: Sequence[Metric]) -> Job:
    if request.search or request.sizes:
        raise InputError("A search and its sizes need the images. Embeddings are ranked as they are.")
    embeddings = request.images if isinstance(request.images, Embeddings) else read_embeddings(request.images)
    _check_no_reading(request, embeddings)
    asked = {"source": "none" if is_no_source(request.source) else request.source}
    asked |= {"preprocess": request.preprocess, "precision": request.precision}
    if conflict := first_conflict(embeddings, **{name: asked[name] for name in asked if name in given}):
        raise InputError(
            f"These embeddings were made with {conflict[0]} '{conflict[1]}'. Leave that option out, or "
            "embed the images again with another."
        )
    sampling = {name: value for name, value in request.only(SampleOptions).items() if name in given}
    if request.samples is None:  # the default, even where it is passed
        sampling.pop("samples", None)
    settings = replace(embeddings.samples.settings, **sampling, **request.only(ScoreOptions))
    if "labelled_samples" not in given and settings.labelled_samples == DEFAULT_LABELLED_SAMPLES:
        settings = replace(settings, labelled_samples=default_cap(embeddings.samples.annotations))
    if is_no_source(request.source):
        settings = replace(settings, source="none")
    return Job(
        request=request,
        given=given,
        dataset=embeddings.samples.sets["target"],
        embeddings=embeddings.only(_model_names(request.models)) if "models" in given else embeddings,
        metrics=metrics,
        settings=settings,
        execution=Execution(device=request.device, precision=embeddings.dtype),
    )


def _only_commercial(job: Job) -> Job:
    """Leave out the models whose licence is not known to allow commercial use. No weights are fetched."""
    if job.embeddings is not None:
        licences = {model.name: model.card.licence for model in job.embeddings.entries}
    else:
        listed = job.limits and job.limits.whole_catalogue  # which has the licences
        found = licences_of(job.specs, download=job.execution.download and not listed)
        licences = {spec.name: licence for spec, licence in zip(job.specs, found, strict=True)}
    left_out = {name: licence for name, licence in licences.items() if not commercial_use(licence)}
    job = replace(job, specs=[spec for spec in job.specs if spec.name not in left_out], left_out=left_out)
    if job.embeddings is not None:
        kept = [model for model in job.embeddings.entries if model.name not in left_out]
        job = replace(job, embeddings=replace(job.embeddings, entries=kept))

    why = f"{describe_left_out(left_out)} For other models, see rest-rank --list-models --commercial."
    if len(left_out) == len(licences):
        raise InputError(f"No model's weights are known to allow commercial use. {why}")
    try:
        check_hub_size(len(job.model_labels), job.usable_metrics)
    except InputError as error:
        raise InputError(f"{error} {why}") from None
    return job


def _check_no_reading(request: RankRequest, embeddings: Embeddings) -> None:
    named = [name for name in ("labels", "groups") if getattr(request, name) is not None]
    named += [name for name, default, _ in declared(ReadOptions) if getattr(request, name) != default]
    if request.task == embeddings.samples.annotations.task:
        named.remove("task")
    if named:
        raise InputError(
            f"Embeddings bring their own labels and images, so {named[0]} cannot be set. Embed the images "
            "again with it, or use Embeddings.from_arrays."
        )


def _model_names(models: Any) -> list[str]:
    names = [models] if isinstance(models, str) or callable(models) else list(models)
    if not names or isinstance(models, Mapping) or not all(isinstance(name, str) for name in names):
        raise InputError("Embeddings bring their own models. To rank some of them, list their names.")
    return names


def _check_destinations(results: Path | None, embeddings: Path | None) -> None:
    for kind, folder in ((RESULT_FOLDER, results), (EMBEDDINGS_FOLDER, embeddings)):
        if folder:
            kind.check_destination(folder)
    if results and embeddings and results.resolve() == embeddings.resolve():
        raise InputError(f"Results and embeddings need a folder each, such as {results / 'embeddings'}.")


def _check_metrics(job: Job) -> None:
    if not job.usable_metrics:
        first, advice = job.metrics[0], ""
        if job.embeddings is not None and job.embeddings.are_arrays and not job.dataset.class_count:
            advice = ' Without classes, try metrics="rankme".'
        raise InputError(f"{first.label} cannot run: {job.refusals[first.name]}.{advice}")
    check_hub_size(len(job.model_labels), job.usable_metrics)


def _check_training(job: Job) -> None:
    request, dataset, folder = job.request, job.dataset, job.request.save_model
    doing = "Saving a model" if folder else "Fine-tuning"
    if job.embeddings is not None:
        raise InputError(f"{doing} needs the images and the weights, and embeddings hold neither.")
    if not dataset.annotations.can_be_learnt:
        has = "only one class" if dataset.class_count else "none"
        raise InputError(f"{doing} needs labels to learn, and {dataset.name} has {has}.")
    if not folder:
        return
    if modules := [spec.name for spec in job.specs if spec.backend == "module"]:
        raise InputError(
            f"{modules[0]} is a module of your own, which no library could load from a folder. "
            "Name it as timm:ARCH@FILE, torchvision:ARCH@FILE or a transformers folder."
        )
    if is_inside(request.out, folder) or is_inside(request.save_embeddings, folder):
        raise InputError(f"The model needs a folder of its own, such as {folder / 'model'}.")
    if any(is_inside(spec.path, folder) for spec in job.specs):
        raise InputError(f"{folder} holds one of the models to rank. Name another folder to save in.")
    MODEL_FOLDER.check_destination(folder)
    if request.onnx:
        require_onnx()
