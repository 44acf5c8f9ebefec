"""Turn the arguments of `rank` and `embed` into the parts of a study."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rest_repro import catalogue, inputs
from rest_repro._errors import InputError, unknown_name
from rest_repro._presets import read_preset
from rest_repro._records import Settings, whole_number
from rest_repro.api._embeddings import Embeddings
from rest_repro.features import Embedded, holds_embeddings, read_embedded
from rest_repro.models import LARGEST_SIZE, ModelSpec, parse_models
from rest_repro.search import Limits

_BUILT_IN_SOURCES = ("photos", "mini_imagenet")
_CATALOGUE_BUDGET = "10m"


class DefaultNumber(int):
    """A default that can be told from the same value given on purpose. Embeddings bring their own."""


class DefaultText(str):
    """The same, for text."""


@dataclass(frozen=True)
class Reading:
    """How the user wants the images read."""

    labels: Any = None
    groups: Any = None
    path_column: str | None = None
    label_column: str | Sequence[str] | None = None
    group_column: str | None = None
    split: str | None = None
    exclude: str | Sequence[str] | None = None
    task: str = "auto"

    def open(self, images: Any, download: bool) -> inputs.ImageSet:
        return inputs.from_user(images, **vars(self), download=download)


def is_given(value: object) -> bool:
    return not isinstance(value, DefaultNumber | DefaultText)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if is_given(value)}


def embedded_in(images: Any) -> Embedded | None:
    """The embeddings that `images` is, or names the folder of."""
    if isinstance(images, Embeddings):
        return images._embedded
    if isinstance(images, str | os.PathLike) and holds_embeddings(folder := Path(images).expanduser()):
        return read_embedded(folder)
    return None


def source_of(source: Any, download: bool) -> inputs.ImageSet | inputs.DataSpec | None:
    if _is_none(source):
        return None
    if isinstance(source, str) and source in _BUILT_IN_SOURCES:
        return inputs.DataSpec(**read_preset("source", source))
    return inputs.from_user(source, download=download)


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


def limits_of(search: bool, budget: Any, latency: Any, parameters: Any, *, named: bool) -> Limits | None:
    """None without a search."""
    if not search:
        if (budget, latency, parameters) != (None, None, None):
            raise InputError(
                "A budget, and limits on latency and parameters, are for a search. Add --search."
            )
        return None
    budget = _CATALOGUE_BUDGET if budget is None and not named else budget
    return Limits(
        None if budget is None else catalogue.parse_duration(budget),
        None if latency is None else catalogue.parse_latency(latency),
        None if parameters is None else catalogue.parse_parameters(parameters),
        whole_catalogue=not named,
    )


def sizes_of(sizes: Any) -> list[int]:
    listed = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    checked = [] if sizes is None else [whole_number("sizes", size, 1) for size in listed]
    if max(checked, default=0) > LARGEST_SIZE:
        raise InputError(f"An input size may be {LARGEST_SIZE} pixels at most; got {max(checked)}.")
    return checked


def chosen_models(embedded: Embedded, models: Any) -> Embedded:
    """The embeddings of the models named. Naming none takes all."""
    if not is_given(models):
        return embedded
    names = [models] if isinstance(models, str) or callable(models) else list(models)
    if not names or isinstance(models, Mapping) or not all(isinstance(name, str) for name in names):
        raise InputError("Embeddings bring their own models. To rank some of them, list their names.")
    chosen = {}
    for name in names:
        if (model := embedded.find(name)) is None:
            raise unknown_name("model", name, (model.name for model in embedded.models))
        chosen[model.name] = model
    return replace(embedded, models=list(chosen.values()), failures={})


def settings_of(
    embedded: Embedded, reading: Reading, source: Any, preprocess: str, precision: str
) -> Settings:
    """The settings that embeddings were made with. Options that would need the images again are refused."""
    settings = embedded.samples.settings
    named = [name for name, value in vars(reading).items() if value is not None]
    if reading.task in ("auto", embedded.samples.annotations.task):
        named.remove("task")
    if named:
        raise InputError(
            f"Embeddings bring their own labels and images, so {named[0]} cannot be set. Embed the images "
            "again with it, or use Embeddings.from_arrays."
        )
    if _is_none(source):
        settings, source = replace(settings, source="none"), "none"
    if precision == "half" and embedded.dtype != "float32":
        precision = embedded.dtype
    made_with = {"source": settings.source, "preprocess": settings.preprocess, "precision": embedded.dtype}
    for name, value in given(source=source, preprocess=preprocess, precision=precision).items():
        if not isinstance(value, str) or value != made_with[name]:
            raise InputError(
                f"These embeddings were made with {name} '{made_with[name]}'. Leave that option out, or "
                "embed the images again with another."
            )
    return settings


def _is_none(source: Any) -> bool:
    return source is None or (isinstance(source, str) and source == "none")
