"""Saved embeddings: a JSON manifest, and a safetensors file for each model. See docs/embeddings.md."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._folders import MANIFEST, FolderKind, without_home
from rest_repro._records import Features, Settings
from rest_repro.features._copies import SIDE
from rest_repro.features._draws import Draw
from rest_repro.features._embedded import Embedded, EmbeddedModel, ModelFacts
from rest_repro.features._head import Head
from rest_repro.features._samples import ROLES, SAMPLING_SETTINGS, ImageRows, Samples, set_of, without_pixels
from rest_repro.inputs import UNLABELLED, Annotations, some

# These are users' data. A change to the classes below, or to a type in them, needs a new version, a migration
# and a new folder under tests/formats.
EMBEDDINGS_FOLDER = FolderKind("folder of embeddings", marker="embedded_sets", version=2)
_EXTENSION = ".features.safetensors"
_TENSORS = {"target": ("features", "logits"), "source": ("source_features", "source_logits")}
_WEIGHTS = {"penultimate": "penultimate_weight", "classifier": "classifier_weight"}
_BIAS = "classifier_bias"


@dataclass
class _SavedSet:
    name: str
    description: dict[str, Any]
    names: list[str]
    digests: list[str]
    keys: list[str]
    annotations: Annotations
    skipped: dict[str, str]
    notes: list[str]
    thumbnails: list[bytes] | None = None


@dataclass(frozen=True, kw_only=True)
class _SavedModel(ModelFacts):
    file: str
    file_sha256: str


@dataclass
class _SavedManifest:
    format_version: int
    settings: Settings
    dtype: str
    models: list[_SavedModel]
    failures: dict[str, str]
    embedded_sets: dict[str, _SavedSet]
    samples: dict[str, list[int]]
    # These two only where Hydra saved the folder.
    draws: list[Draw] = field(default_factory=list)
    recipe: dict[str, Any] | None = None


class Saved(NamedTuple):
    embedded: Embedded
    draws: list[Draw]  # of every variant and seed
    recipe: dict[str, Any] | None  # what the run that saved them was asked for


def holds_embeddings(folder: Path) -> bool:
    """Also true of a damaged folder, so that it is reported as one and not searched for images."""
    if not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises on an overlong or forbidden path)
        return False
    return EMBEDDINGS_FOLDER.manifest(folder) is not None or any(folder.glob(f"*{_EXTENSION}"))


def check_replaceable(folder: Path, models: Collection[str]) -> None:
    """Refuse to save over embeddings of other models, which may be their only copy."""
    if EMBEDDINGS_FOLDER.manifest(folder) is None:
        return
    saved = EMBEDDINGS_FOLDER.read(folder, _SavedManifest)[1]
    if lost := [model.name for model in saved.models if model.name not in models]:
        raise InputError(
            f"{folder} holds the embeddings of {some(lost)}, which saving there would delete. "
            "Name another folder, or delete that one first."
        )


def is_saved(embedded: Embedded, folder: Path) -> bool:
    """Whether the folder is intact and up to date, and holds these models' features of these images."""
    try:
        saved = _checked_manifest(folder)
    except InputError:
        return False
    if saved.format_version < EMBEDDINGS_FOLDER.version:
        return False
    stored, sets = {model.name: _identity(model) for model in saved.models}, saved.embedded_sets
    return all(stored.get(model.name) == _identity(model) for model in embedded.models) and all(
        side in sets and _content(sets[side]) == _content(_saved_set(chosen))
        for side, chosen in embedded.samples.sets.items()
    )


