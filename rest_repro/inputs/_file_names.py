"""What the names of files say: whose a table is, and how the images' paths may label them."""

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rest_repro._spelling import Flag, advice
from rest_repro.inputs._cells import is_categorical
from rest_repro.inputs._image_set import printable, some
from rest_repro.inputs._splits import split_of
from rest_repro.inputs._walk import without_extension

_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".xls", ".ods")
_LIST_EXTENSIONS = (*_TABLES, ".txt", ".list", ".json", ".xml", ".yaml", ".mat", ".npy")
_PROSE = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
# Words for a table of labels, or for a folder that holds only such tables.
_TABLE_WORDS = r"labels?|meta|metadata|anno|annotations?|lists?|splits?|csvs?|tables?|imagesets|main"
_GENERIC = re.compile(
    rf"{_TABLE_WORDS}|class(es)?|targets?|gt|ground|truth|index|manifest|data|(data)?set|images?|files?|paths?|all"
)
# Names of folders that only store images, or a share of them.
STORAGE = re.compile(r"(?:jpeg)?images?|imgs?|photos?|data|rgb|inputs?|parts?|batch|shard|chunk|fold")
_SERIAL = re.compile(r"[\W_]*\d+\W*$")

# Columns that every image has by its path alone.
PATH_COLUMNS: dict[str, Callable[[str], str]] = {
    "folder": lambda file: printable(posixpath.basename(posixpath.dirname(file))),
    "prefix": lambda file: printable(_SERIAL.sub("", without_extension(posixpath.basename(file)))),
}


def slashed(cell: str) -> str:
    """A path as Windows may have written it."""
    return cell.replace("\\", "/").removeprefix("./")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def own_tables(documents: Sequence[str], named: Sequence[str]) -> list[str]:
    """The tables with generic names. A list that is `named` as a split counts too, and with it train's."""
    stems = {name: Path(name).stem for name in documents if name.lower().endswith((*_TABLES, ".txt"))}
    lists = {*named, "train", "trainval"} if set(named) & set(stems.values()) else set()
    return [one for one in stems if stems[one] in lists or (is_generic(one) and one[-4:].lower() != ".txt")]


def is_generic(file: str) -> bool:
    """Whether a file's name, such as `labels.csv` or `train_annotations.txt`, could be that of any set's."""
    words = _words(posixpath.splitext(posixpath.basename(file))[0])
    return bool(words) and all(_GENERIC.fullmatch(word) or split_of(word) for word in words)


def split_in(stem: str) -> str:
    """The split that a table is named after, as in `trainLabels`, or ""."""
    return next(filter(split_of, _words(stem)), "")


def names_splits(name: str) -> bool:
    """Whether a file's name speaks of splits, as in `train_test_split` and `list_eval_partition`."""
    return any(split_of(word) or re.fullmatch(r"(split|partition|k?fold)s?", word) for word in _words(name))


def unread(documents: Sequence[str]) -> list[str]:
    """A note on the files that may say something about the images, the likeliest to hold splits first."""
    lists = [
        name for name in documents if name.lower().endswith(_LIST_EXTENSIONS) and not _PROSE.search(name)
    ]
    lists.sort(key=lambda name: (not names_splits(posixpath.basename(name)), name.count("/")))
    remedy = "give as the input one table with a column of paths, and others headed label, split or group"
    return [f"Did not read {some(lists, 5)}. To use labels or splits from there, {remedy}."] if lists else []


def home_of(table: Path) -> Path:
    """The folder of the set that a table describes: its own, or the one that holds `meta/` or `labels/`."""
    home = Path(os.path.normpath(table.absolute())).parent
    while re.fullmatch(_TABLE_WORDS, home.name.lower()):
        home = home.parent
    return home


def set_name(path: Path) -> str:
    """A name for the set at `path`: its own, unless that is a split's or says nothing of the set."""
    path = Path(os.path.normpath(path.absolute()))
    if path.is_file():
        path = home_of(path) if is_generic(path.name) else path.with_name(path.stem)
    if path.name.isalpha() and split_of(path.name) and path.parent.name:
        path = path.parent
    return printable(path.name) or "images"


def labels_in_paths(files: Sequence[str], columns: Sequence[str]) -> list[str]:
    """For images without labels, a note on the first of these path columns that could be their classes."""
    for column in columns:
        cells = list(map(PATH_COLUMNS[column], files))
        names = sorted(set(cells))
        if is_categorical(cells) and all(re.search(r"[^\W\d_]", name) for name in names):
            return [
                advice(
                    "If {} in the files' paths are the classes, pass {}.",
                    some(names),
                    Flag("label_column", column),
                )
            ]
    return []
