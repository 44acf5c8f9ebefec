"""Build, write and read the result tables, so that text stays text and numbers stay numbers."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from rest_repro._records import AGREEMENT_MEASURES, COMPONENT_COLUMNS

SETTING_COLUMNS = (
    "variant",
    "source",
    "preprocess",
    "k",
    "samples",  # the number actually sampled; 0 when zero-shot
    "labelled_samples",  # the number actually sampled; empty where no labelled image was read
    "alpha",
    "gamma",
    "shift",
    "logarithm",
)
# The CSV files of a result folder. Settings that do not apply to a row are empty.
TABLE_COLUMNS = {
    "scores": ("hub", "target", "model", "metric", "origin", "seed", "score", *SETTING_COLUMNS),
    "components": (
        *("hub", "target", "model", "origin", "seed"),
        *COMPONENT_COLUMNS,
        *("penultimate_layer", "classifier_layer"),
        *SETTING_COLUMNS,
    ),
    # `reference` names the paper and table that a reported or replayed row comes from.
    "agreement": (
        *("hub", "target", "metric", "origin", "seed", "models"),
        *AGREEMENT_MEASURES,
        "reference",
        *SETTING_COLUMNS,
    ),
    "ground_truth": ("hub", "model", "target", "accuracy"),
    # Two stages for each metric: "extraction" of the images that it needs, and "scoring".
    "timings": (
        *("hub", "target", "model", "metric", "origin", "seed", "stage", "images", "seconds"),
        *SETTING_COLUMNS,
    ),
}

_TEXT = {
    *("hub", "target", "model", "metric", "origin", "reference", "stage"),
    *("variant", "source", "preprocess", "shift", "penultimate_layer", "classifier_layer"),
}
_WHOLE = {"seed", "models", "images", "k", "samples", "labelled_samples"}
_FLAGS = {"true": True, "false": False}
# A spreadsheet runs a cell that starts like this. Counting earlier apostrophes keeps the guard reversible.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def _typed(name: str, values: list[Any]) -> pd.Series:
    if name in _TEXT:
        return pd.Series(["" if pd.isna(value) else str(value) for value in values], dtype=str)
    if name == "logarithm":
        return pd.Series([_FLAGS.get(str(value).lower()) for value in values], dtype="boolean")
    whole = name in _WHOLE or name.endswith(("_rows", "_cols", "_width"))
    numbers = np.array([np.nan if pd.isna(value) or value == "" else float(value) for value in values])
    return pd.Series(numbers, dtype="Int64" if whole else "float64")


def make_table(name: str, rows: Iterable[Mapping[str, Any]] = ()) -> pd.DataFrame:
    """A table of `TABLE_COLUMNS` with fixed types. Absent text is "", absent numbers are missing."""
    rows = list(rows)
    return pd.DataFrame(
        {column: _typed(column, [row.get(column) for row in rows]) for column in TABLE_COLUMNS[name]}
    )


def _guard(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(frame: pd.DataFrame, file: Path | IO[bytes], *, header: bool = True) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    guarded = frame.rename(columns=_guard)
    for place, kind in enumerate(frame.dtypes):
        if kind != np.float64:  # of which a prediction may have thousands
            guarded.isetitem(place, frame.iloc[:, place].astype(object).map(_guard))
    # Before Python 3.13, a carriage return is quoted only if lines end in one. Even parts lie outside quotes.
    parts = guarded.to_csv(index=False, header=header, lineterminator="\r\n").split('"')
    parts[::2] = [part.replace("\r\n", "\n") for part in parts[::2]]
    content = '"'.join(parts).encode(errors="backslashreplace")
    if isinstance(file, Path):
        file.write_bytes(content)
    else:
        file.write(content)


def unguard(text: str) -> str:
    """Undo the apostrophe that `write_csv` adds."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def read_table(name: str, path: Path) -> pd.DataFrame:
    """Read back a table that `write_csv` wrote."""
    frame = pd.read_csv(path, dtype=str, keep_default_na=False, usecols=list(TABLE_COLUMNS[name]))
    columns = {column: list(map(unguard, frame[column].tolist())) for column in TABLE_COLUMNS[name]}
    return pd.DataFrame({column: _typed(column, cells) for column, cells in columns.items()})
