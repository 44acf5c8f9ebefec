"""Saved embeddings: a JSON manifest, and a safetensors file for each model. See docs/embeddings.md."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rest_repro._errors import InputError
from rest_repro._files import atomic_write, digest_of, sha256_of
from rest_repro._folders import MANIFEST, FolderKind, without_home
from rest_repro._records import Features, LayerRank, ModelCard, Preprocessing, Settings
from rest_repro._spelling import AS_KEYS, spelling
from rest_repro._staging import locked
from rest_repro.features._copies import SIDE
from rest_repro.features._model import EmbeddedModel, Layers, head_of, to_store
from rest_repro.features._samples import ROLES, SAMPLING_SETTINGS, Samples, Selection, set_of, without_pixels
from rest_repro.inputs import UNLABELLED, Annotations, ImageSet
from rest_repro.models import catalogue_licence

# These are users' data. A change to the classes below, or to a type in them, needs a new version, a migration
# and a new folder under tests/formats.
EMBEDDINGS_FOLDER = FolderKind("folder of embeddings", marker="embedded_sets", version=3)
_EXTENSION = ".features.safetensors"
_TENSORS = {"target": ("features", "logits"), "source": ("source_features", "source_logits")}
_LAYERS = {"penultimate": "penultimate_weight", "classifier": "classifier_weight", "bias": "classifier_bias"}
# Older folders have this among a card's notes. The score stage now says it of any card without a classifier.
_HEADLESS_NOTE = "It has no trained classifier, so it is scored without one."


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
    hydra_notes: list[str] | None = None  # the notes again, with Hydra's keys in the place of flags


@dataclass
class _SavedCard:
    parameters: int | None
    penultimate: LayerRank
    classifier: LayerRank | None
    notes: tuple[str, ...] = ()


@dataclass(kw_only=True)
class _SavedModel:
    """How the file lays out an `EmbeddedModel` and its card."""

    name: str
    label: str
    card: _SavedCard | None = None
    preprocessing: Preprocessing | None = None
    weights_sha256: str | None = None
    weights_from: str | None = None
    licence: str | None = None
    imagenet_accuracy: float | None = None
    seconds_per_image: float | None = None
    latency_seconds: float | None = None
    devices: Sequence[str] = ()
    file: str
    file_sha256: str


@dataclass
class _SavedAccuracy:
    subject: str  # a digest of the model and the labelled images that it is about
    cell: dict[str, Any]


@dataclass
class _SavedTruth:
    protocol: dict[str, Any]
    accuracies: dict[str, _SavedAccuracy]  # by model


@dataclass
class _SavedManifest:
    format_version: int
    settings: Settings
    dtype: str
    models: list[_SavedModel]
    failures: dict[str, str]
    embedded_sets: dict[str, _SavedSet]
    samples: dict[str, list[int]]
    # These only where Hydra saved the folder.
    draws: list[Selection] = field(default_factory=list)
    recipe: dict[str, Any] | None = None
    ground_truth: _SavedTruth | None = None


class SavedAccuracies(NamedTuple):
    protocol: dict[str, Any]  # how they were trained
    cells: dict[str, dict[str, Any]]  # by model
    outdated: list[str]  # the models whose weights or images were others when they were trained


class Saved(NamedTuple):
    samples: Samples
    models: list[EmbeddedModel]
    failures: dict[str, str]
    dtype: str
    recipe: dict[str, Any] | None  # what the run that saved them was asked for


def holds_embeddings(folder: Path) -> bool:
    """Also true of a damaged folder, so that it is reported as one and not searched for images."""
    if not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises on an overlong or forbidden path)
        return False
    return EMBEDDINGS_FOLDER.manifest(folder) is not None or any(folder.glob(f"*{_EXTENSION}"))


def is_saved(folder: Path, samples: Samples, models: Sequence[EmbeddedModel]) -> bool:
    """Whether the folder is intact and up to date, and holds these models' features of these images."""
    try:
        saved = _checked_manifest(folder)
    except InputError:
        return False
    if saved.format_version < EMBEDDINGS_FOLDER.version:
        return False
    stored, sets = {model.name: _identity(_card(model)) for model in saved.models}, saved.embedded_sets
    return all(stored.get(model.name) == _identity(model.card) for model in models) and all(
        side in sets and _content(sets[side]) == _content(_saved_set(chosen))
        for side, chosen in samples.sets.items()
    )


