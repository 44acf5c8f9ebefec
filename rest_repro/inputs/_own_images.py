"""Choose the reader for whatever a user gives, and add what the files' names say of groups and splits."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro._spreadsheet import read_parquet
from rest_repro.inputs._exclude import without_unwanted
from rest_repro.inputs._folder import read_folder
from rest_repro.inputs._frames import ARRAY_ADVICE, is_data_set, open_arrays, open_data_set, open_frame
from rest_repro.inputs._groups import grouped_by_pattern, grouped_by_source
from rest_repro.inputs._image_set import ImageSet, some
from rest_repro.inputs._labels import annotations_of
from rest_repro.inputs._levels import places
from rest_repro.inputs._memory import indexable, open_objects, own_labels
from rest_repro.inputs._path_table import open_table
from rest_repro.inputs._spec import HUB_PREFIX
from rest_repro.inputs._splits import named_splits
from rest_repro.inputs._table import read_table
from rest_repro.inputs._walk import is_image_name


def read_whole(
    given: Any, name: str, options: ReadOptions, labels: Any = None, groups: Any = None, *, download: bool
) -> ImageSet:
    """All splits of a path, `hf:NAME` or Python objects."""
    if options.group_pattern is not None:
        if options.group_column not in (None, "none") or groups is not None:
            other = Flag("group_column") if groups is None else "groups="
            raise InputError(f"{Flag('group_pattern')} and {other} both give the groups. Pass one of them.")
        options = replace(options, group_column="none")
    annotated = labels is not None or groups is not None
    is_frame = hasattr(given, "columns") and hasattr(given, "iloc")
    if annotated and (isinstance(given, str) or is_frame):
        raise InputError(
            "labels= and groups= go with a list of images. A folder or a table brings its own labels: "
            "name their columns with label_column= and group_column=."
        )
    if isinstance(given, str) and not given.startswith(HUB_PREFIX):
        whole = _read(Path(given), name, options)
    elif isinstance(given, str) or (is_data_set(given) and not annotated):
        whole = open_data_set(given, name, options, download=download)
    elif is_frame:
        whole = open_frame(given, Path(name).absolute(), name, options)
    else:
        whole = _objects(indexable(given), labels, groups, options)

    # A list may leave its splits to the folders in its paths, or mean to pool them.
    placed = places(whole.names, options) if whole.annotations.splits is None else {}
    splits = [placed[file][0] if file in placed else "" for file in whole.names]
    if any(splits) and named_splits(options):
        whole.annotations = replace(whole.annotations, splits=splits)
    elif len(found := sorted(set(splits) - {""})) > 1 and options.split != "all":
        whole.notes.append(
            advice("Pooled the folders {}. To test on one, name it with {}.", some(found), Flag("test_split"))
        )
    if options.group_pattern is not None:
        return grouped_by_pattern(whole, options.group_pattern)
    return grouped_by_source(whole) if whole.annotations.groups is options.group_column is None else whole


def _read(path: Path, name: str, options: ReadOptions) -> ImageSet:
    if path.is_dir():
        return read_folder(path, name, options)
    if is_image_name(path.name):
        raise InputError(f"{path} is a single image. Give the folder that holds your images.")
    refuse_unread_formats(path, ARRAY_ADVICE)
    match path.suffix.lower():
        case ".npz" | ".npy":
            return open_arrays(path, name, options)
        case ".parquet":
            return open_frame(read_parquet(path), path, name, options)
    return open_table(read_table(path, options), path, name)


def refuse_unread_formats(path: Path, array_advice: str) -> None:
    match path.suffix.lower():
        case ".zip" | ".tar" | ".gz" | ".tgz" | ".7z" | ".rar":
            raise InputError(f"{path} is an archive. Unpack it, and give the folder or table inside.")
        case ".h5" | ".hdf5" | ".mat" | ".pt" | ".pth" | ".pkl" | ".pickle" | ".safetensors":
            raise InputError(f"{path} holds arrays, and only .npz and .npy files are read. {array_advice}")


def _objects(items: Any, labels: Any, groups: Any, options: ReadOptions) -> ImageSet:
    if options.path_column or options.label_columns or options.group_column not in (None, "none"):
        raise InputError("These images have no columns. Pass labels= and groups=.")
    opened = open_objects(items)
    if labels is None and options.task != "none":
        labels = own_labels(items)
    opened.annotations = annotations_of(labels, groups, len(opened), options.task, opened.notes)
    if not options.excluded:
        return opened
    kept = set(without_unwanted(opened.names, Path.cwd(), options.excluded, opened.notes))
    return opened.subset([row for row, name in enumerate(opened.names) if name in kept], opened.split)
