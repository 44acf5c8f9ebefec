"""The seam of the pipeline: nothing after it needs torch, weights or images."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._errors import unknown_name
from rest_repro.features._arrays import embed_arrays
from rest_repro.features._locate import Failure
from rest_repro.features._model import EmbeddedModel
from rest_repro.features._replacing import check_arrays_replaceable, check_replaceable
from rest_repro.features._samples import Samples
from rest_repro.features._saved import read_folder, write_folder
from rest_repro.inputs import UNLABELLED, ImageSet, counted


@dataclass(frozen=True, eq=False, repr=False)
class Embeddings(Mapping[str, NDArray[np.float32]]):
    """Several models' features of the same images. `rank` takes them in place of images and models.

    `embeddings[model]` is a read-only array of shape (images, width). `paths`, `labels` and `groups` have one
    value for each of its rows. Get embeddings from `embed`, `read_embeddings` or `Embeddings.from_arrays`.
    """

    samples: Samples
    entries: Sequence[EmbeddedModel]
    failures: Mapping[str, Failure] = field(default_factory=dict)  # the models left out
    dtype: str = "float32"  # that the networks ran in
    _last_read: dict[str, NDArray[np.float32]] = field(default_factory=dict, init=False)

    __eq__ = object.__eq__  # a mapping's would compare arrays
    __hash__ = object.__hash__

    @classmethod
    def from_arrays(
        cls,
        features: Mapping[str, ArrayLike],
        labels: Iterable[Any] | None = None,
        groups: Iterable[Any] | None = None,
        *,
        task: str = "auto",
    ) -> "Embeddings":
        """Embeddings of features that you computed yourself. They are copied, as float32.

        Args:
            features: For each model's name, an array or tensor of shape (images, width).
            labels: Each image's class, list of labels or number, in any form that `rank` takes.
            groups: Each image's group, such as its patient or video.
            task: How to read the labels, as in `rank`.

        ReST needs a model's weights, and LEEP, NCE and LEAD its logits, so those do not run.
        """
        return cls(*embed_arrays(features, labels, groups, task))

    @property
    def models(self) -> list[str]:
        """The models' names."""
        return [model.name for model in self.entries]

    @property
    def paths(self) -> list[str]:
        """Each image's path below the folder that holds them all, or its position if it was not a file."""
        return list(self._target.names)

    @property
    def labels(self) -> NDArray[Any] | None:
        """Each image's class, list of labels or number; or None where no image has a label.

        Classes that are whole numbers come as integers, others as text. An unlabelled image has None, or NaN
        among numbers.
        """
        known = self._target.annotations
        if known.classes is not None:
            names = _as_given(known.class_names)
            return (np.array([*names.tolist(), None]) if UNLABELLED in known.classes else names)[
                list(known.classes)
            ]
        if known.tags is not None:
            return np.fromiter((None if tags is None else list(tags) for tags in known.tags), object)
        return None if known.numbers is None else np.array(known.numbers, np.float64)

    @property
    def groups(self) -> NDArray[Any] | None:
        """Each image's group, or None without groups."""
        groups = self._target.annotations.groups
        return None if groups is None else _as_given(groups)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write a folder that `read_embeddings` and `rest-rank` open, and return its path."""
        path = Path(folder).expanduser()
        save_embeddings(self, path)
        return path

    @property
    def are_arrays(self) -> bool:
        """Whether the features came without their models."""
        return bool(self.entries) and not any(model.card.penultimate for model in self.entries)

    @property
    def model_labels(self) -> dict[str, str]:
        """What tables call each model, by its name. Those left out are among them."""
        return {model.name: model.label for model in self.entries} | {name: name for name in self.failures}

    def find(self, name: object) -> EmbeddedModel | None:
        """A model by its name, with or without the `timm:` or `hf:` before it."""
        exact = (model for model in self.entries if model.name == name)
        short = (model for model in self.entries if name and model.name.partition(":")[2] == name)
        return next(exact, None) or next(short, None)

    def only(self, names: Iterable[object]) -> Self:
        """The embeddings of these models, in this order."""
        chosen = {}
        for name in names:
            if (model := self.find(name)) is None:
                raise unknown_name("model", str(name), self.models)
            chosen[model.name] = model
        return replace(self, entries=list(chosen.values()), failures={})

    def in_memory(self) -> Self:
        """A copy that outlives the images, the weights and the cache."""
        entries = [model.in_memory() for model in self.entries]
        return replace(self, samples=self.samples.detached(), entries=entries)

    @property
    def _target(self) -> ImageSet:
        return self.samples.sets["target"]

    def __getitem__(self, model: str) -> NDArray[np.float32]:
        if (found := self.find(model)) is None:
            raise KeyError(f"{model} is not among these embeddings' models: {', '.join(self)}.")
        if model not in self._last_read:
            self._last_read.clear()  # so that one saved model is in memory at a time
            self._last_read[model] = found.load().penultimate[: len(self._target)]
            self._last_read[model].flags.writeable = False
        return self._last_read[model]

    def __contains__(self, model: object) -> bool:
        return self.find(model) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        classes = self._target.annotations.class_count
        images = counted(len(self._target), "image")
        images += f" in {counted(classes, 'class', 'classes')}" if classes else ""
        left_out = [f"Left out: {failure.reason}" for failure in self.failures.values()]
        return "\n".join([f"Embeddings of {self._target.name}: {images}, by {', '.join(self)}", *left_out])


def read_embeddings(folder: str | os.PathLike[str]) -> Embeddings:
    """Open a folder that `Embeddings.save` or `rest-rank --save-embeddings` wrote.

    Every file is checked now. A model's features are loaded when they are used, so keep the folder in place.
    """
    return read_saved(Path(folder).expanduser())[0]


def read_saved(
    folder: Path, checked: Collection[str] | None = None
) -> tuple[Embeddings, dict[str, Any] | None]:
    """With the recipe, where Hydra saved them. `checked` names the only models that will be loaded."""
    saved = read_folder(folder, checked)
    failures = {name: Failure(reason, "not embedded") for name, reason in saved.failures.items()}
    return Embeddings(saved.samples, saved.models, failures, saved.dtype), saved.recipe


def save_embeddings(embeddings: Embeddings, folder: Path, recipe: dict[str, Any] | None = None) -> None:
    """`recipe` is for Hydra's runs: the hub, the target and the options that were asked for."""
    check_replaces(embeddings, folder)
    reasons = {name: failure.reason for name, failure in embeddings.failures.items()}
    write_folder(folder, embeddings.samples, embeddings.entries, reasons, embeddings.dtype, recipe)


def check_replaces(embeddings: Embeddings, folder: Path) -> None:
    """Refuse a folder that holds features which these embeddings lack."""
    if embeddings.are_arrays:
        check_arrays_replaceable(folder, embeddings.entries)
    else:
        cards = {model.name: model.card for model in embeddings.entries}
        check_replaceable(folder, embeddings.samples, cards, embeddings.dtype)


def first_conflict(embeddings: Embeddings, **asked: object) -> tuple[str, str] | None:
    """The first of `preprocess`, `precision` and `source` that they cannot give, with their own value."""
    settings, dtype = embeddings.samples.settings, embeddings.dtype
    own = {"preprocess": settings.preprocess, "precision": dtype, "source": settings.source}
    also = {"source": "none", "precision": None if dtype == "float32" else "half"}
    for name, value in asked.items():
        if not isinstance(value, str) or value not in (own[name], also.get(name)):
            return name, own[name]
    return None


def _as_given(names: Iterable[str]) -> NDArray[Any]:
    texts = list(names)
    whole = all(text.removeprefix("-").isdecimal() and str(int(text)) == text for text in texts)
    return np.array(list(map(int, texts)) if whole else texts)
