"""Features as a value that a user can hold, save and rank."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rest_repro._records import DEFAULT_LABELLED_SAMPLES, Settings
from rest_repro.features import Embedded, embed_arrays, read_embedded, save_embedded
from rest_repro.inputs import UNLABELLED, counted


class Embeddings(Mapping[str, NDArray[np.float32]]):
    """Several models' features of the same images. `rank` takes them in place of images and models.

    `embeddings[model]` is a read-only array of shape (images, width). `paths`, `labels` and `groups` have one
    value for each of its rows. Get embeddings from `embed`, `read_embeddings` or `Embeddings.from_arrays`.
    """

    __eq__ = object.__eq__  # a mapping's would compare arrays
    __hash__ = object.__hash__

    def __init__(self, embedded: Embedded) -> None:
        self._embedded = embedded
        self._target = embedded.samples.sets["target"]
        self._last_read: dict[str, NDArray[np.float32]] = {}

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
            labels: Each image's class, tags or number, in any form that `rank` takes.
            groups: Each image's group, such as its patient or video.
            task: How to read the labels, as in `rank`.

        ReST needs a model's weights, and LEEP, NCE and LEAD its logits, so those stand aside.
        """
        settings = Settings(source="none", labelled_samples=DEFAULT_LABELLED_SAMPLES)
        return cls(embed_arrays(features, labels, groups, task, settings))

    @property
    def models(self) -> list[str]:
        """The models' names."""
        return [model.name for model in self._embedded.models]

    @property
    def paths(self) -> list[str]:
        """Each image's path below the folder that holds them all, or its position if it was not a file."""
        return [image.name for image in self._target.images]

    @property
    def labels(self) -> NDArray[Any] | None:
        """Each image's class, list of tags or number; or None where no image has a label.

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
        save_embedded(self._embedded, path)
        return path

    def __getitem__(self, model: str) -> NDArray[np.float32]:
        if (found := self._embedded.find(model)) is None:
            raise KeyError(f"{model} is not among these embeddings' models: {', '.join(self)}.")
        if model not in self._last_read:
            self._last_read.clear()  # so that one saved model is in memory at a time
            self._last_read[model] = found.load().penultimate[: len(self._target.images)]
            self._last_read[model].flags.writeable = False
        return self._last_read[model]

    def __contains__(self, model: object) -> bool:
        return self._embedded.find(model) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def __len__(self) -> int:
        return len(self._embedded.models)

    def __repr__(self) -> str:
        classes = self._target.annotations.class_count
        images = counted(len(self._target.images), "image")
        images += f" in {counted(classes, 'class', 'classes')}" if classes else ""
        left_out = [f"Left out: {cause}" for cause in self._embedded.failures.values()]
        return "\n".join([f"Embeddings of {self._target.name}: {images}, by {', '.join(self)}", *left_out])


def read_embeddings(folder: str | os.PathLike[str]) -> Embeddings:
    """Open a folder that `Embeddings.save` or `rest-rank --save-embeddings` wrote.

    Every file is checked now. A model's features are loaded when they are used, so keep the folder in place.
    """
    return Embeddings(read_embedded(Path(folder).expanduser()))


def _as_given(names: Iterable[str]) -> NDArray[Any]:
    texts = list(names)
    whole = all(text.removeprefix("-").isdecimal() and str(int(text)) == text for text in texts)
    return np.array(list(map(int, texts)) if whole else texts)
