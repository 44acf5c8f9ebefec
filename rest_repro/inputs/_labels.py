"""Infer the task from labels as text: one rule for folders, tables and Python values."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import Any

import numpy as np

from rest_repro._cells import name_key
from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro._spreadsheet import cell_text
from rest_repro.inputs._cells import (
    flag_of,
    label_separator,
    listed,
    numbers_in,
    one_spelling,
    pieces,
    spelling_key,
)
from rest_repro.inputs._groups import read_groups
from rest_repro.inputs._image_set import Annotations, counted, some

UNLABELLED_NAME = re.compile(r"unlabell?ed", re.IGNORECASE)
_BLANK = re.compile(r"|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)  # or a spreadsheet's error
# These may also be the names of classes. A lower-case `none` mostly is: no defect, no gesture.
_SECOND_CLASS = re.compile(rf"-1([.,]0*)?|-|None|(?i:{UNLABELLED_NAME.pattern})")
_PERHAPS_NO_LABEL = re.compile(rf"{_SECOND_CLASS.pattern}|\?|(?i:n/?a|nan|null)")
FEW_VALUES = 20  # up to so many numbers could well be classes

Cells = Sequence[str]
Columns = Mapping[str, Cells]  # by heading


def annotations_of(labels: Any, groups: Any, count: int, task: str, notes: list[str]) -> Annotations:
    """Of Python values, one for each of `count` images. Each guess is added to `notes`."""
    ReadOptions(task=task)
    # A DataFrame's headings name the labels.
    given = labels.items() if hasattr(labels, "columns") else [] if labels is None else [("labels", labels)]
    found = read_labels({str(name): _cells(cells, count) for name, cells in given}, task, notes, headed=True)
    return found if groups is None else replace(found, groups=read_groups(_cells(groups, count, "group")))


def _cells(values: Iterable[Any], count: int, kind: str = "label") -> list[str]:
    """The text of one value for each of `count` images."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{kind}s must be a sequence, one for each image, not a {type(values).__name__}.")
    cells = []
    for index, value in enumerate(np.asarray(values) if hasattr(values, "columns") else values):
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, float) and np.isinf(value):
            raise InputError(f"The {kind} at {index} is {value}. Give a finite one, or None.")
        cells.append(cell_text(sorted(value) if isinstance(value, set | frozenset) else value))
    if len(cells) != count:
        raise InputError(f"Got {counted(len(cells), kind)} for {counted(count, 'image')}. Give one for each.")
    return cells


def read_labels(columns: Columns, task: str, notes: list[str], *, headed: bool = False) -> Annotations:
    """The labels in these columns. `headed` means that the heading, such as `class`, implies classes."""
    if task == "none" or not columns:
        return Annotations()
    if list(columns) == ["folder"] and task in ("auto", "classification"):
        return Annotations.of_classes(columns["folder"])  # a folder's name is its class, as it is typed
    rows = list(zip(*columns.values(), strict=True))
    if len(columns) > 1:
        unknown = set(filter(is_unknown, set().union(*columns.values())))
        known = [list(row) if any(row) and unknown.isdisjoint(row) else None for row in rows]
        return _several(known, list(columns), task, notes)
    cells = _blank_missing([cell for (cell,) in rows], task, notes)
    lists = {cell: listed(cell) for cell in set(cells) - {""}}
    if lists and None not in lists.values():
        if {len(items or ()) for items in lists.values()} != {1}:
            return _several([lists.get(cell) for cell in cells], None, task, notes)
        cells = _blank_missing([(lists.get(cell) or [""])[0] for cell in cells], task, notes)
    return _single(cells, task, notes, headed=headed, named_tags=list(map(name_key, columns)) == ["tags"])


def is_unknown(cell: str) -> bool:
    """Whether a cell among flags says neither yes nor no. A blank and -1 say no."""
    return bool(_BLANK.fullmatch(cell) or _PERHAPS_NO_LABEL.fullmatch(cell)) and flag_of(cell) is None


def _classes(cells: Cells, notes: list[str]) -> Annotations:
    spelling = _spelling(cells, notes)
    return Annotations.of_classes([spelling[cell] for cell in cells])


def _spelling(labels: Iterable[str], notes: list[str]) -> dict[str, str]:
    spelling = one_spelling(labels)
    if merged := [f"'{given}' as '{chosen}'" for given, chosen in spelling.items() if given != chosen]:
        notes.append(f"Read the label {some(merged)}.")
    return spelling


