"""Find the headings and the column of image files among a table's rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._spreadsheet import Row, read_rows
from rest_repro.inputs._columns import LABEL_HEADINGS, PATH_HEADINGS, UNHEADED, find_column, headed, plain
from rest_repro.inputs._decode import IMAGE_EXTENSIONS
from rest_repro.inputs._image_set import counted, some
from rest_repro.inputs._spec import Hints
from rest_repro.inputs._walk import is_image_name

BOXES = "Boxes and outlines, as in COCO, YOLO and VOC files, are not used as labels."
_HEAD = 100  # rows among which the headings are looked for
_ENDINGS = "|".join(map(re.escape, IMAGE_EXTENSIONS))
# A path may hold spaces itself, so it runs to its ending. A number may come before it.
_SPACED = re.compile(rf'(?:(\d+)\s+)?"?(.+?(?:{_ENDINGS}))"?(?:\s+(.*))?', re.IGNORECASE)


@dataclass
class Table:
    columns: dict[str, list[str]]  # by heading, as it is written
    path_column: str
    lines: list[int]  # where each row stands in its file
    notes: list[str] = field(default_factory=list)
    encoding: str = "utf-8"

    @property
    def files(self) -> list[str]:
        return [cell.replace("\\", "/").removeprefix("./") for cell in self.columns[self.path_column]]


def read_table(path: Path, hints: Hints) -> Table:
    try:
        rows, encoding = read_rows(path)
        if _is_spaced(rows[:_HEAD], hints):
            rows = _split_at_spaces(read_rows(path, delimiter="\t")[0])
        table = table_of(rows, hints)
    except InputError as error:
        if path.suffix.lower() in (".json", ".xml", ".yaml"):
            raise InputError(f"{error} {BOXES} Give the folder of images.") from None
        raise
    table.encoding = encoding
    return table


def table_of(rows: list[Row], hints: Hints) -> Table:
    path_column = hints.path_column
    rows = [row for row in rows if not row[1][0].startswith("# ")]
    head = [cells for _, cells in rows[:_HEAD]]
    votes = Counter(column for cells in head for column, cell in enumerate(cells) if is_image_name(cell))
    # The headings are above the first file. Bare identifiers, as competitions list, only a heading shows.
    start = next((place for place, cells in enumerate(head) if any(map(is_image_name, cells))), None)
    known = _path_headings(hints)
    above = [place for place in range(len(head[:start])) if votes or headed(head[place], known)]
    header = max(above, key=lambda place: (sum(map(bool, head[place])), place * bool(votes)), default=None)
    given = [] if header is None else head[header]
    rows = rows if header is None else rows[header + 1 :]
    headings = _unique(given, max((len(cells) for _, cells in rows), default=0))

    if path_column is not None:
        path_column = find_column(headings, path_column, "--path-column")
    else:
        voted = [headings[column] for column, _ in votes.most_common()]
        path_column = next(iter(headed(voted or headings, PATH_HEADINGS) or voted), None)
    column = headings.index(path_column) if path_column else len(headings)
    is_file = is_image_name if column in votes else bool
    kept = {line: cells for line, cells in rows if column < len(cells) and is_file(cells[column])}
    if not kept or path_column is None:
        raise InputError("The table lists no image files. If a column names them, pass it as --path-column.")
    if headed(given[-1:], LABEL_HEADINGS):
        for line, cells in kept.items():
            if any(cells[len(given) :]):
                raise InputError(f"In line {line}, the label holds the separator without quotes around it.")

    columns = {
        heading: [cells[place] if place < len(cells) else "" for cells in kept.values()]
        for place, heading in enumerate(headings)
    }
    notes = []
    if others := [str(line) for line, _ in rows if line not in kept]:
        notes.append(
            f"Passed over {counted(len(others), 'row')} without an image file (line {some(others)})."
        )
    if len(votes) > 1:
        notes.append(f"Took the images from '{path_column}'. --path-column names another column.")
    return Table(columns, path_column, list(kept), notes)


def _path_headings(hints: Hints) -> Sequence[str]:
    return (*PATH_HEADINGS, plain(hints.path_column)) if hints.path_column else PATH_HEADINGS


def _unique(given: Sequence[str], width: int) -> list[str]:
    """A heading for each column: its own, or its number where that is absent or taken."""
    headings: dict[str, None] = {}
    for place in range(max(width, len(given))):
        heading = given[place] if place < len(given) else ""
        headings[heading if heading and heading not in headings else f"{UNHEADED}{place + 1}"] = None
    return list(headings)


def _is_spaced(head: Sequence[Row], hints: Hints) -> bool:
    """Whether the other separators leave neither a file nor its heading in a cell of its own."""
    cells = [cell for _, row in head for cell in row if len(row) > 1 or not re.match(r"\d+\s", cell)]
    return not any(map(is_image_name, cells)) and not headed(cells, _path_headings(hints))


def _split_at_spaces(rows: Sequence[Row]) -> list[Row]:
    """Where rows differ in their number of words, all that follows the path is one cell."""
    lines = [(line, " ".join(cells)) for line, cells in rows]
    found = {line: match for line, text in lines if (match := _SPACED.fullmatch(text))}
    even = len({len((match[3] or "").split()) for match in found.values()} - {0}) == 1
    split = []
    for line, text in lines:
        cells = text.split()
        if match := found.get(line):
            rest = (match[3] or "").split() if even else [match[3]]
            cells = [cell.strip('"') for cell in (match[1], match[2], *rest) if cell]
        split.append((line, cells))
    return split
