"""From a spec, or from whatever a caller passes, to an image set."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError, RestError, unknown_name
from rest_repro._option import declared
from rest_repro._options import ReadOptions
from rest_repro._presets import read_preset
from rest_repro._spreadsheet import read_parquet
from rest_repro.inputs._built_in import open_digits, open_photos
from rest_repro.inputs._exclude import without_unwanted
from rest_repro.inputs._file_names import set_name
from rest_repro.inputs._folder import read_folder
from rest_repro.inputs._frames import is_data_set, is_frame, load_data_set, open_data_set, open_frame
from rest_repro.inputs._image_set import ImageSet, NoTestSplitError, counted, printable, some
from rest_repro.inputs._labels import annotations_of
from rest_repro.inputs._memory import indexable, open_objects, own_labels
from rest_repro.inputs._named import Access, access_to_named, open_named
from rest_repro.inputs._path_table import open_table
from rest_repro.inputs._spec import HUB_PREFIX, KINDS, MEASURES, SPLITS, DataSpec, documented_images, location
from rest_repro.inputs._splits import choose_split, configured_split
from rest_repro.inputs._table import read_table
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
        path = spec.path or "" if _on_hub(spec) else os.fspath(_existing(spec))
        name = set_name(Path(path.removeprefix(HUB_PREFIX))) if spec.name in ("", "folder") else spec.name
        return [replace(spec, name=name, path=path)]
    if spec.kind == "folders":
        root = _existing(spec)
        children = sorted(root.iterdir()) if root.is_dir() else []
        found = [child for child in children if not is_hidden(child.name) and holds_images(child)]
        if not found:
            raise InputError(f"{root} has no subfolder with images. For a single set, use target=folder.")
        names = without_unwanted([child.name for child in found], root, spec.excluded, [])
        return [
            replace(spec, kind="folder", name=printable(one), path=os.fspath(root / one)) for one in names
        ]
    return [spec]


def access_to(spec: DataSpec, sampled: int = 0, *, download: bool, ask: bool = False) -> Access:
    """How an expanded spec would be opened to sample so many images. Only `ask` opens a connection."""
    if spec.kind == "named":
        return access_to_named(spec, sampled, download=download, ask=ask)
    if _on_hub(spec):
        return Access(f"{spec.path}, through the datasets library", size=None if download else 0)
    if spec.kind == "folder":
        return Access(f"your images in {location(spec)}")
    return Access("not used" if spec.kind == "none" else "built in")


def expected_size(spec: DataSpec) -> tuple[int | None, int | None]:
    """The numbers of images and of classes, as far as they can be had without a download."""
    if spec.kind == "named" and (spec.layout or not spec.path):
        return documented_images(spec), spec.classes
    with suppress(RestError):  # the run says why
        if not _on_hub(spec):
            images = open_set(spec, download=False)
            return len(images), images.class_count
    return None, None


def open_set(spec: DataSpec, *, download: bool) -> ImageSet:
    """List the images of one set. UnavailableError says how to supply a set that cannot be had."""
    spec = _single(spec)
    try:
        return _open(spec, [spec.split], download=download)[0]
    except NoTestSplitError:
        return open_train_test(spec, download=download)[1]


def open_train_test(spec: DataSpec, *, download: bool) -> tuple[ImageSet, ImageSet]:
    """A labelled set's train and test splits, whatever `spec.split` says, with one numbering of classes."""
    spec = _single(spec)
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
        raise InputError("This needs exactly one data set, and not a group or none. Name one.")
    return spec


def _open(spec: DataSpec, splits: list[str], *, download: bool) -> list[ImageSet]:
    if spec.kind == "named":
        return [_note_small_classes(images) for images in open_named(spec, splits, download=download)]
    return [_note_small_classes(_open_local(spec, split, download=download)) for split in splits]


def _open_local(spec: DataSpec, split: str, *, download: bool) -> ImageSet:
    if spec.kind in _BUILT_IN:
        return configured_split(_BUILT_IN[spec.kind](spec.name), split)
    return configured_split(_read(spec.path or "", spec.name, spec.reading, download=download), split)


