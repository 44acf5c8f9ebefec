"""Features that a user computed elsewhere."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._records import Features, Settings
from rest_repro.features._embedded import Embedded, EmbeddedModel, held
from rest_repro.features._samples import Sampling, without_pixels
from rest_repro.inputs import Annotations, ImageSet, Sampler, label_names
from rest_repro.metrics import as_array, check_matrix


def embed_arrays(
    arrays: Mapping[str, Any], labels: Iterable[Any] | None, groups: Iterable[Any] | None, settings: Settings
) -> Embedded:
    if not isinstance(arrays, Mapping) or not arrays or not all(isinstance(n, str) and n for n in arrays):
        raise InputError('Give a dictionary from names to feature arrays, such as {"mine": features}.')
    matrices = {str(name): _matrix(name, array) for name, array in arrays.items()}
    counts = {name: len(matrix) for name, matrix in matrices.items()}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count:,}" for name, count in counts.items())
        raise InputError(f"Every model needs one row for each of the same images, but {found}.")
    images = _image_set(list(matrices.values()), labels, groups)
    samples = Sampling(Sampler(images), None).draw(["data"], settings, every_image=True)
    models = [
        EmbeddedModel(name=name, label=name, load=held(Features(matrix, None)))
        for name, matrix in matrices.items()
    ]
    return Embedded(samples, models, {})


def _matrix(name: str, array: Any) -> NDArray[np.float32]:
    """A copy, which the caller's later edits leave alone."""
    with np.errstate(over="ignore"):
        matrix = check_matrix(array, f"features of '{name}'").astype(np.float32, order="C")
    if not np.isfinite(matrix).all():
        raise InputError(f"The features of '{name}' are too large for float32. Scale them down.")
    return matrix


def _image_set(
    matrices: Sequence[NDArray[np.float32]], labels: Iterable[Any] | None, groups: Iterable[Any] | None
) -> ImageSet:
    names = [str(row) for row in range(len(matrices[0]))]
    # Images are copies of each other where every model gives them the same features.
    digests = [
        hashlib.sha256(np.concatenate(rows).tobytes()).hexdigest() for rows in zip(*matrices, strict=True)
    ]
    return ImageSet(
        name="embeddings",
        names=names,
        image=lambda row: without_pixels(names[row], digests[row]),
        keys=names,
        route="Python: feature arrays",
        annotations=_annotations(labels, groups, len(names)),
    )


def _annotations(labels: Iterable[Any] | None, groups: Iterable[Any] | None, count: int) -> Annotations:
    """Labels with fractions are numbers to regress on. Any others name classes."""
    try:
        group_names = None if groups is None else label_names(groups, count)
    except InputError as error:
        raise InputError(f"groups are read as labels are: {error}") from error
    if labels is None:
        return Annotations(groups=group_names)
    values = list(labels) if isinstance(labels, Iterator) else labels
    names = label_names(values, count)
    numbers = as_array(values, "labels").ravel()
    if numbers.dtype.kind == "f" and (numbers % 1).any():
        return Annotations(numbers=numbers.tolist(), groups=group_names)
    return Annotations.of_classes(names, groups=group_names)
