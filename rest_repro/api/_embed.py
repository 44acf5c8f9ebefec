"""`embed`: the stages read, sample and embed."""

import os
from pathlib import Path
from typing import Any

from rest_repro import features
from rest_repro._errors import InputError, UnavailableError
from rest_repro._option import takes_options
from rest_repro._options import EmbedOptions, EmbedRequest, SampleOptions
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro.api._inputs import model_specs, source_name, source_of, source_sampler
from rest_repro.api._preprocess import choose_preprocess
from rest_repro.features import Embeddings, Execution, Samples, holds_embeddings, locate_models, sample
from rest_repro.inputs import Sampler, read_images, summarise
from rest_repro.models import describe_downloads
from rest_repro.report import describe_lines


@takes_options(EmbedRequest)
def embed(request: EmbedRequest, given: frozenset[str]) -> Embeddings:
    """Each model's features of `images`, with all else that the built-in metrics need.

    `rank(embed(images, ...))` gives the scores of `rank(images, ...)`. Every readable image is embedded,
    unless `labelled_samples` is given as a number: then only those that `rank` would sample. A model that
    fails is left out, with a warning. Any input that cannot be used raises `RestError`.
    """
    if are_embeddings(request.images):
        raise InputError(
            "These are embeddings already. Give them to rank, or open them with read_embeddings."
        )
    download = request.download
    dataset = read_images(
        request.images, request, labels=request.labels, groups=request.groups, download=download
    )
    log.info("%s", describe_lines(summarise(dataset).lines()))
    specs, source = model_specs(request.models), source_of(request.source, download=download)
    log.info("%s.", describe_downloads(specs, download=download))

    settings = Settings(**request.only(SampleOptions), source=source_name(source))
    located, execution = locate_models(specs, download=download), Execution(**request.only(EmbedOptions))
    if "preprocess" not in given:
        dataset, settings = choose_preprocess(dataset, lambda: located, settings, execution)
    every_image = "labelled_samples" not in given or request.labelled_samples is None
    samples = sample(
        Sampler(dataset), source_sampler(source, download=download), settings, every_image=every_image
    )
    check_complete(samples)
    embeddings = features.embed(samples, located, execution)
    if not embeddings.entries:
        cause = next(iter(embeddings.failures.values())).reason
        raise UnavailableError(f"No model could embed the images. {cause}")
    for failure in embeddings.failures.values():
        log.warning("Left out: %s", failure.reason)
    return embeddings.in_memory()


def are_embeddings(images: Any) -> bool:
    """Whether `images` is embeddings, or names their folder."""
    if isinstance(images, str | os.PathLike):
        return holds_embeddings(Path(images).expanduser())
    return isinstance(images, Embeddings)


def check_complete(samples: Samples) -> None:
    """Embeddings that are kept must serve every metric."""
    for reason in samples.unavailable.values():
        raise UnavailableError(reason)
