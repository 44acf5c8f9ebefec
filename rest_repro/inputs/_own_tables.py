"""The tables that a folder of images brings with it, as Hugging Face, Roboflow and Kaggle lay them out."""

import os
import posixpath
import sys
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro.inputs._columns import read_columns
from rest_repro.inputs._file_names import home_of, is_generic, split_in
from rest_repro.inputs._image_set import Annotations, counted, some
from rest_repro.inputs._locate import match_tails
from rest_repro.inputs._path_table import one_row_each
from rest_repro.inputs._splits import split_of
from rest_repro.inputs._table import BOXES, Table, read_table

_TABLE_EXTENSIONS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".xls", ".ods")


def read_own_tables(
    root: Path,
    tables: Sequence[str],
    files: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    *,
    guess: bool,
) -> tuple[Annotations, list[str]]:
    """The files' annotations and label columns. An unusable table is a note, unless a flag needs it."""
    asked = options.path_column or options.label_columns or options.group_column not in (None, "none")
    if not tables:
        if asked:
            raise InputError(
                f"{root} has no metadata table, so it has no named columns. Give the table as the input, "
                "or the number of a level of folders, such as --label-column 1."
            )
        return Annotations(), []
    read, faults = {}, {}
    for name in tables:
        try:
            read[name] = _with_files(root, name, files, options)
        except InputError as error:
            faults[name] = error
    found: tuple[Annotations, list[str]] = Annotations(), []
    own_notes = [f"Read the table {some(read)}."]
    try:
        found = _joined(read, files, options, own_notes, guess=guess) if read else found
    except InputError as error:
        read, faults = {}, dict.fromkeys(read, error) | faults
    if fault := next(iter(faults.values()), None):
        if asked and not read:
            raise fault
        choose = " To use one alone, give it as the input." if len(faults) > 1 and not read else ""
        notes.append(f"Did not use {some(faults)}. {fault}{choose}")
    if not read:
        return found
    if found[0].task == "none" and not guess:
        own_notes.append(
            "Its columns give no label. To use one in place of the folders, pass --label-column."
        )
    notes += own_notes
    return found


def other_documents(unread: Sequence[str], *, labelled: bool) -> list[str]:
    """Notes on the files in which a user may expect their labels to have been found."""
    notes = []
    tables = [name for name in unread if name.lower().endswith(_TABLE_EXTENSIONS)]
    if tables:
        notes.append(f"Did not read {some(tables)}. To take the labels from a table, give it as the input.")
    if not labelled and any(name.lower().endswith((".json", ".xml", ".txt")) for name in unread):
        notes.append(f"{BOXES} A list of paths and labels is read when it is given as the input.")
    return notes


def is_own_table(document: str) -> bool:
    stem, extension = posixpath.splitext(posixpath.basename(document))
    return is_generic(stem) and extension.lower() in _TABLE_EXTENSIONS


def _with_files(
    root: Path, name: str, files: Sequence[str], options: ReadOptions
) -> tuple[Table, list[str | None]]:
    """A table, and the file of each row among these sorted ones."""
    table = read_table(root / name, options)
    depth = len(home_of(root / name).parts) - len(Path(os.path.normpath(root)).parts)
    home = "".join(f"{part}/" for part in Path(name).parts[: max(0, depth)])
    start, stop = (bisect(files, home + end) for end in ("", chr(sys.maxunicode)))
    below = [file.removeprefix(home) for file in files[start:stop]]
    found = match_tails(table.files, below, [split_in(Path(name).stem)] * len(table.files))
    if not any(found):
        raise InputError(f"None of its files, such as {some(table.files[:1])}, is in the folder.")
    return table, [file and home + file for file in found]


def _joined(
    read: Mapping[str, tuple[Table, list[str | None]]],
    files: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    *,
    guess: bool,
) -> tuple[Annotations, list[str]]:
    tables = [table for table, _ in read.values()]
    listed = [file for _, found in read.values() for file in found]
    notes += [note for table in tables for note in table.notes]
    if lost := listed.count(None):
        notes.append(f"Ignored {counted(lost, 'row')} whose file is not among the images.")
    columns = {
        heading: [cell for table in tables for cell in table.columns.get(heading, [""] * len(table.files))]
        for heading in dict.fromkeys(heading for table in tables for heading in table.columns)
    }
    known, labels = read_columns(
        columns, [table.path_column for table in tables], options, notes, guess=guess
    )
    described, known = one_row_each(listed, known, notes)
    if not guess and not options.label_columns and known.task != "none" and 2 * len(described) < len(files):
        raise InputError(
            "It labels under half of the images, so the folder names are used. "
            "To use the table, pass --label-column."
        )
    rows = {file: row for row, file in enumerate(described)}
    known = known.padded().take([rows.get(file, -1) for file in files])
    # Beside a train.csv, each table's name gives its rows their split.
    named = {name: split for name in read if (split := split_in(Path(name).stem))}
    if known.splits is None and options.split != "none" and "train" in map(split_of, named.values()):
        splits = {file: split for name, split in named.items() for file in read[name][1]}
        known = replace(known, splits=[splits.get(file, "") for file in files])
    return known, labels
