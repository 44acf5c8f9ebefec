"""Read a user's table of image paths and labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._spelling import Flag
from rest_repro.inputs._columns import read_columns
from rest_repro.inputs._exclude import without_unwanted
from rest_repro.inputs._file_names import PATH_COLUMNS, home_of, labels_in_paths, names_splits, unread
from rest_repro.inputs._image_set import Annotations, ImageSet, counted, some
from rest_repro.inputs._locate import locate
from rest_repro.inputs._on_disk import file_set
from rest_repro.inputs._table import Table


def open_table(table: Table, path: Path, name: str) -> ImageSet:
    """All splits of a table that lies at `path`."""
    notes, cells, options = list(table.notes), table.files, table.options
    known, columns = read_columns(table.columns, [table.path_column], options, notes)
    base, found = locate(cells, path, known.splits, options.excluded, notes)
    if lost := [cell for cell, file in zip(cells, found, strict=True) if not file]:
        if len(lost) == len(cells):
            raise no_files(path, lost[0])
        cause = _not_downloaded(lost[0])
        notes.append(f"Left out {counted(len(lost), 'row')} whose file was not found: {some(lost)}.{cause}")
    if known.task == "none" and options.task != "none":
        notes += labels_in_paths(list(filter(None, found)), list(PATH_COLUMNS))
    wanted = set(without_unwanted(sorted(set(filter(None, found))), base, options.excluded, notes))
    files, known = one_row_each([file if file in wanted else "" for file in found], known, notes)
    if known.splits is None and path.is_file():
        notes += unread([one.name for one in path.parent.glob("*") if one != path and names_splits(one.stem)])
    return file_set(name, base, files, route="table", annotations=known, label_columns=columns, notes=notes)


def no_files(table: Path, cell: str) -> InputError:
    """The error for a table none of whose files is found, such as the one in `cell`."""
    remedy = f" Run from the folder where the paths start, or pass {Flag('path_column')}."
    return InputError(
        f"The files that {table.name} lists do not exist, such as {some([cell])}, "
        f"and none of their names is below {home_of(table)}.{_not_downloaded(cell) or remedy}"
    )


def _not_downloaded(cell: str) -> str:
    return " Images are not downloaded." if cell.startswith(("http://", "https://")) else ""


def one_row_each(files: Sequence[str], known: Annotations, notes: list[str]) -> tuple[list[str], Annotations]:
    """The files in order, without the rows that have none. A file in several rows gets all their labels."""
    first: dict[str, int] = {}
    tags = list(known.tags or ())
    labels = known.classes or known.numbers
    labelled = set(known.labelled_rows())
    for row in sorted(range(len(files)), key=lambda row: row not in labelled):
        file = files[row]
        if not file or (kept := first.setdefault(file, row)) == row or row not in labelled:
            continue
        if tags:
            tags[kept] = sorted({*(tags[kept] or ()), *(tags[row] or ())})
        elif labels and labels[row] != labels[kept]:
            raise InputError(
                f"{some([file])} is listed twice with different labels. To give it both, pass "
                f"{Flag('task', 'multilabel')}; to use no labels, {Flag('task', 'none')}."
            )
    if repeated := sum(map(bool, files)) - len(first):
        notes.append(f"Merged {counted(repeated, 'repeated row')} into the first row of the same file.")
    ordered = sorted(first)
    return ordered, replace(known, tags=tags or None).take([first[file] for file in ordered])
