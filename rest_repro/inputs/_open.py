"""From a spec, or from whatever a caller passes, to an image set."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError, unknown_name
from rest_repro._presets import read_preset
from rest_repro.inputs._built_in import open_digits, open_photos
from rest_repro.inputs._folder import folder_name, open_folder
from rest_repro.inputs._image_set import ImageSet, NoTestSplitError, counted, printable, some
from rest_repro.inputs._labels import annotations_of
from rest_repro.inputs._memory import indexable, open_objects, own_labels
from rest_repro.inputs._named import open_named, plan_named
from rest_repro.inputs._path_table import open_table
from rest_repro.inputs._spec import KINDS, MEASURES, SPLITS, DataSpec, Hints, as_texts, location
from rest_repro.inputs._train_test import hold_out, match_labels, need_labels
from rest_repro.inputs._walk import holds_images, is_hidden, is_image_name

_BUILT_IN = {"digits": open_digits, "photos": open_photos}
_ARCHIVE_EXTENSIONS = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


def expand(spec: DataSpec) -> list[DataSpec]:
    """One finally named spec for each set that `spec` stands for."""
    _check(spec)
    if spec.each:
        members = [DataSpec(**read_preset("target", name)) for name in spec.each]
        members = [replace(m, path=spec.path or m.path, split=spec.split) for m in members]
        return [each for member in members for each in expand(member)]
    if spec.kind == "folder":
        path = _existing(spec)
        name = folder_name(path) if spec.name in ("", "folder") else spec.name
        return [replace(spec, name=name, path=os.fspath(path))]
    if spec.kind == "folders":
        root = _existing(spec)
        children = sorted(root.iterdir()) if root.is_dir() else []
        found = [child for child in children if not is_hidden(child.name) and holds_images(child)]
        if not found:
            raise InputError(f"{root} has no subfolder with images. For a single set, use target=folder.")
        return [replace(spec, kind="folder", name=printable(c.name), path=os.fspath(c)) for c in found]
    return [spec]


def plan(spec: DataSpec, *, download: bool) -> tuple[str, int | None]:
    """How an expanded spec would be opened, and the bytes to download (None if unknown). Works offline."""
    if spec.kind == "named":
        return plan_named(spec, download=download)
    if spec.kind == "folder":
        return f"your images in {location(spec)}", 0
    return ("not used" if spec.kind == "none" else "built in"), 0


def open_set(spec: DataSpec, *, download: bool) -> ImageSet:
    """List the images of one set. UnavailableError says how to supply a set that cannot be had."""
    spec = _single(spec)
    try:
        return _open(spec, [spec.split], download=download)[0]
    except NoTestSplitError:
        return open_train_test(spec, download=download)[1]


def open_train_test(spec: DataSpec, *, download: bool) -> tuple[ImageSet, ImageSet]:
    """A labelled set's train and test splits, whatever `spec.split` says, with one numbering of classes."""
    spec = replace(_single(spec), split="train")
    try:
        test, train = _open(spec, ["test", "train"], download=download)
    except NoTestSplitError:
        return hold_out(need_labels(*_open(spec, ["train"], download=download)))
    matched = match_labels(test, need_labels(train))
    if not len(matched):
        raise InputError(
            f"{train.name}: no class of the split {test.split} ({some(test.annotations.class_names)}) is "
            f"one of train's ({some(train.annotations.class_names)})."
        )
    return train, matched


def _single(spec: DataSpec) -> DataSpec:
    spec, *others = expand(spec)
    if others or spec.kind in ("none", "group"):
        raise InputError("This setting does not stand for one set of images. Name a single data set.")
    return spec


def _open(spec: DataSpec, splits: list[str], *, download: bool) -> list[ImageSet]:
    if spec.kind == "named":
        return [_note_thin_classes(images) for images in open_named(spec, splits, download=download)]
    return [_note_thin_classes(_open_local(spec, split)) for split in splits]


def _open_local(spec: DataSpec, split: str) -> ImageSet:
    if spec.kind in _BUILT_IN:
        if split == "test":
            raise NoTestSplitError(f"{spec.name} has no test split.")
        return _BUILT_IN[spec.kind](spec.name)
    path = _existing(spec)
    if path.is_dir():
        return open_folder(path, spec.name, split)
    if is_image_name(path.name):
        raise InputError(f"{path} is a single image. Give the folder that holds your images.")
    if path.suffix.lower() in _ARCHIVE_EXTENSIONS:
        raise InputError(f"{path} is an archive. Unpack it, and give the folder.")
    return open_table(path, spec.name, split)


def from_user(
    images: Any,
    labels: Iterable[Any] | None = None,
    *,
    groups: Iterable[Any] | None = None,
    path_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    split: str | None = None,
    exclude: str | Sequence[str] | None = (),
    task: str = "auto",
    download: bool = True,
) -> ImageSet:
    """A folder, a table of paths, a sequence of images or paths, or a torch data set."""
    hints = Hints(
        path_column, as_texts(label_column), group_column, split or "train", as_texts(exclude), task
    )
    if not isinstance(images, str | os.PathLike):
        items = indexable(images)
        opened = open_objects(items)
        labels = own_labels(items) if labels is None and task != "none" else labels
        opened.annotations = annotations_of(labels, groups, len(opened), task, opened.notes)
        return _note_thin_classes(opened)
    if labels is not None or groups is not None:
        raise InputError(
            "labels= and groups= go with a list of images. A folder or a table brings its own labels."
        )
    return open_set(DataSpec(kind="folder", path=os.fspath(images), split=hints.split), download=download)


def _note_thin_classes(images: ImageSet) -> ImageSet:
    names, sizes = images.annotations.class_names, Counter(images.annotations.classes)
    if len(names) == 1:
        images.notes.append(f"There is only one class ({some(names)}), so labelled metrics cannot run.")
    elif lonely := [name for number, name in enumerate(names) if sizes[number] == 1]:
        images.notes.append(f"{counted(len(lonely), 'class', 'classes')} of one image: {some(lonely)}.")
    return images


def _check(spec: DataSpec) -> None:
    if spec.kind not in KINDS:
        raise unknown_name("kind of data set", spec.kind, KINDS)
    if spec.split not in SPLITS:
        raise unknown_name("split", spec.split, SPLITS)
    if spec.measure not in MEASURES:
        raise unknown_name("measure", spec.measure, MEASURES)
    if spec.path and spec.kind in (*_BUILT_IN, "none"):
        raise InputError(f"{spec.name} takes no path. For your own images, choose `folder` as well.")
    if spec.path:
        _existing(spec)


def _existing(spec: DataSpec) -> Path:
    path = location(spec)
    if path is None:
        raise InputError(f"`{spec.kind}` needs a path: add target.path=DIR or source.path=DIR.")
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises on an overlong or forbidden path)
        raise InputError(f"{path} does not exist. Check the path.")
    return path
