"""A table before it has a format, and the rules that all tables share."""

from dataclasses import dataclass, field

import pandas as pd

ABSENT = "-"
FEWER = "*"  # follows a value that rests on fewer models than the hub has


@dataclass
class Cell:
    text: str = ABSENT
    value: float | str | None = None  # for CSV, at full precision
    deviation: float | None = None  # over seeds
    remark: str = ""  # for CSV, where the text has only a sign
    place: int = 0  # 1 for the best of its column, 2 for the second
    bounds: tuple[float, float] | None = None  # in a column of intervals, in place of the value


@dataclass
class Row:
    label: str
    keys: dict[str, str]  # for CSV, in place of the label
    cells: list[Cell]


@dataclass
class Section:
    heading: str
    keys: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    summary: str = ""  # follows the heading; says why, where there are no rows


@dataclass
class Table:
    title: str
    corner: str
    columns: list[tuple[str, str]]  # the name in CSV, and the heading elsewhere
    sections: list[Section]
    notes: list[str] = field(default_factory=list)
    numeric: bool = True
    intervals: frozenset[str] = frozenset()  # the columns that CSV splits into _low and _high
    in_full: "Table | None" = None  # more rows than a page could hold, written as CSV alone


def number_cell(values: pd.Series, form: str) -> Cell:
    """The mean of one value for each seed, with their spread where they differ."""
    if values.empty:
        return Cell()
    if values.isna().any():
        return Cell("tie", remark="undefined, since all models tie")
    mean = float(values.mean())
    cell = Cell(format(mean, f"z{form}"), mean, float(values.std()) if len(values) > 1 else None)
    if cell.deviation is not None:
        cell.text += f" ±{cell.deviation:{form}}"
    return cell


def mark_places(cells: list[Cell], *, lowest: bool = False) -> None:
    """Mark the best and second best of cells that can be compared. Equal values share a place."""
    distinct = {round(cell.value, 9) for cell in cells if isinstance(cell.value, float)}
    values = sorted(distinct, reverse=not lowest)
    # Coming last is no distinction.
    for place, value in enumerate(values[:-1][:2], start=1):
        for cell in cells:
            if isinstance(cell.value, float) and round(cell.value, 9) == value:
                cell.place = place