def save_embedded(
    embedded: Embedded, folder: Path, draws: Sequence[Draw] = (), recipe: dict[str, Any] | None = None
) -> None:
    check_replaceable(folder, [model.name for model in embedded.models])
    samples = embedded.samples
    with EMBEDDINGS_FOLDER.replacing(folder) as staging:
        saved = _SavedManifest(
            format_version=EMBEDDINGS_FOLDER.version,
            settings=samples.settings,
            dtype=embedded.dtype,
            models=[_write_model(model, samples, staging) for model in embedded.models],
            failures=without_home(dict(embedded.failures)),
            embedded_sets={side: _saved_set(chosen) for side, chosen in samples.sets.items()},
            samples={role: list(rows) for role, rows in samples.rows.items()},
            draws=list(draws),
            recipe=recipe,
        )
        manifest = msgspec.to_builtins(saved, enc_hook=str)
        manifest["files"] = [model.file for model in saved.models]
        manifest["settings"] = {key: manifest["settings"][key] for key in (*SAMPLING_SETTINGS, "preprocess")}
        (staging / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def read_embedded(folder: Path) -> Embedded:
    """Check every file now, and load each model's features when they are needed."""
    return read_saved(folder).embedded


def read_saved(folder: Path, checked: Collection[str] | None = None) -> Saved:
    """`checked` names the models whose files are checked, where the others' will not be loaded."""
    saved = _checked_manifest(folder, checked)
    sets = {side: _image_rows(saved.embedded_sets[side]) for side in _TENSORS if side in saved.embedded_sets}
    images = digest_of([one.digests for one in saved.embedded_sets.values()])
    models = [
        EmbeddedModel(
            **model.facts(),
            load=partial(_load, folder.absolute() / model.file, list(sets)),
            matrices=partial(_matrices, folder.absolute() / model.file),
            head=partial(_head, folder.absolute() / model.file),
            key=digest_of(model.file_sha256, model.card, images),
        )
        for model in saved.models
    ]
    samples = Samples(saved.settings, sets, saved.samples, saved.settings.seed)
    draws = saved.draws or [Draw(saved.settings, saved.samples, saved.settings.seed)]
    return Saved(Embedded(samples, models, saved.failures, saved.dtype), draws, saved.recipe)


def _checked_manifest(folder: Path, models: Collection[str] | None = None) -> _SavedManifest:
    saved = EMBEDDINGS_FOLDER.read(folder, _SavedManifest)[1]
    if fault := next(_faults(saved, folder, models), None):
        raise InputError(f"The embeddings in {folder} are damaged: {fault}. Copy or save them again.")
    return saved


def _identity(model: ModelFacts) -> object:
    return model.weights_sha256, model.card, model.preprocessing


def _content(saved: _SavedSet) -> str:
    return digest_of(saved.names, saved.digests, vars(saved.annotations))


def _saved_set(chosen: ImageRows) -> _SavedSet:
    return _SavedSet(
        name=chosen.name,
        description=chosen.description,
        names=[image.name for image in chosen.images],
        digests=[image.digest for image in chosen.images],
        keys=list(chosen.keys),
        annotations=chosen.annotations,
        skipped=without_home(chosen.skipped),
        notes=without_home(chosen.notes),
        thumbnails=list(chosen.thumbnails) if chosen.thumbnails else None,
    )


def _image_rows(saved: _SavedSet) -> ImageRows:
    images = list(map(without_pixels, saved.names, saved.digests))
    return ImageRows(
        saved.name,
        saved.description,
        images,
        saved.keys,
        saved.annotations,
        saved.skipped,
        saved.notes,
        saved.thumbnails,
    )


def _write_model(model: EmbeddedModel, samples: Samples, folder: Path) -> _SavedModel:
    features, head = model.load(), model.head()
    tensors = {_WEIGHTS[layer]: matrix for layer, matrix in model.matrices().items()}
    if head:
        tensors[_BIAS] = head.bias
    if head and head.gives(features):
        features = Features(features.penultimate, None)
    arrays, first = features.arrays().values(), 0
    for side, chosen in samples.sets.items():
        rows = slice(first, first := first + len(chosen.images))
        tensors |= {name: array[rows] for name, array in zip(_TENSORS[side], arrays, strict=False)}
    written = folder / "unnamed"
    try:
        save_file({name: np.ascontiguousarray(array) for name, array in tensors.items()}, written)
    except SafetensorError as error:  # how it reports a full disk
        raise OSError(str(error)) from error
    written.chmod(folder.stat().st_mode & 0o666)  # safetensors would keep it from the user's group
    sha256, words = _sha256(written), "-".join(re.findall("[a-z0-9]+", model.name.lower()))
    # Named for its content, so that a reader never takes a later file for the one that it checked.
    file = f"{words[-60:].lstrip('-')}_{sha256[:12]}{_EXTENSION}"
    written.replace(folder / file)
    return _SavedModel(**model.facts(), file=file, file_sha256=sha256)


def _load(path: Path, sides: Sequence[str]) -> Features:
    tensors = _tensors(path, [name for side in sides for name in _TENSORS[side]])
    features = Features.join(
        [Features(*(tensors.pop(name, None) for name in _TENSORS[side])) for side in sides]
    )
    if features.logits is None and (head := _head(path)):
        return Features(features.penultimate, head.logits(features.penultimate))
    return features


def _matrices(path: Path) -> dict[str, NDArray[np.float32]]:
    tensors = _tensors(path, _WEIGHTS.values())
    return {layer: tensors[name] for layer, name in _WEIGHTS.items() if name in tensors}


def _head(path: Path) -> Head | None:
    tensors = _tensors(path, (_WEIGHTS["classifier"], _BIAS))
    return Head(*tensors.values()) if len(tensors) == 2 else None


def _tensors(path: Path, names: Collection[str]) -> dict[str, Any]:
    """Those of these that the file holds."""
    try:
        with safe_open(path, "np") as file:
            stored = file.keys()
            return {name: file.get_tensor(name) for name in names if name in stored}
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{path} was moved or replaced after it was opened. Read the folder again."
        ) from error


