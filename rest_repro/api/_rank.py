"""`rank` and `embed`: each builds a study of one hub on one target."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from rest_repro import inputs
from rest_repro._errors import InputError
from rest_repro._progress import log
from rest_repro._records import (
    DEFAULT_LABELLED_SAMPLES,
    DEFAULT_METRICS,
    DEFAULT_RESAMPLES,
    Metric,
    Settings,
    whole_number,
)
from rest_repro.api import _options, _trained
from rest_repro.api._embeddings import Embeddings
from rest_repro.api._options import DefaultNumber, DefaultText, given, is_given
from rest_repro.api._plan import Plan
from rest_repro.api._ranking import Ranking
from rest_repro.features import EMBEDDINGS_FOLDER, Embedded, Execution, check_replaceable, save_embedded
from rest_repro.metrics import resolve_metrics
from rest_repro.models import ModelSpec
from rest_repro.published import read_ground_truth
from rest_repro.report import describe_lines
from rest_repro.results import RESULT_FOLDER
from rest_repro.run import Hub, Study, describe_downloads, embed_study, run_study
from rest_repro.scoring import why_not
from rest_repro.search import catalogue_specs, with_sizes
from rest_repro.search import search as finalists_of

_HUB = "custom"
_SEARCH_SAMPLES = 100  # without labels, where every candidate sees them all
_MODELS, _SOURCE = DefaultText("small"), DefaultText(Settings.source)
_PREPROCESS, _PRECISION = DefaultText(Settings.preprocess), DefaultText(Execution.precision)
_LABELLED_SAMPLES, _SEED = DefaultNumber(DEFAULT_LABELLED_SAMPLES), DefaultNumber(Settings.seed)

Folder = str | os.PathLike[str]


def rank(
    images: Any,
    models: Any = _MODELS,
    *,
    labels: Sequence[Any] | None = None,
    groups: Sequence[Any] | None = None,
    path_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    split: str | None = None,
    exclude: str | Sequence[str] | None = None,
    task: str = "auto",
    source: Any = _SOURCE,
    metrics: str | Callable[..., float] | Iterable[str | Callable[..., float]] = DEFAULT_METRICS,
    samples: int | None = None,
    labelled_samples: int | None = _LABELLED_SAMPLES,
    resamples: int = DEFAULT_RESAMPLES,
    alpha: float = Settings.alpha,
    gamma: float = Settings.gamma,
    seed: int = _SEED,
    preprocess: str = _PREPROCESS,
    device: str = "auto",
    precision: str = _PRECISION,
    download: bool = True,
    ground_truth: str | os.PathLike[str] | None = None,
    out: Folder | None = None,
    save_embeddings: Folder | None = None,
    save_model: Folder | None = None,
    finetune: int = 0,
    search: bool = False,
    budget: str | float | None = None,
    max_latency: str | float | None = None,
    max_parameters: str | float | None = None,
    sizes: Sequence[int] = (),
    verbose: bool = False,
    dry_run: bool = False,
) -> Any:
    """Rank pretrained models by how well they promise to fine-tune on `images`, and return a `Ranking`.

    Args:
        images: A folder (flat, or one folder for each class), a table of paths and labels, `hf:NAME`, a
            sequence of PIL images, arrays or paths, a data frame or a data set. Or `Embeddings`, or a folder
            of saved ones: options that are left out then keep the values that they were made with.
        models: A hub's name, or a list of model names, patterns, checkpoints and `torch.nn.Module` objects.
            A dictionary gives its models names of your choice. For embeddings, some of their models' names.
        labels: Each image's class, tags or number, where `images` is a sequence. None is no label.
        groups: Each image's patient, part or video, likewise. A group stays on one side of every split.
        path_column: The column of a table that names the images.
        label_column: The column of the labels, or several columns of tags.
        group_column: The column of the groups.
        split: The split to draw from: "train" by default, or another's name, or "all".
        exclude: Patterns of the files and folders to leave out, such as "*_mask.png".
        task: "auto", "classification", "multilabel", "regression" or "none".
        source: Images like those that the models were trained on, in any form that `images` takes; or
            "photos" (built in), "mini_imagenet" (downloaded) or "none".
        metrics: Names, "core" or "all", and functions of `features`, `logits` or `labels`. The first one
            that can run orders the ranking: by default ridge with labels, and ReST without.
        samples: The size of ReST's unlabelled sample. The default is two images for each class and at
            least 20, or 200 without classes.
        labelled_samples: The most images that the labelled metrics read; None reads them all.
        resamples: On how many halves of the images `first_share` is counted. They also test the winner of
            any lead metric but ridge, which compares the models image by image.
        alpha: ReST's weight on the penultimate layer, against the classifier.
        gamma: ReST's weight on the activations, against the weights.
        seed: Fixes every sample.
        preprocess: "native" (each model's own geometry), "crop" or "squash".
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        precision: "float32", "float16", "bfloat16", or "half" for whichever of those two suits the device.
        download: False opens no connection.
        ground_truth: A table of fine-tuned accuracies to check the scores against.
        out: Where to write a result folder. Nothing is written by default.
        save_embeddings: Where to save the features of the images drawn, for any metric to rank later.
        save_model: Where to save the recommended model with its fitted head, for its own library to load.
        finetune: How many of the first models to fine-tune briefly. `save_model` then keeps the best.
        search: Races the models on growing samples, and ranks the finalists. Where none were named, it
            takes them from the catalogue.
        budget: The time of a search, as "90s" or "10m". By default 10m for the catalogue, else unlimited.
        max_latency: The most that a search's model may take for one image, as "30ms".
        max_parameters: Its largest size, as "30M".
        sizes: Makes each of these input sizes a candidate, where the model takes it.
        verbose: Makes the printed ranking show every metric and note.
        dry_run: Loads no model, and returns a plan: print it, take its `to_dict()`, or `run()` it.

    Raises:
        RestError: With the cause and the remedy, for any input that cannot be used.
    """
    started, sizes = time.monotonic(), _options.sizes_of(sizes)
    limits = _options.limits_of(search, budget, max_latency, max_parameters, named=is_given(models))
    chosen, resamples = resolve_metrics(metrics), whole_number("resamples", resamples, 0)
    result_folder, embeddings_folder = _destinations(out, save_embeddings)
    execution = Execution(device, **given(precision=precision))
    options = given(labelled_samples=labelled_samples, seed=seed, alpha=alpha, gamma=gamma)
    options |= {} if samples is None else {"samples": samples}
    reading = _options.Reading(labels, groups, path_column, label_column, group_column, split, exclude, task)
    if embedded := _options.embedded_in(images):
        if search or sizes:
            raise InputError("A search and its sizes need the images. Embeddings are ranked as they are.")
        settings = replace(_options.settings_of(embedded, reading, source, preprocess, precision), **options)
        study = _study_of_embeddings(_options.chosen_models(embedded, models), settings, device)
        summary, annotations = embedded.samples.sets["target"].summary(), embedded.samples.annotations
    else:
        target = reading.open(images, download)
        specs = catalogue_specs(limits) if limits and limits.whole_catalogue else _options.model_specs(models)
        options |= given(preprocess=preprocess)
        if limits and target.annotations.task == "none":
            options.setdefault("samples", _SEARCH_SAMPLES)
        study = _study_of_images(target, with_sizes(specs, sizes), source, options, execution, download)
        summary, annotations = inputs.summarise(target), target.annotations
    _refuse_hopeless(study, chosen, annotations)
    if (save_model or finetune) and not any("labels" in metric.needs for metric in chosen):
        chosen += resolve_metrics("ridge")  # the labels choose the model that is to learn them
    (hub,) = study.hubs
    truth = None if ground_truth is None else read_ground_truth(ground_truth, [study.targets[0].name])
    recorded = {"resamples": resamples, "device": device, "precision": study.execution.precision}
    study = replace(
        study,
        metrics=chosen,
        resamples=resamples,
        ground_truth=truth,
        options=asdict(hub.variants[0]) | recorded,
    )
    if embeddings_folder:
        check_replaceable(embeddings_folder, hub.model_labels)
    training = _trained.request_of(save_model, finetune, study, [result_folder, embeddings_folder])
    spent, saving = time.monotonic() - started, bool(embeddings_folder)
    narrow = partial(finalists_of, limits=limits, spent=spent, every_role=saving) if limits else None
    run = partial(_run_and_write, study, narrow, result_folder, embeddings_folder, training, verbose)
    plan = Plan(summary, annotations, study, training, limits, run)
    if dry_run:
        return plan
    log.info("%s", describe_lines(summary.lines()))
    return plan.run()


def embed(
    images: Any,
    models: Any = _MODELS,
    *,
    labels: Sequence[Any] | None = None,
    groups: Sequence[Any] | None = None,
    path_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    split: str | None = None,
    exclude: str | Sequence[str] | None = None,
    task: str = "auto",
    source: Any = _SOURCE,
    samples: int | None = None,
    labelled_samples: int | None = _LABELLED_SAMPLES,
    seed: int = _SEED,
    preprocess: str = _PREPROCESS,
    device: str = "auto",
    precision: str = _PRECISION,
    download: bool = True,
) -> Embeddings:
    """Each model's features of `images`, with all else that the built-in metrics need.

    The arguments are those of `rank`, and `rank(embed(images, ...))` gives the scores of `rank(images, ...)`.
    Every readable image is embedded, unless `labelled_samples` is given as a number: then only those that
    `rank` would draw. A model that fails is left out, with a warning.

    Raises:
        RestError: With the cause and the remedy, for any input that cannot be used.
    """
    if _options.embedded_in(images):
        raise InputError(
            "These are embeddings already. Give them to rank, or open them with read_embeddings."
        )
    options = given(samples=samples, labelled_samples=labelled_samples, seed=seed, preprocess=preprocess)
    execution = Execution(device, **given(precision=precision))
    target = _options.Reading(
        labels, groups, path_column, label_column, group_column, split, exclude, task
    ).open(images, download)
    log.info("%s", describe_lines(inputs.summarise(target).lines()))
    study = _started(
        _study_of_images(target, _options.model_specs(models), source, options, execution, download)
    )
    embedded = embed_study(study, every_image=labelled_samples is None or not is_given(labelled_samples))
    for cause in embedded.failures.values():
        log.warning("Left out: %s", cause)
    return Embeddings(embedded.in_memory())


def _study_of_images(
    target: inputs.ImageSet,
    specs: Sequence[ModelSpec],
    source: Any,
    options: dict[str, Any],
    execution: Execution,
    download: bool,
) -> Study:
    source_set = _options.source_of(source, download)
    defaults = Settings(
        source="none" if source_set is None else source_set.name, labelled_samples=DEFAULT_LABELLED_SAMPLES
    )
    hub = Hub(_HUB, [replace(defaults, **options)], specs)
    return Study([hub], [target], source_set, execution, download=download)


def _study_of_embeddings(embedded: Embedded, settings: Settings, device: str) -> Study:
    target = inputs.DataSpec(name=embedded.samples.sets["target"].name, kind="none")
    return Study(
        [Hub(_HUB, [settings], embedded=embedded)], [target], None, Execution(device, embedded.dtype)
    )


def _refuse_hopeless(study: Study, metrics: Sequence[Metric], annotations: inputs.Annotations) -> None:
    """Before any download."""
    (hub,) = study.hubs
    reasons = {metric: why_not(metric, annotations, arrays=hub.is_arrays) for metric in metrics}
    if all(reasons.values()):
        advice = (
            ' Without classes, try metrics="rankme".' if hub.is_arrays and not annotations.class_count else ""
        )
        raise InputError(f"{metrics[0].label} cannot run: {reasons[metrics[0]]}.{advice}")
    hub.check_size([metric for metric in metrics if not reasons[metric]])


def _destinations(out: Folder | None, save_embeddings: Folder | None) -> tuple[Path | None, Path | None]:
    results, embeddings = (None if one is None else Path(one).expanduser() for one in (out, save_embeddings))
    for kind, folder in ((RESULT_FOLDER, results), (EMBEDDINGS_FOLDER, embeddings)):
        if folder:
            kind.check_destination(folder)
    if results and embeddings and results.resolve() == embeddings.resolve():
        raise InputError(f"Results and embeddings need a folder each, such as {results / 'embeddings'}.")
    return results, embeddings


def _started(study: Study, *, searching: bool = False) -> Study:
    """With its source open. A plan leaves that undone, since it may mean a download."""
    if (specs := study.hubs[0].specs) and not searching:
        log.info("%s.", describe_downloads(specs, download=study.download))
    if isinstance(study.source, inputs.DataSpec):
        return replace(study, source=inputs.open_set(study.source, download=study.download))
    return study


def _run_and_write(
    study: Study,
    narrow: Callable[[Study], Study] | None,
    results: Path | None,
    embeddings: Path | None,
    training: _trained.Request,
    verbose: bool,
) -> Ranking:
    """The ranking is written before any training, which may be stopped."""
    study = _started(_trained.with_test_split(study) if training.finetune else study, searching=bool(narrow))
    ranking = _rank_and_write(narrow(study) if narrow else study, results, embeddings, verbose)
    if training:
        ranking = Ranking(_trained.train_and_save(study, ranking.results, training), verbose=verbose)
        if results:
            ranking.save(results)
    return ranking


def _rank_and_write(study: Study, results: Path | None, embeddings: Path | None, verbose: bool) -> Ranking:
    """Embeddings are saved before they are scored, unless they go inside the result folder."""
    (hub,) = study.hubs
    if embeddings and not hub.embedded:
        study = replace(study, hubs=[replace(hub, specs=(), embedded=embed_study(study, every_image=False))])
    embedded = study.hubs[0].embedded
    inside = results and embeddings and embeddings.resolve().is_relative_to(results.resolve())
    if embedded and embeddings and not inside:
        save_embedded(embedded, embeddings)
    ranking = Ranking(run_study(study), verbose=verbose)
    if results:
        ranking.save(results)
    if embedded and embeddings and inside:
        save_embedded(embedded, embeddings)
    return ranking
