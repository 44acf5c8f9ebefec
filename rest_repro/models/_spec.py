"""A requested model, and the files that were found for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from torch import nn

Backend = Literal["timm", "torchvision", "hf", "module"]
Triple = tuple[float, float, float]

NO_CLASSIFIER = "none"  # as `classifier_layer`: score the model as one without a head
MERGE_ADAPTER = "Merge it into the base model first, with PEFT's merge_and_unload()."


@dataclass(frozen=True)
class ModelSpec:
    """One model of a hub. The fields from `url` on are the keys of a hub entry."""

    name: str  # in result tables
    label: str  # for people
    backend: Backend
    model: str = ""  # the backend's name for it; empty for a module and for a transformers folder
    module: nn.Module | None = field(default=None, repr=False)
    path: Path | None = None  # the user's own checkpoint, or transformers folder
    folder: Path | None = None  # where a local copy may replace the download
    url: str | None = None
    repo: str | None = None  # a Hugging Face repository that holds the checkpoint
    revision: str | None = None
    by_hand: str | None = None  # how to get weights that cannot be downloaded
    prefix: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict, hash=False)
    mean: Triple | None = None
    std: Triple | None = None
    size: int | None = None
    penultimate_layer: str | None = None
    classifier_layer: str | None = None

    @property
    def published(self) -> bool:
        """Whether the weights are those that the backend itself lists under `model`."""
        return not (self.path or self.url or self.repo or self.by_hand or self.backend == "module")

    def how_to_set(self, **options: str) -> str:
        """The way to give this model some options, for the end of an error message."""
        keys = ", ".join(f"{SUFFIX_KEYS[key]}: {value}" for key, value in options.items())
        if self.backend == "module":
            return f"pass a mapping: {{model: the module, {keys}}}"
        suffix = ",".join(f"{key}={value}" for key, value in options.items())
        return f"end the model's name with '#{suffix}' (in a hub entry, {keys})"


def model_of(name: str) -> str:
    """What the names of a model's candidates at several input sizes share."""
    return name.partition("#size=")[0]


# The options of the text form `MODEL#key=value,key=value`, and the hub entry's key for each.
SUFFIX_KEYS = {
    "penultimate": "penultimate_layer",
    "classifier": "classifier_layer",
    **{key: key for key in ("name", "prefix", "revision", "mean", "std", "size")},
}


@dataclass(frozen=True)
class Weights:
    """The files of a model, all on this machine."""

    sha256: str  # of the weights' content
    fingerprint: str  # of everything that decides the features
    files: tuple[Path, ...] = ()  # one checkpoint, or its shards
    configs: Mapping[str, Path] = field(default_factory=dict, hash=False)  # by file name
    reusable: bool = True  # False if no later run can have this fingerprint, so nothing is worth caching
    address: str | None = None  # that they were downloaded from; None for a user's own file
    licence: str | None = None  # as their publisher names it. No part of the fingerprint
    notes: tuple[str, ...] = ()
