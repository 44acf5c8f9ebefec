"""Find the header and the values of a table of numbers by model and target, as people save one."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rest_repro._cells import Number, columns_named, find_header
from rest_repro._errors import InputError
from rest_repro._spreadsheet import Row, read_rows
from rest_repro.published._cells import MISSING, printed_number
from rest_repro.published._matching import targets_called
from rest_repro.results import unguard

# Headings in order of preference, in lower case and with letters and digits only.
_HEADINGS = {
    "model": ("model", "models", "modelname", "checkpoint", "backbone", "network", "architecture", "name"),
    "target": ("target", "targets", "targetname", "dataset", "datasets", "datasetname", "task"),
    "accuracy": ("accuracy", "acc", "testaccuracy", "testacc", "top1", "top1accuracy", "top1acc"),
    "metric": ("metric", "metrics", "metricname", "method", "estimator", "measure", "variable"),
    "score": ("score", "scores", "value", "transferability", "transferabilityscore"),
    "seed": ("seed", "repeat", "fold"),
    "variant": ("variant",),
    "parameters": ("parameters", "params", "paramsm", "parametersm", "parametercount", "paramcount"),
    "imagenet": ("imagenetaccuracy", "imagenetacc", "imagenettop1"),
}
_OTHER_ACCURACY = re.compile(r"(?<![a-z])(accuracy|acc|auc|auroc|f1|map)(?![a-z])", re.IGNORECASE)
_UNIT = re.compile(r"[\s_(\[]*(?:in )?(?:%|percent)[)\]]?$", re.IGNORECASE)
# A decimal number with a remark that cannot be read, but no date. Its column is refused, and not ignored.
_ALMOST_A_NUMBER = re.compile(r"\W*\d+[.,]\d+(?![\d.,])")
_SUMMARIES = {"total", "sum", "mean", "average", "avg"}
LAYOUTS = "Use the header model,target,accuracy, or model followed by one column for each target."


@dataclass(frozen=True)
class Value:
    """One cell, and what it is about. A name is None where the table has no place for it."""

    line: int
    text: str
    in_percent: bool  # its heading says so
    model: str | None = None
    target: str | None = None
    metric: str | None = None
    seed: str | None = None
    variant: str | None = None

    @property
    def is_missing(self) -> bool:
        return self.text.lower() in MISSING

    @property
    def is_summary(self) -> bool:
        return any((name or "").lower().rstrip(".:") in _SUMMARIES for name in (self.model, self.target))

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [f"line {self.line}", self.target, self.metric]))

    def number(self) -> Number:
        if not (number := printed_number(self.text)):
            raise InputError(
                f"{self.place}: '{self.text}' is not a number. Write it as 84.1, or leave it empty."
            )
        for role in ("model", "target", "metric"):
            if getattr(self, role) == "":
                raise InputError(f"line {self.line} names no {role}. Fill it in, or remove the line.")
        return number


class Sheet:
    def __init__(self, rows: list[Row]) -> None:
        start = _header_position(rows)
        self.line, self.header = rows[start]
        self._body = list(_body(self.header, rows[start + 1 :]))

    def column(self, role: str) -> int | None:
        return column_of(role, self.header)

    def heading(self, column: int) -> str:
        return _UNIT.sub("", self.header[column])

    def number_columns(self, *, besides: Iterable[int | None] = ()) -> list[int]:
        """A column without a single number holds labels or remarks."""
        return [
            column
            for column in sorted(set(range(len(self.header))) - set(besides))
            if self.header[column]
            and any(
                printed_number(cells[column]) or _ALMOST_A_NUMBER.match(cells[column])
                for _, cells in self._body
            )
        ]

    def target_columns(self, targets: Iterable[str]) -> list[int]:
        """Those that are headed by one of `targets`, whatever they hold."""
        names = list(filter(None, targets))
        return [
            column
            for column in range(len(self.header))
            if self.heading(column)
            and not role_of(self.header[column])
            and targets_called(self.heading(column), names)
        ]

    def possible_targets(self) -> list[str]:
        if (column := self.column("target")) is not None:
            return list(dict.fromkeys(cells[column] for _, cells in self._body))
        return [self.heading(column) for column in self.number_columns()]

    def values(self, keys: dict[str, int | None], columns: list[int], across: str = "") -> Iterator[Value]:
        """The cells of `columns`. `keys` has the column of each name; `across` is what headings name."""
        for column in columns:
            heading = {across: self.heading(column)} if across else {}
            blank = Value(0, "", bool(_UNIT.search(self.header[column])))
            for line, cells in self._body:
                names = {role: cells[at] for role, at in keys.items() if at is not None} | heading
                yield replace(blank, line=line, text=cells[column], **names)  # type: ignore[arg-type]


@contextmanager
def open_sheet(path: str | os.PathLike[str], kind: str) -> Iterator[Sheet]:
    """An error in the table's content is raised with the `kind` of file and its path."""
    path = Path(path).expanduser()
    rows = read_rows(path)
    try:
        yield Sheet([(line, [_tidy(cell) for cell in cells]) for line, cells in rows])
    except InputError as error:
        raise InputError(f"{kind} {path}: {error}") from None


def role_of(heading: str) -> str | None:
    return next((role for role in _HEADINGS if column_of(role, [heading]) is not None), None)


def column_of(role: str, header: list[str]) -> int | None:
    return next(iter(columns_named((_UNIT.sub("", cell) for cell in header), _HEADINGS[role])), None)


def accuracy_among(headings: list[str]) -> int | None:
    """The one headed as an accuracy, or else the only one that speaks of one, as `finetune_auc` does."""
    loose = [at for at, text in enumerate(headings) if _OTHER_ACCURACY.search(text) and not role_of(text)]
    exact = column_of("accuracy", headings)
    return loose[0] if exact is None and len(loose) == 1 else exact


def _tidy(cell: str) -> str:
    return unguard(unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " "))


def _header_position(rows: list[Row]) -> int:
    """Where the table starts below any title: at a known heading, or else at an empty corner."""
    for role in ("model", "target"):
        names_role = partial(_names_role, role)
        first = next((at for at, (_, cells) in enumerate(rows) if names_role(cells)), len(rows))
        # A title may hold numbers too, so the data start at the first number below a known heading.
        data = next((at for at in range(first + 1, len(rows)) if any(map(printed_number, rows[at][1]))), None)
        if (position := find_header(rows, names_role, data)) is not None:
            return position
    for position, (_, cells) in enumerate(rows):
        if not cells[0] and not any(map(printed_number, cells)):
            return position
    raise InputError(f"no header names a model column. {LAYOUTS}")


def _names_role(role: str, cells: list[str]) -> bool:
    return column_of(role, cells) is not None and sum(map(bool, cells)) > 1


def _body(header: list[str], rows: list[Row]) -> Iterator[Row]:
    """The rows that hold values, each as long as the header."""
    width = max(position for position, cell in enumerate(header) if cell) + 1
    for line, cells in rows:
        if any(map(printed_number, cells[width:])):
            raise InputError(
                f"line {line} has more values than the header has columns. "
                "Name every column, and put a number with a decimal comma in quotes."
            )
        is_footnote = sum(map(bool, cells)) == 1 and not any(map(printed_number, cells))
        if cells[:width] != header[:width] and not is_footnote:
            yield line, cells + [""] * (len(header) - len(cells))