def _blank_missing(cells: Cells, task: str, notes: list[str]) -> list[str]:
    """The cells, with "" for each that marks an image as unlabelled."""
    values = {cell for cell in set(cells) if not _BLANK.fullmatch(cell)}
    marks = set(filter(_PERHAPS_NO_LABEL.fullmatch, values))
    others = {spelling_key(value) for value in values - marks}
    if task == "regression" or any(value.startswith("-") for value in others):
        marks = {mark for mark in marks if not mark.startswith("-1")}
    if len(others) == 1:  # as in -1 and 1, or None and scratch
        marks = set(filterfalse(_SECOND_CLASS.fullmatch, marks))
    if marks and task != "classification":
        values -= marks
        named = some(f"'{mark}'" for mark in sorted(marks))
        notes.append(
            advice(
                "Read {} as a missing label. To make it a class, pass {}.",
                named,
                Flag("task", "classification"),
            )
        )
    return [cell if cell in values else "" for cell in cells]


def _single(cells: Cells, task: str, notes: list[str], *, headed: bool, named_tags: bool) -> Annotations:
    sizes = Counter(filter(None, cells))
    if task == "classification" or not sizes:
        return _classes(cells, notes)
    numbers = {} if task == "multilabel" else numbers_in(sizes)
    if task != "regression" and len(numbers) < len(sizes):
        separator = label_separator(sizes, is_multilabel=named_tags or task == "multilabel")
        if separator or task == "multilabel":
            if task == "auto":
                notes.append(
                    advice(
                        "Read the labels as multi-label, with the separator '{}'. For one class per image, "
                        "pass {}.",
                        separator,
                        Flag("task", "classification"),
                    )
                )
            return _multilabel([pieces(cell, separator or ";") if cell else None for cell in cells], notes)

    words = sorted(sizes.keys() - numbers.keys())
    numeric = 2 * sum(sizes[word] for word in words) < sizes.total()
    if task == "regression" and not numeric:
        raise InputError(
            f"Regression needs numbers, not {some(words)}. Name them with {Flag('label_column')}."
        )
    values = set(numbers.values())
    # Class numbers run from 0 or 1 without gaps. Ages, counts and prices do not.
    scattered = len(values) > FEW_VALUES and not (min(values) >= 0 and max(values) <= len(values))
    measured = scattered and (not headed or 2 * len(values) > sizes.total())
    if task == "regression" or (numeric and (measured or any(value % 1 for value in values))):
        if task == "auto":
            notes.append(
                advice(
                    "Read the labels as regression targets ({}). To make each value a class, pass {}.",
                    counted(len(values), "different value"),
                    Flag("task", "classification"),
                )
            )
        if words:
            notes.append(f"Read {some(words)} as a missing label, since it is not a number.")
        return Annotations(numbers=[numbers.get(cell) for cell in cells])
    if numeric and (scattered or (len(values) > 2 and not headed)):
        notes.append(
            advice("Read the whole numbers as classes. For regression, pass {}.", Flag("task", "regression"))
        )
    elif mixed := [cell for cell in words if "," in cell or set(cell.split()[1:]) & sizes.keys()]:
        notes.append(
            advice(
                "Read '{}' as one class. If it is several labels, pass {}.",
                mixed[0],
                Flag("task", "multilabel"),
            )
        )
    return _classes(cells, notes)


def _several(
    rows: Sequence[list[str] | None], headings: list[str] | None, task: str, notes: list[str]
) -> Annotations:
    """Several cells for each image: a flag for each label, or the labels' names."""
    values = {cell for row in rows for cell in row or ()}
    flags = {cell: flag_of(cell) for cell in values}
    widths = {len(row) for row in rows if row is not None}
    names: list[str] = []
    if len(widths) == 1 and None not in flags.values():
        names = headings or [str(place) for place in range(max(widths))]
        if all(flags[cell] for cell in values - {""}):  # only the ones are written, so a blank row has none
            rows = [row or [""] * len(names) for row in rows]
        rows = [
            row and [name for name, cell in zip(names, row, strict=True) if flags.get(cell)] for row in rows
        ]
    elif task == "regression" or any(number % 1 for number in numbers_in(values).values()):
        raise InputError(
            f"An image has several numbers. For regression, name one with {Flag('label_column')}."
        )
    most = {len(row) for row in rows if row is not None}
    if (task == "classification" and max(most, default=0) <= 1) or (task == "auto" and most == {1}):
        if task == "auto":
            notes.append(
                advice(
                    "Read the labels as classes, since each image has exactly one. For multi-label, pass {}.",
                    Flag("task", "multilabel"),
                )
            )
        return _classes([row[0] if row else "" for row in rows], notes)
    if task in ("classification", "regression"):
        raise InputError(
            f"{Flag('task', task)} needs one label per image, but these labels are multi-label. Pass "
            f"{Flag('task', 'multilabel')}, or name one column with {Flag('label_column')}."
        )
    return replace(_multilabel(rows, notes), class_names=names)


def _multilabel(rows: Sequence[list[str] | None], notes: list[str]) -> Annotations:
    spelling = _spelling((tag for row in rows for tag in row or ()), notes)
    tags = [row and sorted({spelling[tag] for tag in row if tag}) for row in rows]
    return Annotations(tags=tags) if any(tags) else Annotations()