def write_folder(
    folder: Path,
    samples: Samples,
    models: Sequence[EmbeddedModel],
    failures: dict[str, str],
    dtype: str,
    recipe: dict[str, Any] | None,
) -> None:
    sets = {side: _saved_set(chosen) for side, chosen in samples.sets.items()}
    sets["target"].thumbnails = list(samples.thumbnails) if samples.thumbnails else None
    with EMBEDDINGS_FOLDER.replacing(folder) as staging:
        saved = _SavedManifest(
            format_version=EMBEDDINGS_FOLDER.version,
            settings=samples.settings,
            dtype=dtype,
            models=[_write_model(model, samples, staging) for model in models],
            failures=without_home(failures),
            embedded_sets=sets,
            samples={role: list(rows) for role, rows in samples.rows.items()},
            draws=list(samples.selections),
            recipe=recipe,
        )
        manifest = msgspec.to_builtins(saved, enc_hook=str)
        # Training may have taken days. Each accuracy names its subject, so it cannot pass for another's.
        manifest["ground_truth"] = (EMBEDDINGS_FOLDER.manifest(folder) or {}).get("ground_truth")
        manifest["files"] = [model.file for model in saved.models]
        manifest["settings"] = {key: manifest["settings"][key] for key in (*SAMPLING_SETTINGS, "preprocess")}
        (staging / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def read_folder(folder: Path, checked: Collection[str] | None = None) -> Saved:
    """Check the files now, of all models or of the `checked` ones, and load features when they are needed."""
    saved = _checked_manifest(folder, checked)
    sets = {side: _image_set(saved.embedded_sets[side]) for side in _TENSORS if side in saved.embedded_sets}
    images = digest_of([one.digests for one in saved.embedded_sets.values()])
    models = [
        EmbeddedModel(
            name=model.name,
            label=model.label,
            load=partial(_load, folder.absolute() / model.file, list(sets)),
            layers=partial(_layers, folder.absolute() / model.file),
            card=_card(model),
            key=digest_of(model.file_sha256, model.card, images),
            seconds_per_image=model.seconds_per_image,
            devices=model.devices,
        )
        for model in saved.models
    ]
    samples = Samples(
        saved.settings,
        sets,
        saved.samples,
        saved.settings.seed,
        selections=saved.draws,
        thumbnails=saved.embedded_sets["target"].thumbnails,
    )
    return Saved(samples, models, saved.failures, saved.dtype, saved.recipe)


def add_accuracies(folder: Path, protocol: dict[str, Any], cells: Mapping[str, dict[str, Any]]) -> None:
    """Record what was just trained, by model, and leave the features' files alone."""
    with locked(folder):
        manifest, saved = EMBEDDINGS_FOLDER.read(folder, _SavedManifest)
        old, subjects = saved.ground_truth, _subjects(saved)
        kept = old.accuracies if old and old.protocol == protocol else {}
        new = {name: _SavedAccuracy(subjects[name], cell) for name, cell in cells.items()}
        truth = without_home(msgspec.to_builtins(_SavedTruth(protocol, kept | new), enc_hook=str))
        if truth != manifest.get("ground_truth"):
            with atomic_write(folder / MANIFEST) as file:
                file.write(json.dumps(manifest | {"ground_truth": truth}, indent=1).encode() + b"\n")


def read_accuracies(folder: Path) -> SavedAccuracies | None:
    saved = EMBEDDINGS_FOLDER.read(folder, _SavedManifest)[1]
    if saved.ground_truth is None:
        return None
    subjects, stored = _subjects(saved), saved.ground_truth.accuracies
    cells = {name: one.cell for name, one in stored.items() if one.subject == subjects.get(name)}
    return SavedAccuracies(saved.ground_truth.protocol, cells, [name for name in stored if name not in cells])


def _subjects(saved: _SavedManifest) -> dict[str, str]:
    """For each model, what its accuracy rests on. The images' names and order are no part of that."""
    target = saved.embedded_sets["target"]
    known = target.annotations
    rows = sorted(map(str, zip(target.digests, *known.columns().values(), strict=True)))
    images = digest_of(rows, known.class_names, target.description["images"])
    return {
        model.name: digest_of(model.weights_sha256, msgspec.to_builtins(model.preprocessing), images)
        for model in saved.models
    }


def _checked_manifest(folder: Path, models: Collection[str] | None = None) -> _SavedManifest:
    saved = EMBEDDINGS_FOLDER.read(folder, _SavedManifest)[1]
    if fault := next(_faults(saved, folder, models), None):
        raise InputError(
            f"The embeddings in {folder} are damaged: {fault}. "
            "Copy them again, or delete them and save again."
        )
    if saved.format_version < 3:
        _look_up_licences(saved)
    return saved


def _look_up_licences(saved: _SavedManifest) -> None:
    """Earlier folders hold none. In Hydra's, a file in `hub.path` may stand behind a published name."""
    if saved.recipe is None:
        for model in saved.models:
            model.licence = catalogue_licence(model.name) if model.card else None


def _card(model: _SavedModel) -> ModelCard:
    if model.card is None:
        return ModelCard()
    return ModelCard(
        parameters=model.card.parameters,
        penultimate=model.card.penultimate,
        classifier=model.card.classifier,
        notes=tuple(note for note in model.card.notes if note != _HEADLESS_NOTE),
        sha256=model.weights_sha256,
        weights_from=model.weights_from,
        licence=model.licence,
        preprocessing=model.preprocessing,
        latency_ms=model.latency_seconds and 1000 * model.latency_seconds,
        imagenet_accuracy=model.imagenet_accuracy,
    )


def _identity(card: ModelCard) -> object:
    return card.sha256, card.parameters, card.penultimate, card.classifier, card.preprocessing


def _content(saved: _SavedSet) -> str:
    return digest_of(saved.names, saved.digests, vars(saved.annotations))


def _saved_set(chosen: ImageSet) -> _SavedSet:
    return _SavedSet(
        name=chosen.name,
        description=chosen.description,
        names=list(chosen.names),
        digests=[image.digest for image in chosen.images],
        keys=list(chosen.keys),
        annotations=chosen.annotations,
        skipped=without_home(chosen.skipped),
        notes=_notes(chosen, as_keys=False),
        hydra_notes=_notes(chosen, as_keys=True),
    )


def _notes(chosen: ImageSet, *, as_keys: bool) -> list[str]:
    with spelling(AS_KEYS, as_keys):
        return without_home([str(note) for note in chosen.notes])


def _image_set(saved: _SavedSet) -> ImageSet:
    return ImageSet(
        name=saved.name,
        names=saved.names,
        image=list(map(without_pixels, saved.names, saved.digests)).__getitem__,
        keys=saved.keys,
        route="embeddings",
        annotations=saved.annotations,
        notes=saved.hydra_notes if AS_KEYS.get() and saved.hydra_notes else saved.notes,
        whole=saved.description,
        skipped=saved.skipped,
    )


def _write_model(model: EmbeddedModel, samples: Samples, folder: Path) -> _SavedModel:
    layers = model.layers()
    features = to_store(model.load(), head_of(layers))
    tensors = {_LAYERS[name]: array for name, array in layers.items()}
    arrays, first = features.arrays().values(), 0
    for side, chosen in samples.sets.items():
        rows = slice(first, first := first + len(chosen))
        tensors |= {name: array[rows] for name, array in zip(_TENSORS[side], arrays, strict=False)}
    written = folder / "unnamed"
    save_file({name: np.ascontiguousarray(array) for name, array in tensors.items()}, written)
    sha256, words = sha256_of(written), "-".join(re.findall("[a-z0-9]+", model.name.lower()))
    # Named for its content, so that a reader never takes a later file for the one that it checked.
    file = f"{words[-60:].lstrip('-')}_{sha256[:12]}{_EXTENSION}"
    written.replace(folder / file)
    card, saved_card = model.card, None
    if card.penultimate:
        saved_card = _SavedCard(card.parameters, card.penultimate, card.classifier, card.notes)
    return _SavedModel(
        name=model.name,
        label=model.label,
        card=saved_card,
        preprocessing=card.preprocessing,
        weights_sha256=card.sha256,
        weights_from=card.weights_from,
        licence=card.licence,
        imagenet_accuracy=card.imagenet_accuracy,
        seconds_per_image=model.seconds_per_image,
        latency_seconds=card.latency_ms and card.latency_ms / 1000,
        devices=model.devices,
        file=file,
        file_sha256=sha256,
    )


def _load(path: Path, sides: Sequence[str]) -> Features:
    tensors = _tensors(path, [name for side in sides for name in _TENSORS[side]])
    features = Features.join(
        [Features(*(tensors.pop(name, None) for name in _TENSORS[side])) for side in sides]
    )
    if features.logits is None and (head := head_of(_layers(path))):
        return Features(features.penultimate, head.outputs(features.penultimate))
    return features


def _layers(path: Path) -> Layers:
    tensors = _tensors(path, _LAYERS.values())
    return {name: tensors[stored] for name, stored in _LAYERS.items() if stored in tensors}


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
            yield "a variant lacks one of its samples"
        for role, rows in samples.items():
            if role not in ROLES or not all(0 <= row < counts.get(set_of(role), 0) for row in rows):
                yield f"the sample '{role}' names images that are not there"
    for model in (model for model in saved.models if models is None or model.name in models):
        path = folder / model.file
        if path.name != model.file or not path.is_file():
            yield f"{model.file} is missing"
        elif sha256_of(path) != model.file_sha256:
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
