"""Every image of whatever a user gives, for prediction. No label can refuse or drop one.

Files get the names that `read_images` gives them, so that a prediction can be joined with a ranking's.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag
from rest_repro._spreadsheet import read_parquet
from rest_repro.inputs._columns import read_columns
from rest_repro.inputs._exclude import without_unwanted
from rest_repro.inputs._file_names import set_name
from rest_repro.inputs._folder import no_images, read_folder
from rest_repro.inputs._frames import StoredImages, array_frame, data_set_frame, is_data_set, read_frame
from rest_repro.inputs._image_set import counted, printable, some
from rest_repro.inputs._levels import places
from rest_repro.inputs._locate import locate
from rest_repro.inputs._on_disk import file_names
from rest_repro.inputs._own_images import refuse_unread_formats
from rest_repro.inputs._path_table import no_files
from rest_repro.inputs._spec import HUB_PREFIX
from rest_repro.inputs._splits import called
from rest_repro.inputs._stream import ImageStream, indexed, listed_file, stream_objects
from rest_repro.inputs._table import Table, read_table
from rest_repro.inputs._walk import is_image_name, walk

_ARRAY_ADVICE = "Load the arrays in Python, and call rest_repro.load_model(folder).predict(images)."


def every_image(
    images: Any, *, split: str | None = None, path_column: str | None = None, exclude: Any = None
) -> ImageStream:
    """A folder's images in the order of their paths, and any others in their own. By default, all splits."""
    split = None if split in (None, "all", "none") else str(split)
    options = ReadOptions(
        split=split, path_column=path_column, exclude=exclude, task="none", group_column="none"
    )
    if (isinstance(images, str) and images.startswith(HUB_PREFIX)) or is_data_set(images):
        name = set_name(Path(images.removeprefix(HUB_PREFIX))) if isinstance(images, str) else "images"
        frame, stored, _ = data_set_frame(images, name, options, download=True)
        return _of_frame(frame, Path(name).absolute(), options, stored)
    if isinstance(images, str | os.PathLike):
        return _of_path(os.fspath(images), options)
    if hasattr(images, "columns") and hasattr(images, "iloc"):
        return _of_frame(images, Path("images").absolute(), options)
    return _of_objects(images, options)


def _of_path(given: str, options: ReadOptions) -> ImageStream:
    if given.startswith(("http://", "https://")):
        raise InputError(f"{given} is a web address. Give a path, or {HUB_PREFIX}NAME.")
    # pathlib raises on an overlong name, and on one such as ~draft.jpg.
    if not os.path.exists(expanded := os.path.expanduser(given)):  # noqa: PTH110, PTH111
        raise InputError(f"{printable(given)!r} does not exist. Check the path.")
    path = Path(expanded)
    if path.is_dir():
        return _of_folder(path.absolute(), options)
    if is_image_name(path.name):
        return _of_objects([given], options)
    refuse_unread_formats(path, _ARRAY_ADVICE)
    match path.suffix.lower():
        case ".npz" | ".npy":
            frame, notes = array_frame(path, options, _ARRAY_ADVICE)
            stream = _of_frame(frame, path, options)
            return stream._replace(notes=[*stream.notes, *notes])
        case ".parquet":
            return _of_frame(read_parquet(path), path, options)
    return _of_table(read_table(path, options, labelled=False), path, options)


def _of_objects(images: Any, options: ReadOptions) -> ImageStream:
    if given := next((one for one in ("split", "path_column", "exclude") if getattr(options, one)), None):
        raise InputError(f"{Flag(given)} goes with a folder or a table, and not with single images.")
    return stream_objects(images)


def _of_folder(root: Path, options: ReadOptions) -> ImageStream:
    if options.path_column and not options.split:
        raise InputError(f"{Flag('path_column')} goes with a table. Give the table, and not its folder.")
    listing = walk(root)
    notes = listing.notes()
    if not listing.images:
        raise no_images(root, listing.documents, notes)
    files = without_unwanted(listing.images, root, options.excluded, notes)
    if options.split:
        # The ranking's own reader, since a table or a list in the folder may hold the splits.
        whole = read_folder(root, root.name, options)
        chosen = {whole.names[row] for row in _rows_in(options.split, whole.annotations.splits)}
        files = [file for file in files if printable(file) in chosen]
    return ImageStream((listed_file(file, root, file) for file in files), len(files), notes)


def _of_frame(frame: Any, path: Path, options: ReadOptions, held: Any = None) -> ImageStream:
    table = read_frame(frame, path, options, held)
    if not isinstance(table, StoredImages):
        return _of_table(table, path, options)
    rows: Sequence[int] = range(len(table.images))
    if options.split:
        rows = _rows_in(
            options.split, read_columns(table.columns, table.image_columns, options, [])[0].splits
        )
    return ImageStream(indexed(table.images, rows, by_row=True), len(rows), table.notes)


def _of_table(table: Table, path: Path, options: ReadOptions) -> ImageStream:
    notes, cells = list(table.notes), table.files
    splits = read_columns(table.columns, [table.path_column], options, [])[0].splits
    base, found = locate(cells, path, splits, options.excluded, notes)
    if not any(found):
        raise no_files(path, cells[0])
    # A row without a file goes by its cell.
    listed = [file or cell for file, cell in zip(found, cells, strict=True)]
    wanted = set(without_unwanted(sorted(set(listed)), base, options.excluded, notes))
    files = sorted(wanted.intersection(found))
    renamed = dict(zip(files, file_names(base, files), strict=True))
    if files and (start := (base / files[0]).as_posix().removesuffix(renamed[files[0]])) != f"{base}/":
        notes.append(f"The paths are given from {printable(start)}.")
    names = [renamed.get(one, one) for one in listed]

    rows: Sequence[int] = range(len(cells))
    if options.split:
        if splits is None:  # left to the folders in the paths
            placed = places(names, options)
            splits = [placed[name][0] if name in placed else "" for name in names]
        rows = _rows_in(options.split, splits)
    rows = [row for row in rows if listed[row] in wanted]
    if not rows:
        raise InputError(f"{Flag('exclude', *options.excluded)} leaves no image of that split.")
    first: dict[str, int] = {}
    for row in rows:
        first.setdefault(listed[row], row)
    if repeated := len(rows) - len(first):
        notes.append(f"Merged {counted(repeated, 'repeated row')} into the first row of the same file.")
    return ImageStream(
        (listed_file(names[row], base, found[row]) for row in first.values()), len(first), notes
    )


def _rows_in(split: str, splits: Sequence[str] | None) -> list[int]:
    names = sorted(set(splits or ()) - {""})
    if not (chosen := called(names, split)):
        remedy = f"The splits are {some(names, 10)}." if names else "Leave it out to use every image."
        raise InputError(f"{Flag('split', split)}: found no such split. {remedy}")
    return [row for row, name in enumerate(splits or ()) if name in chosen]
