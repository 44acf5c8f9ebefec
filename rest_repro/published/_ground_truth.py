"""Read a table of accuracies as people save it from a spreadsheet: long or wide, percent or fractions."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pandas as pd

from rest_repro._errors import InputError
from rest_repro._progress import log
from rest_repro._spreadsheet import Row, read_rows
from rest_repro.results import TABLE_COLUMNS, unguard

# Headings in order of preference, in lower case and with letters and digits only.
_HEADINGS = {
    "model": ("model", "models", "modelname", "checkpoint", "backbone", "network", "architecture", "name"),
    "target": ("target", "targets", "targetname", "dataset", "datasets", "datasetname", "task"),
    "accuracy": ("accuracy", "acc", "testaccuracy", "testacc", "top1", "top1accuracy", "top1acc"),
}
_UNIT = re.compile(r"[\s_(\[]*(?:in )?(?:%|percent)[)\]]?$", re.IGNORECASE)
# No accuracy reaches a thousand, so a comma can only be a decimal mark. What follows a ± is dropped.
_NUMBER = re.compile(
    r"(?P<number>[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?) ?(?P<percent>%?)"
    r"(?: ?(?:±|\+/?-) ?[\d.,]+ ?(?P<percent_after>%?))?",
    re.IGNORECASE,
)
_MISSING = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "none", "null"}
_SUMMARIES = {"total", "sum", "mean", "average", "avg"}
_LAYOUTS = "Use the header model,target,accuracy, or model followed by one column for each target."


@dataclass(frozen=True)
class _TableValue:
    line: int
    model: str
    target: str | None  # None in a table that names no targets
    text: str
    in_percent: bool  # its heading says so


def read_ground_truth(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Rows of model, target and accuracy in percent. The target is "" in a table that names none."""
    path = Path(path).expanduser()
    rows, encoding = read_rows(path)
    if not (encoding.startswith("utf") or all(cell.isascii() for _, cells in rows for cell in cells)):
        log.info("%s is read as %s. If its names come out garbled, save it as UTF-8.", path.name, encoding)
    rows = [(line, [_tidy(cell) for cell in cells]) for line, cells in rows]
    try:
        return _accuracies(list(_entries(rows)))
    except InputError as error:
        raise InputError(f"Ground truth {path}: {error}") from None


def _tidy(cell: str) -> str:
    return unguard(unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " "))


def _number(text: str) -> re.Match[str] | None:
    plain = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return _NUMBER.fullmatch(plain.removeprefix("'"))


def _column(role: str, header: list[str]) -> int | None:
    headings = [re.sub(r"[\W_]", "", _UNIT.sub("", cell)).lower() for cell in header]
    return next((headings.index(name) for name in _HEADINGS[role] if name in headings), None)


def _header_position(rows: list[Row]) -> int:
    """Where the table starts below any title: at a known heading, or else at an empty corner."""
    candidates = [(position, cells) for position, (_, cells) in enumerate(rows)]
    for role in ("model", "target"):
        for position, cells in candidates:
            if _column(role, cells) is not None and sum(map(bool, cells)) > 1:
                return position
    for position, cells in candidates:
        if not cells[0] and not any(map(_number, cells)):
            return position
    raise InputError(f"no header names a model column. {_LAYOUTS}")


def _body(header: list[str], rows: list[Row]) -> Iterator[Row]:
    """The rows that hold values, each as long as the header."""
    width = max(position for position, cell in enumerate(header) if cell) + 1
    for line, cells in rows:
        if any(map(_number, cells[width:])):
            raise InputError(
                f"line {line} has more values than the header has columns. "
                "Name every column, and put a number with a decimal comma in quotes."
            )
        is_footnote = sum(map(bool, cells)) == 1 and not any(map(_number, cells))
        if cells[:width] != header[:width] and not is_footnote:
            yield line, cells + [""] * (len(header) - len(cells))


