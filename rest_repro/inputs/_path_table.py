"""Read a user's table of image paths and labels."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._spreadsheet import Row, read_rows
from rest_repro.inputs._cells import spelling_key
from rest_repro.inputs._folder import split_of
from rest_repro.inputs._image_set import Annotations, ImageSet, NoTestSplitError, counted, some
from rest_repro.inputs._on_disk import file_set, from_shared_folder
from rest_repro.inputs._walk import is_hidden, is_image_name

# Headings without case, spaces or punctuation, the most telling first.
_PATH_HEADINGS = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile", "imagename", "image"),
    *("img", "imageid", "id"),
)
_LABEL_HEADINGS = ("label", "classname", "class", "category", "target", "labelname", "labelid", "classid")
_SPLIT_HEADINGS = ("split", "set", "subset", "partition", "dataset")
_KNOWN_HEADINGS = _PATH_HEADINGS + _LABEL_HEADINGS
_NO_LABEL = re.compile(
    r"|n/?a|nan|null|#n/a|#[a-z/0]+[!?]", re.IGNORECASE
)  # blanks, and spreadsheets' errors
_IMPLIED_EXTENSIONS = (".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".tif")
_PROBES = 100
_PATH_ADVICE = "Paths must be absolute, or start from the table's folder."


def open_table(path: Path, name: str, split: str) -> ImageSet:
    rows, encoding = read_rows(path)
    headings, column, rows, notes = _find_paths(path, rows)
    split_column = _split_column(headings, rows, column)
    label_column = _label_column(path, headings, rows, {column, split_column})
    blank = {row[0] for row in rows if _NO_LABEL.fullmatch(_cell(row, label_column))}

    used = "all" if split_column is None else split
    if split == "test":
        kinds = {split_of(_cell(row, split_column)) for row in rows if row[0] not in blank}
        if not kinds & {"test", "val"}:
            raise NoTestSplitError(f"{path} has no labelled rows of a test or val split.")
        used = "test" if "test" in kinds else "val"
    if used != "all":
        kept = [row for row in rows if split_of(_cell(row, split_column)) == used]
        notes.append(f"Used the split {used}; {counted(len(rows) - len(kept), 'other row')} left out.")
        rows = kept
    unlabelled = [line for line, _ in rows if line in blank]
    if len(unlabelled) == len(rows):
        label_column = None
    elif unlabelled:
        notes.append(_passed_over(unlabelled, "without a label"))
        rows = [row for row in rows if row[0] not in blank]

    spelling = _one_spelling(Counter(_cell(row, label_column) for row in rows))
    if merged := [f"'{given}' as '{chosen}'" for given, chosen in spelling.items() if given != chosen]:
        notes.append(f"Read the label {some(merged)}.")
    labels: dict[str, str] = {}
    splits: dict[str, str] = {}
    for row in rows:
        file = _cell(row, column).replace("\\", "/").removeprefix("./")
        label = spelling[_cell(row, label_column)]
        splits.setdefault(file, _cell(row, split_column))
        if labels.setdefault(file, label) != label:
            raise InputError(
                f"{path}, line {row[0]}: {file} is labelled both '{labels[file]}' and '{label}'. "
                "Give each image one label."
            )
    if len(labels) < len(rows):
        notes.append(f"Passed over {counted(len(rows) - len(labels), 'repeated row')}.")

    files = sorted(labels)
    # Outside Unicode the encoding is a guess, and a wrong guess garbles these names.
    doubtful = [] if encoding.startswith("utf") else [file for file in files if not file.isascii()]
    advice = f"The table was read as {encoding}, and a wrong encoding is a likely cause: save it as UTF-8."
    base = _base_folder(path, files, advice if doubtful else _PATH_ADVICE)
    if lost := [file for file in doubtful if not _locate(base, file)]:
        notes.append(f"Did not find {some(lost)}. {advice}")

    annotations = Annotations.of_classes(
        None if label_column is None else [labels[file] for file in files],
        splits=None if split_column is None else [splits[file] for file in files],
    )
    found = ", without labels"
    if label_column is not None:
        found = f" in {counted(len(annotations.class_names), 'class', 'classes')} (column {label_column + 1})"
    anchored = any(file.startswith(("/", "~")) or file[1:3] == ":/" for file in files)
    return file_set(
        name,
        from_shared_folder([(base / _home(file)).as_posix() for file in files]) if anchored else files,
        lambda index: _locate(base, files[index]) or base / files[index],
        route="table",
        split=used,
        annotations=annotations,
        notes=[f"Counted {counted(len(files), 'image')}{found}.", *notes],
    )


def _cell(row: Row, column: int | None) -> str:
    return row[1][column] if column is not None and column < len(row[1]) else ""


def _headings(row: Row) -> list[str]:
    names = [re.sub(r"[\W_]+", "", _folded(cell)) for cell in row[1]]
    return [next((k for k in _KNOWN_HEADINGS if name in (f"{k}s", f"{k}es")), name) for name in names]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _one_spelling(labels: Counter[str]) -> dict[str, str]:
    """Maps each spelling of a label to the commonest."""
    spellings: dict[str, str] = {}
    chosen = {}
    for label in sorted(labels, key=lambda label: (-labels[label], label)):
        chosen[label] = spellings.setdefault(spelling_key(label), label)
    return chosen


def _named(headings: Sequence[str], names: Sequence[str]) -> Iterator[int]:
    return (headings.index(name) for name in names if name in headings)


def _passed_over(lines: Sequence[int], why: str) -> str:
    return f"Passed over {counted(len(lines), 'row')} {why} (line {some(map(str, lines))})."


def _find_paths(path: Path, rows: list[Row]) -> tuple[list[str], int, list[Row], list[str]]:
    """The headings, the column of paths, the rows that have one, and a note on those that do not."""
    rows = [row for row in rows if not row[1][0].startswith("# ")]
    head = rows[:_PROBES]
    votes = Counter(column for _, cells in head for column, cell in enumerate(cells) if is_image_name(cell))
    if votes:
        column = votes.most_common(1)[0][0]
        start = next(place for place, row in enumerate(head) if is_image_name(_cell(row, column)))
        above = [_headings(row) for row in reversed(head[:start])]
        titled = (names for names in above if any(name in _KNOWN_HEADINGS for name in names))
        headings = next(titled, above[0] if above else [])
        column = next((named for named in _named(headings, _PATH_HEADINGS) if named in votes), column)
        kept = [row for row in rows[start:] if is_image_name(_cell(row, column))]
    else:
        # Competitions list bare identifiers, and leave the extension to be understood.
        found = ((i, c) for i, row in enumerate(head) for c in _named(_headings(row), _PATH_HEADINGS))
        header, column = next(found, (len(rows), 0))
        start = header + 1
        headings = _headings(rows[header]) if rows[start:] else []
        kept = [row for row in rows[start:] if _cell(row, column)]
    if not kept:
        raise InputError(f"{path} lists no image files. It needs a column `path`, and perhaps one `label`.")
    lines = {line for line, _ in kept}
    others = [line for line, _ in rows[start:] if line not in lines]
    return headings, column, kept, [_passed_over(others, "without an image file")] if others else []


def _split_column(headings: Sequence[str], rows: Sequence[Row], path_column: int) -> int | None:
    for column in _named(headings, _SPLIT_HEADINGS):
        if column != path_column and "train" in map(split_of, {_cell(row, column) for row in rows}):
            return column
    return None


def _label_column(path: Path, headings: list[str], rows: Sequence[Row], taken: set[int | None]) -> int | None:
    for column in _named(headings, _LABEL_HEADINGS):
        if column not in taken:
            wide = next((row for row in rows if any(row[1][len(headings) :])), None)
            if wide is not None and column == len(headings) - 1:
                raise InputError(
                    f"{path}, line {wide[0]} has more cells than the heading. "
                    "Put quotes around a label that holds the separator."
                )
            return column
    filled = {column for _, cells in rows for column, cell in enumerate(cells) if cell} - taken
    # A column that never repeats is a row number or a measurement.
    candidates = [column for column in filled if len({_cell(row, column) for row in rows}) < len(rows)]
    if len(candidates) > 1:
        names = some(_cell((0, headings), column) or f"column {column + 1}" for column in sorted(candidates))
        raise InputError(f"{path}: any of {names} could be the label. Give its column the heading `label`.")
    return candidates[0] if candidates else None


def _home(file: str) -> str:
    return os.path.expanduser(file)  # noqa: PTH111 (pathlib raises on a name such as ~draft.jpg)


def _locate(base: Path, file: str) -> Path | None:
    """The file that a cell means, in either Unicode form and with or without its extension."""
    for spelling in dict.fromkeys([file, *(unicodedata.normalize(form, file) for form in ("NFC", "NFD"))]):
        for extension in ("",) if is_image_name(file) else ("", *_IMPLIED_EXTENSIONS):
            candidate = base / _home(spelling + extension)
            if os.path.isfile(candidate):  # noqa: PTH113 (pathlib raises on an overlong name)
                return candidate
    return None


def _base_folder(table: Path, files: Sequence[str], advice: str) -> Path:
    """The one folder from which all relative paths start."""
    probes = files[:: max(1, len(files) // _PROBES)]

    def hits(base: Path) -> int:
        return sum(_locate(base, file) is not None for file in probes)

    home = table.absolute().parent
    if hits(home) * 2 >= len(probes):
        return home
    beside = sorted(child for child in home.iterdir() if not is_hidden(child.name) and child.is_dir())
    scores = {base: hits(base) for base in (home, Path.cwd(), *beside)}
    best = [base for base, score in scores.items() if score == max(scores.values())]
    if not scores[best[0]]:
        raise InputError(f"The files that {table} lists were not found, such as {files[0]}. {advice}")
    if len(best) > 1 and best[0] not in (home, Path.cwd()):
        best = [base for base in best if base.name == table.stem] or best
        if len(best) > 1:
            raise InputError(
                f"The files that {table} lists are in each of {some(base.name for base in best)}. "
                "Put the folder's name in the paths."
            )
    return best[0]
