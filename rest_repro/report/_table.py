"""A table before it has a format, and the signs that all tables share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rest_repro._ties import without_round_off
from rest_repro.analysis import Mean

ABSENT = "-"
FEWER = "*"  # follows a value that covers fewer models than the hub has
TIED = "^"  # follows a correlation in which a tie of all models counts as chance


class Column(NamedTuple):
    name: str  # in CSV
    heading: str
    form: str = ""  # of its numbers, where that is the same in every row
    is_interval: bool = False  # CSV splits it into _low and _high


@dataclass
class Cell:
    text: str = ABSENT
    value: Any = None  # for CSV, at full precision. An interval's is a pair
    sd: float | None = None  # the standard deviation over seeds
    remark: str = ""  # for CSV, where the text has only a sign
    models: int = 0  # how many the value covers, summed over its targets
    is_partial: bool = False  # over a part of its hub, so never marked as the best
    place: int = 0  # 1 for the best of its column, 2 for the second
    signs: str = ""  # those that follow the value

    def add_sign(self, sign: str, remark: str) -> None:
        self.text += sign
        self.signs += sign
        self.remark = f"{self.remark}, {remark}" if self.remark else remark

    def mark_ties(self, count: int) -> None:
        if count:
            self.add_sign(TIED, f"{count} tied ranking(s) count as chance")


@dataclass
class Row:
    label: str
    keys: dict[str, str]  # for CSV, in place of the label
    cells: list[Cell]
    citation: str = ""  # follows the label


@dataclass
class Section:
    heading: str
    keys: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    summary: str = ""  # follows the heading; says why, where there are no rows

    def mark_best(
        self, column: int, *, lowest: bool = False, least_size: float = 1, decimals: int | None = None
    ) -> None:
        """Mark the best and second best of the cells that cover the most models. Ties share a place."""
        cells = [row.cells[column] for row in self.rows if row.cells[column].value is not None]
        cells = [cell for cell in cells if not cell.is_partial]
        most = max((cell.models for cell in cells), default=0)
        cells = [cell for cell in cells if cell.models == most]
        values = without_round_off([cell.value if lowest else -cell.value for cell in cells], least_size)
        values = values if decimals is None else values.round(decimals)
        distinct, order = np.unique(values, return_inverse=True)
        for cell, ahead in zip(cells, order, strict=True):
            if ahead < min(2, len(distinct) - 1):  # the last place is never marked
                cell.place = ahead + 1


@dataclass
class Table:
    title: str
    corner: str
    columns: list[Column]
    sections: list[Section]
    notes: list[str] = field(default_factory=list)
    numeric: bool = True
    in_full: "Table | None" = None  # more rows than a page could hold, written as CSV alone


def value_cell(value: Any, form: str = "") -> Cell:
    """A number, or an interval's two ends."""
    numbers = value if isinstance(value, tuple) else [value]
    if any(map(pd.isna, numbers)):
        return Cell()
    return Cell(" to ".join(format(number, form) for number in numbers), value)


def mean_cell(mean: Mean, form: str, hub_size: int = 0) -> Cell:
    cell = value_cell(mean.value, f"z{form}")
    if pd.notna(mean.sd):
        cell.sd = mean.sd
        cell.text += f" ±{mean.sd:{form}}"
    cell.models = sum(mean.models)
    cell.mark_ties(mean.ties)
    if mean.models and min(mean.models) < hub_size:
        cell.add_sign(FEWER, f"{min(mean.models)} of {hub_size} models")
    return cell


def sign_notes(sections: Sequence[Section], *, absent: str = "", fewer: str = "") -> list[str]:
    """The meaning of each sign that these sections use. A dash and a star mean what the caller says."""
    cells = [cell for section in sections for row in section.rows for cell in row.cells]
    signed = "".join(cell.signs for cell in cells)
    notes = [absent] if absent and any(cell.text == ABSENT for cell in cells) else []
    meanings = {
        TIED: "In some rankings all scores or all accuracies tie. Those count as chance.",
        FEWER: fewer,
    }
    return notes + [f"{sign} {meaning}" for sign, meaning in meanings.items() if meaning and sign in signed]
