"""The models and the source that a user names."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from rest_repro import inputs
from rest_repro._options import ReadOptions
from rest_repro._presets import read_preset
from rest_repro.models import ModelSpec, parse_models

_BUILT_IN_SOURCES = ("photos", "mini_imagenet")
# A built-in source is opened only once the run starts, since that may mean a download.
Source = inputs.ImageSet | inputs.DataSpec | None


def model_specs(models: Any) -> Sequence[ModelSpec]:
    if isinstance(models, Mapping):
        return parse_models(
            {"name": name, **(model if isinstance(model, Mapping) else {"model": model})}
            for name, model in models.items()
        )
    # A torch.nn.Sequential is one model, though it can be iterated.
    return parse_models(
        [models] if isinstance(models, str | os.PathLike) or callable(models) else list(models)
    )


def is_no_source(source: Any) -> bool:
    return source is None or (isinstance(source, str) and source == "none")


def source_of(source: Any, *, download: bool) -> Source:
    if is_no_source(source):
        return None
    if isinstance(source, str) and source in _BUILT_IN_SOURCES:
        return inputs.DataSpec(**read_preset("source", source))
    return inputs.read_images(source, ReadOptions(task="none"), download=download)


def source_name(source: Source) -> str:
    return "none" if source is None else source.name


def source_sampler(source: Source, *, download: bool) -> inputs.Sampler | None:
    if isinstance(source, inputs.DataSpec):
        source = inputs.open_set(source, download=download)
    return None if source is None else inputs.Sampler(source)
