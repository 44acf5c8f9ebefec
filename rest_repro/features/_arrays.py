"""Features that a user computed elsewhere."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._records import Features, Settings
from rest_repro.features._copies import ARRAYS_ROUTE
from rest_repro.features._model import EmbeddedModel, held
from rest_repro.features._sample import sample
from rest_repro.features._samples import Samples, without_pixels
from rest_repro.features._thumbnails import thumbnails_of_arrays
from rest_repro.inputs import ImageSet, Sampler, annotations_of
from rest_repro.metrics import check_matrix


def embed_arrays(
    arrays: Mapping[str, Any],
    labels: Iterable[Any] | None,
    groups: Iterable[Any] | None,
    task: str,
) -> tuple[Samples, list[EmbeddedModel]]:
    if not isinstance(arrays, Mapping) or not arrays or not all(isinstance(n, str) and n for n in arrays):
        raise InputError('Give a dictionary from names to feature arrays, such as {"mine": features}.')
    matrices = {str(name): _matrix(name, array) for name, array in arrays.items()}
    counts = {name: len(matrix) for name, matrix in matrices.items()}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count:,}" for name, count in counts.items())
        raise InputError(f"Every model needs one row for each of the same images, but {found}.")
    images = _image_set(list(matrices.values()), labels, groups, task)
    samples = sample(Sampler(images), None, Settings(source="none"), ["data", "unlabelled"], every_image=True)
    thumbnails = thumbnails_of_arrays(list(matrices.values()))
    models = [
        EmbeddedModel(name=name, label=name, load=held(Features(matrix, None)))
        for name, matrix in matrices.items()
    ]
    return replace(samples, thumbnails=thumbnails, without=None), models


def _matrix(name: str, array: Any) -> NDArray[np.float32]:
    """A copy, which the caller's later edits leave alone."""
    with np.errstate(over="ignore"):
        matrix = check_matrix(array, f"features of '{name}'").astype(np.float32, order="C")
    if not np.isfinite(matrix).all():
        raise InputError(f"The features of '{name}' are too large for float32. Scale them down.")
    return matrix


def _image_set(
    matrices: Sequence[NDArray[np.float32]],
    labels: Iterable[Any] | None,
    groups: Iterable[Any] | None,
    task: str,
) -> ImageSet:
    names = [str(row) for row in range(len(matrices[0]))]
    # Images are copies of each other where every model gives them the same features.
    digests = [
        hashlib.sha256(np.concatenate(rows).tobytes()).hexdigest() for rows in zip(*matrices, strict=True)
    ]
    notes: list[str] = []
    return ImageSet(
        name="embeddings",
        names=names,
        image=lambda row: without_pixels(names[row], digests[row]),
        keys=names,
        route=ARRAYS_ROUTE,
        annotations=annotations_of(labels, groups, len(names), task, notes),
        notes=notes,
    )