def _read(given: str, name: str, options: ReadOptions, *, download: bool) -> ImageSet:
    """All splits of what a path or `hf:NAME` stands for."""
    if given.startswith(HUB_PREFIX):
        return open_data_set(load_data_set(given, download=download), name, options)
    path = Path(given)
    if path.is_dir():
        return read_folder(path, name, options)
    if is_image_name(path.name):
        raise InputError(f"{path} is a single image. Give the folder that holds your images.")
    if path.suffix.lower() in _ARCHIVE_EXTENSIONS:
        raise InputError(f"{path} is an archive. Unpack it, and give the folder or table inside.")
    if path.suffix.lower() == ".parquet":
        return open_frame(read_parquet(path), path, name, options)
    return open_table(read_table(path, options), path, name, options)


def read_images(
    images: Any,
    options: ReadOptions | None = None,
    *,
    labels: Iterable[Any] | None = None,
    groups: Iterable[Any] | None = None,
    download: bool = True,
) -> ImageSet:
    """The read stage: list a folder, a table, `hf:NAME`, a data frame, a data set, or images or paths."""
    options = ReadOptions(**options.only(ReadOptions)) if options else ReadOptions()
    if isinstance(images, str | os.PathLike):
        if labels is not None or groups is not None:
            raise InputError(
                "labels= and groups= go with a list of images. A folder or a table brings its own labels: "
                "name their columns with label_column= and group_column=."
            )
        spec = _single(DataSpec(kind="folder", path=os.fspath(images)))
        whole = _read(spec.path or "", spec.name, options, download=download)
    else:
        whole = _objects(images, labels, groups, options)
    return _note_small_classes(choose_split(whole, options.split or "train"))


def _objects(images: Any, labels: Any, groups: Any, options: ReadOptions) -> ImageSet:
    if is_frame(images) and (labels is not None or groups is not None):
        raise InputError("A data frame brings its own labels. Pass label_column= and group_column=.")
    if is_frame(images):
        return open_frame(images, Path("images").absolute(), "images", options)
    if is_data_set(images) and labels is None and groups is None:
        return open_data_set(images, "images", options)
    if options.path_column or options.label_columns or options.group_column:
        raise InputError("These images have no columns. Pass labels= and groups=.")
    items = indexable(images)
    opened = open_objects(items)
    if labels is None and options.task != "none":
        labels = own_labels(items)
    opened.annotations = annotations_of(labels, groups, len(opened), options.task, opened.notes)
    if not options.excluded:
        return opened
    kept = set(without_unwanted(opened.names, Path.cwd(), options.excluded, opened.notes))
    return opened.subset([row for row, name in enumerate(opened.names) if name in kept], opened.split)


def _note_small_classes(images: ImageSet) -> ImageSet:
    names, sizes = images.annotations.class_names, Counter(images.annotations.classes)
    if images.class_count == 1:
        images.notes.append(f"There is only one class ({some(names)}), so labelled metrics cannot run.")
    elif singletons := [name for number, name in enumerate(names) if sizes[number] == 1]:
        note = f"{counted(len(singletons), 'class', 'classes')} with only one image: {some(singletons)}."
        if 2 * len(singletons) > len(names):
            note += " If these are not classes, pass --label-column or --task."
        images.notes.append(note)
    return images


def _check(spec: DataSpec) -> None:
    if spec.kind not in KINDS:
        raise unknown_name("kind of data set", spec.kind, KINDS)
    if spec.kind not in ("folder", "folders"):
        if spec.split not in SPLITS:
            raise unknown_name("split", spec.split, SPLITS)
        # A named set has its own use for the split and the label column.
        unused = [name for name, default, _ in declared(spec) if (getattr(spec, name) or None) != default]
        if unused:
            raise InputError(f"{unused[0]} goes with your own images: choose `folder`.")
    if spec.measure not in MEASURES:
        raise unknown_name("measure", spec.measure, MEASURES)
    if spec.path and spec.kind in (*_BUILT_IN, "none"):
        raise InputError(f"{spec.name} takes no path. For your own images, choose `folder` as well.")
    if spec.path and not _on_hub(spec):
        _existing(spec)


def _on_hub(spec: DataSpec) -> bool:
    return spec.kind == "folder" and (spec.path or "").startswith(HUB_PREFIX)


def _existing(spec: DataSpec) -> Path:
    path = location(spec)
    if path is None:
        raise InputError(f"`{spec.kind}` needs a path: add target.path=DIR or source.path=DIR.")
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises on an overlong or forbidden path)
        if (spec.path or "").startswith(("http://", "https://")):
            raise InputError(
                f"{spec.path} is a web address. Give a path, or {HUB_PREFIX}NAME for a data set."
            )
        raise InputError(f"{path} does not exist. Check the path.")
    return path
