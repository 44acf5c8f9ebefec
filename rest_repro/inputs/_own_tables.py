"""The tables that a folder of images brings with it, as Hugging Face, Roboflow and Kaggle lay them out."""

import os
import sys
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro.inputs._columns import read_columns
from rest_repro.inputs._file_names import home_of, split_in
from rest_repro.inputs._image_set import Annotations, counted, some
from rest_repro.inputs._locate import match_tails
from rest_repro.inputs._path_table import one_row_each
from rest_repro.inputs._splits import named_splits, split_of
from rest_repro.inputs._table import Table, read_table

Classes = Mapping[str, str | None]  # each file, in order, with its class folder if it has one
Matched = tuple[Table, list[str]]  # and the file of each row, or ""


def read_own_tables(
    root: Path, tables: Sequence[str], classes: Classes, options: ReadOptions, notes: list[str]
) -> tuple[Annotations, list[str]]:
    """The files' annotations and label columns. An unusable table is a note, unless a flag needs it."""
    asked = options.path_column or options.label_columns or options.group_column not in (None, "none")
    read, faults, files = {}, [], list(classes)
    for name in tables:
        try:
            read[name] = _with_files(root, name, files, options)
        except InputError as error:
            faults.append(advice("Did not use {}. {}", name, error))
    if asked and not read:
        cause = faults[0] if faults else f"No table in {root} has a name such as metadata.csv or labels.csv."
        raise InputError(
            f"{cause} Give a table as the input, or a level of folders, as in {Flag('label_column', 1)}."
        )
    notes += faults[:3]
    try:
        return _joined(read, classes, notes) if read else (Annotations(), [])
    except InputError as error:
        raise InputError(f"In the table {some(read)}: {error}") from error


def _with_files(root: Path, name: str, files: Sequence[str], options: ReadOptions) -> Matched:
    table = read_table(root / name, options)
    depth = len(home_of(root / name).parts) - len(Path(os.path.normpath(root)).parts)
    home = "".join(f"{part}/" for part in Path(name).parts[: max(0, depth)])
    start, stop = (bisect(files, home + end) for end in ("", chr(sys.maxunicode)))
    below = [file.removeprefix(home) for file in files[start:stop]]
    found = match_tails(table.files, below, [split_in(Path(name).stem)] * len(table.files))
    if not any(found):
        raise InputError(f"None of its files, such as {some(table.files[:1])}, is in the folder.")
    return table, [file and home + file for file in found]


def _joined(read: Mapping[str, Matched], classes: Classes, notes: list[str]) -> tuple[Annotations, list[str]]:
    tables = [table for table, _ in read.values()]
    headings = dict.fromkeys(heading for table in tables for heading in table.options.label_columns)
    options = replace(tables[0].options, label_column=list(headings))
    listed = [file for _, found in read.values() for file in found]
    notes += [f"Read the table {some(read)}.", *(note for table in tables for note in table.notes)]
    if lost := listed.count(""):
        notes.append(f"Ignored {counted(lost, 'row')} whose file is not among the images.")
    columns = {}
    for heading in dict.fromkeys(heading for table in tables for heading in table.columns):
        cells = [cell for table in tables for cell in table.columns.get(heading, [""] * len(table.files))]
        # Another table may fill a row's gap, as where the splits have a file of their own.
        told = {file: cell for file, cell in zip(listed, cells, strict=True) if file and cell}
        columns[heading] = [cell or told.get(file, "") for file, cell in zip(listed, cells, strict=True)]
    listed, *joined = map(list, zip(*dict.fromkeys(zip(listed, *columns.values(), strict=True)), strict=True))
    columns = dict(zip(columns, joined, strict=True))
    folders = [classes.get(file) or "" for file in listed] if any(classes.values()) else []
    if folders and not options.label_columns and 2 * len(set(listed) - {""}) < len(classes):
        options = replace(options, task="none")
        notes.append(f"Did not use {some(read)} for labels, since under half of the images are listed.")
    paths = [table.path_column for table in tables]
    is_metadata = all(Path(name).stem.lower().startswith(("meta", "split")) for name in read)
    known, labels = read_columns(columns, paths, options, notes, folders, is_metadata=is_metadata)
    try:
        described, known = one_row_each(listed, known, notes)
    except InputError as error:  # as in a table of boxes
        if options.label_columns or options.task != "auto":
            raise
        notes.append(f"Did not use {some(read)} for labels. {error}")
        described, known = one_row_each(listed, Annotations(groups=known.groups, splits=known.splits), [])
    rows = {file: row for row, file in enumerate(described)}
    known = known.padded().take([rows.get(file, -1) for file in classes])
    # Beside a train.csv, or one that the user names, each table's name gives its rows their split.
    stems = {name: Path(name).stem for name in read}
    given = set(stems.values()) & set(named_splits(options))
    named = {name: stem if stem in given else split_in(stem) for name, stem in stems.items()}
    if given or (not known.splits and options.split != "none" and "train" in map(split_of, named.values())):
        splits = {file: split for name, split in named.items() if split for file in read[name][1]}
        known = replace(known, splits=[splits.get(file, "(the rest)") for file in classes])
    return known, labels if known.task != "none" else []