def _entries(rows: list[Row]) -> Iterator[_TableValue]:
    start = _header_position(rows)
    header_line, header = rows[start]
    body = list(_body(header, rows[start + 1 :]))
    model, target, accuracy = (_column(role, header) for role in _HEADINGS)
    if model is not None and accuracy is not None:
        if header.count(header[accuracy]) > 1:
            raise InputError(f"line {header_line} has two columns '{header[accuracy]}'. Keep one.")
        in_percent = tuple(header) == TABLE_COLUMNS["ground_truth"] or bool(_UNIT.search(header[accuracy]))
        for line, cells in body:
            name = None if target is None else cells[target]
            yield _TableValue(line, cells[model], name, cells[accuracy], in_percent)
    elif model is not None and target is not None:
        raise InputError(f"line {header_line} has no column named accuracy. {_LAYOUTS}")
    elif target is not None and accuracy is not None:
        raise InputError(f"line {header_line} has no column named model. {_LAYOUTS}")
    elif target is not None:
        for entry in _wide_entries(header, body, target):
            yield _TableValue(entry.line, entry.target or "", entry.model, entry.text, entry.in_percent)
    else:
        yield from _wide_entries(header, body, model or 0)


def _wide_entries(header: list[str], body: list[Row], names: int) -> Iterator[_TableValue]:
    # A column without a single number holds labels or remarks.
    columns = [
        column
        for column, heading in enumerate(header)
        if column != names and heading and any(_number(cells[column]) for _, cells in body)
    ]
    for line, cells in body:
        for column in columns:
            target, units = _UNIT.subn("", header[column])
            yield _TableValue(line, cells[names], target, cells[column], bool(units))


def _value(entry: _TableValue) -> tuple[Decimal, bool]:
    """An entry's number, and whether it is known to be in percent."""
    where = f"line {entry.line}" + (f", {entry.target}" if entry.target else "")
    found = _number(entry.text)
    if not found:
        raise InputError(f"{where}: '{entry.text}' is not a number. Write it as 84.1, or leave it empty.")
    if "" in (entry.model, entry.target):
        lacking = "target" if entry.model else "model"
        raise InputError(f"line {entry.line} names no {lacking}. Fill it in, or remove the line.")
    value = Decimal(found["number"].replace(",", "."))
    if not 0 <= value <= 100:
        raise InputError(f"{where}: an accuracy lies in 0..100, but this is {entry.text}. Correct it.")
    return value, bool(found["percent"] or found["percent_after"])


def _in_percent(entries: list[_TableValue]) -> list[float]:
    values, signed = zip(*map(_value, entries), strict=True)
    if max(values) <= 1 and not any(signed):
        log.info("No accuracy in the ground truth is above 1, so all are read as fractions.")
        return [float(value * 100) for value in values]
    for entry, value, has_sign in zip(entries, values, signed, strict=True):
        if 0 < value <= 1 and not has_sign and not entry.in_percent:
            raise InputError(
                f"line {entry.line}: {entry.text} could be a fraction, but other values are in percent. "
                f"Write {float(value * 100):g} or {float(value):g}%, whichever is meant."
            )
    return [float(value) for value in values]


def _is_summary(entry: _TableValue) -> bool:
    return any(name.lower().rstrip(".:") in _SUMMARIES for name in (entry.model, entry.target or ""))


def _accuracies(entries: list[_TableValue]) -> pd.DataFrame:
    entries = [entry for entry in entries if entry.text.lower() not in _MISSING and not _is_summary(entry)]
    if not entries:
        raise InputError(f"it holds no accuracy. {_LAYOUTS}")
    kept: dict[tuple[str, str], tuple[_TableValue, float]] = {}
    for entry, value in zip(entries, _in_percent(entries), strict=True):
        key = (entry.model.casefold(), (entry.target or "").casefold())
        first, first_value = kept.setdefault(key, (entry, value))
        if value != first_value:
            what = f"{entry.model} on {entry.target}" if entry.target else entry.model
            raise InputError(
                f"{what} is {first.text} on line {first.line} and {entry.text} on line {entry.line}. "
                "Keep one, or their mean."
            )
    rows = [(entry.model, entry.target or "", value) for entry, value in kept.values()]
    return pd.DataFrame(rows, columns=["model", "target", "accuracy"])