def _faults(saved: _SavedManifest, folder: Path, models: Collection[str] | None) -> Iterator[str]:
    counts = {side: len(one.names) for side, one in saved.embedded_sets.items()}
    if not (saved.models and "data" in saved.samples and "target" in counts and set(counts) <= set(_TENSORS)):
        yield f"{MANIFEST} lacks its models or its images"
    for side, one in saved.embedded_sets.items():
        known = one.annotations
        if any(len(column) != counts[side] for column in (one.digests, one.keys, *known.columns().values())):
            yield f"the columns of {one.name} differ in length"
        if not all(UNLABELLED <= number < len(known.class_names) for number in known.classes or ()):
            yield f"{one.name} has a class without a name"
        if one.thumbnails and [len(grey) for grey in one.thumbnails] != [SIDE**2] * counts[side]:
            yield f"{one.name} does not have a thumbnail for each image"
        if not isinstance(one.description.get("images"), int):
            yield f"{one.name} does not say how many images it has"
    for samples in (saved.samples, *(draw.rows for draw in saved.draws)):
        if (set(samples) ^ set(saved.samples)) - {"unlabelled"}:
            yield "a draw lacks one of its samples"
        for role, rows in samples.items():
            if role not in ROLES or not all(0 <= row < counts.get(set_of(role), 0) for row in rows):
                yield f"the sample '{role}' names images that are not there"
    for model in (model for model in saved.models if models is None or model.name in models):
        path = folder / model.file
        if path.name != model.file or not path.is_file():
            yield f"{model.file} is missing"
        elif _sha256(path) != model.file_sha256:
            yield f"{model.file} does not have its checksum"
        elif _row_counts(path) != counts:
            yield f"{model.file} does not have a row for each image"


def _row_counts(path: Path) -> dict[str, int]:
    with safe_open(path, "np") as file:
        stored = file.keys()
        return {
            side: file.get_slice(name).get_shape()[0]
            for side, (name, _) in _TENSORS.items()
            if name in stored
        }


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
