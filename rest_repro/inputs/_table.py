"""Find the headings and the column of image files among a table's rows."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rest_repro._cells import find_header, name_key
from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro._spreadsheet import Row, read_rows
from rest_repro.inputs._columns import LABEL_HEADINGS, PATH_HEADINGS, UNNAMED_COLUMN, find_column, headed
from rest_repro.inputs._decode import IMAGE_EXTENSIONS
from rest_repro.inputs._file_names import PATH_COLUMNS, home_of, slashed
from rest_repro.inputs._image_set import counted, some
from rest_repro.inputs._walk import is_image_name, walk, without_extension

BOXES = "Boxes and outlines, as in COCO, YOLO and VOC files, are not used as labels."
_HEAD = 100  # rows among which the headings are looked for
_ENDINGS = "|".join(map(re.escape, IMAGE_EXTENSIONS))
# A path may hold spaces itself, so it runs to its ending. A number may come before it.
_SPACED = re.compile(rf'(?:(\d+)\s+)?"?(.+?(?:{_ENDINGS}))"?(?:\s+(.*))?', re.IGNORECASE)
_SPACED_STEM = re.compile(r"()(\S+)(?:\s+(.*))?")


class Table(NamedTuple):
    columns: dict[str, list[str]]  # by heading, as it is written
    path_column: str
    files: list[str]  # the cells of that column
    notes: list[str]
    options: ReadOptions  # the user's, with the label columns that the table's format sets


def read_table(path: Path, options: ReadOptions, *, labelled: bool = True) -> Table:
    try:
        rows = read_rows(path)
        if _is_spaced(rows[:_HEAD], options):
            rows = _split_at_spaces(read_rows(path, delimiter="\t"))
        return table_of(rows, path, options, labelled=labelled)
    except InputError as error:
        if path.suffix.lower() in (".json", ".xml", ".yaml"):
            raise InputError(f"{error} {BOXES} Give the folder of images.") from None
        raise


def table_of(rows: list[Row], path: Path, options: ReadOptions, *, labelled: bool = True) -> Table:
    """`path` is where the table lies, or would lie. Unless it is `labelled`, a broken label is no fault."""
    rows = [row for row in rows if not row[1][0].startswith("# ")]
    head = [cells for _, cells in rows[:_HEAD]]
    names_paths = partial(headed, names=_path_headings(options))
    endings = any(is_image_name(cell) for cells in head for cell in cells)
    # Competitions list bare identifiers. A heading shows those, or else the images beside the table do.
    images = [] if endings or any(map(names_paths, head)) else walk(home_of(path)).images
    stems = {posixpath.basename(without_extension(file)) for file in images}
    places = [(row, column, cell) for row, cells in enumerate(head) for column, cell in enumerate(cells)]
    found = [place for place in places if is_image_name(place[2]) or posixpath.basename(place[2]) in stems]
    votes = Counter(sorted(column for column, _ in {place[1:] for place in found}))
    header = find_header(rows, any, found[0][0]) if found else find_header(rows[:_HEAD], names_paths, None)
    given, rows = ([], rows) if header is None else (head[header], rows[header + 1 :])
    short = given and all(len(cells) == len(given) + 1 and cells[-1] for _, cells in rows)
    if short and not headed(given[:1], PATH_HEADINGS):  # as R and CelebA write it: the first has no heading
        given = ["", *given]
    headings = _unique(given, max((len(cells) for _, cells in rows), default=0))

    voted = [headings[column] for column, _ in votes.most_common()]
    path_column = next(iter(headed(voted or headings, PATH_HEADINGS) or voted), None)
    if options.path_column is not None:
        path_column = find_column(headings, options.path_column, "path_column")
    column = headings.index(path_column) if path_column else len(headings)
    is_file = is_image_name if endings and column in votes else bool
    kept = {line: cells for line, cells in rows if column < len(cells) and is_file(cells[column])}
    if not kept or path_column is None:
        raise InputError(
            advice(
                "{} lists no image files that were recognised. If a column names them, pass {}. If its rows "
                "are numbered as another list's are, join the two into one table.",
                path.name,
                Flag("path_column"),
            )
        )
    wide = [line for line, cells in kept.items() if any(cells[len(given) :])]
    if labelled and wide and headed(given[-1:], LABEL_HEADINGS) and not options.label_columns:
        last = len(given)
        raise InputError(
            advice(
                "In line {}, the label holds the separator without quotes around it. Quote it, or pass {} "
                "for its first part, or {} for multi-label.",
                wide[0],
                Flag("label_column", last),
                Flag("label_column", last, last + 1),
            )
        )

    columns = {
        heading: [cells[place] if place < len(cells) else "" for cells in kept.values()]
        for place, heading in enumerate(headings)
    }
    notes = []
    if others := [str(line) for line, _ in rows if line not in kept]:
        notes.append(f"Ignored {counted(len(others), 'row')} without an image file (line {some(others)}).")
    if endings and len(votes) > 1 and options.path_column is None:
        notes.append(
            advice("The images are from '{}'. For another column, pass {}.", path_column, Flag("path_column"))
        )
    files, tags = columns[path_column], [heading for heading in columns if heading != path_column]
    # In Roboflow's format every column is a label, whatever it is called.
    if path.name == "_classes.csv" and all(set(columns[tag]) <= {"0", "1"} for tag in tags):
        options = replace(options, label_column=options.label_columns or tags)
    for name in PATH_COLUMNS:
        if name in (*options.label_columns, options.group_column) and not headed(columns, [name]):
            columns[name] = [PATH_COLUMNS[name](slashed(file)) for file in files]
    return Table(columns, path_column, files, notes, options)


def _path_headings(options: ReadOptions) -> Sequence[str]:
    given = name_key(options.path_column or "")
    return (*PATH_HEADINGS, given) if given and not given.isdecimal() else PATH_HEADINGS


def _unique(given: Sequence[str], width: int) -> list[str]:
    """A heading for each column: its own, or its number where that is absent or taken."""
    headings: dict[str, None] = {}
    for place in range(max(width, len(given))):
        heading = given[place] if place < len(given) else ""
        headings[heading if heading and heading not in headings else f"{UNNAMED_COLUMN}{place + 1}"] = None
    return list(headings)


def _is_spaced(head: Sequence[Row], options: ReadOptions) -> bool:
    """Whether the other separators leave neither a file nor its heading in a cell of its own."""
    cells = [cell for _, row in head for cell in row if len(row) > 1 or not re.match(r"\d+\s", cell)]
    if any(map(is_image_name, cells)) or headed(cells, _path_headings(options)):
        return False
    return any(map(_SPACED.fullmatch, cells)) or all(len(row) == 1 for _, row in head)


def _split_at_spaces(rows: Sequence[Row]) -> list[Row]:
    """Where rows differ in their number of words, all that follows the path is one cell."""
    lines = [(line, " ".join(cells)) for line, cells in rows]
    pattern = _SPACED if any(_SPACED.fullmatch(text) for _, text in lines[:_HEAD]) else _SPACED_STEM
    lines = [(line, text) for line, text in lines if not text.startswith("#") or _SPACED.fullmatch(text)]
    found = {line: match for line, text in lines if (match := pattern.fullmatch(text))}
    even = len({len((match[3] or "").split()) for match in found.values()} - {0}) == 1
    split = []
    for line, text in lines:
        cells = text.split()
        if match := found.get(line):
            rest = (match[3] or "").split() if even else [match[3]]
            cells = [cell.strip('"') for cell in (match[1], match[2], *rest) if cell]
        split.append((line, cells))
    return split
