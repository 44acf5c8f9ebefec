"""The tables that a folder of images brings with it, as Hugging Face and Roboflow export them."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro.inputs._columns import read_columns
from rest_repro.inputs._image_set import Annotations, counted, some
from rest_repro.inputs._locate import match_tails
from rest_repro.inputs._path_table import one_row_each
from rest_repro.inputs._spec import Hints
from rest_repro.inputs._table import BOXES, read_table

_OWN_NAMES = ("metadata", "_classes", "labels")
_TABLE_EXTENSIONS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".xls", ".ods")


def read_own_tables(
    root: Path, tables: Sequence[str], files: Sequence[str], hints: Hints, notes: list[str], *, guess: bool
) -> tuple[Annotations, list[str]]:
    """What they say of these files, and the headings of the labels. A fault is a note, unless a flag asks."""
    asked = hints.path_column or hints.label_columns or hints.group_column not in (None, "none")
    if not tables:
        if asked:
            raise InputError(
                f"{root} has no metadata table, so it has no named columns. Give the table as the input, "
                "or the number of a level of folders, such as --label-column 1."
            )
        return Annotations(), []
    own_notes = [f"Read the table {some(tables)}."]
    try:
        found = _read(root, tables, files, hints, own_notes, guess=guess)
    except InputError as error:
        if asked:
            raise
        notes.append(f"Did not use {some(tables)}. {error}")
        return Annotations(), []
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
    stem, extension = posixpath.splitext(posixpath.basename(document).lower())
    return stem in _OWN_NAMES and extension in _TABLE_EXTENSIONS


def _read(
    root: Path,
    names: Sequence[str],
    files: Sequence[str],
    hints: Hints,
    notes: list[str],
    *,
    guess: bool,
) -> tuple[Annotations, list[str]]:
    tables = [read_table(root / name, hints) for name in names]
    listed: list[str | None] = []
    for name, table in zip(names, tables, strict=True):
        home = name.removesuffix(posixpath.basename(name))
        below = [file.removeprefix(home) for file in files if file.startswith(home)]
        listed += [file and home + file for file in match_tails(table.files, below, [""] * len(table.files))]
        notes += table.notes
    if not any(listed):
        raise InputError(f"None of its files, such as {some(tables[0].files[:1])}, is in the folder.")
    if lost := listed.count(None):
        notes.append(f"Passed over {counted(lost, 'row')} whose file is not among the images.")
    columns = {
        heading: [cell for table in tables for cell in table.columns.get(heading, [""] * len(table.files))]
        for heading in dict.fromkeys(heading for table in tables for heading in table.columns)
    }
    known, labels = read_columns(columns, [table.path_column for table in tables], hints, notes, guess=guess)
    described, known = one_row_each(listed, known, notes)
    if not guess and not hints.label_columns and known.task != "none" and 2 * len(described) < len(files):
        raise InputError("The folders' names label more images. To use the table, pass --label-column.")
    rows = {file: row for row, file in enumerate(described)}
    return known.padded().take([rows.get(file, -1) for file in files]), labels
