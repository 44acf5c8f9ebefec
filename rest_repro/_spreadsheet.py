"""Turn a user's table into cells: delimited text however it was saved, a workbook, parquet or JSON."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError
from rest_repro._progress import log

MAX_BYTES = 200_000_000
MAX_ROWS = 2_000_000
# In order of preference, since a comma may be a decimal mark and a tab is never anything else.
_DELIMITERS = "\t;,|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PADDING = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff\x1a"
_MISSING = ("None", "nan", "<NA>", "NaT")
_END = "\0"
# Western Excel's is the only 8-bit code page here, since a few accents would fit any other equally well.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932", "cp949", "gb18030")

Row = tuple[int, list[str]]  # a line number and the stripped cells


def read_rows(path: str | Path, delimiter: str | None = None) -> list[Row]:
    """The rows that are not blank."""
    path = Path(path).expanduser()
    content = _read_bytes(path)
    if content.startswith(_WORKBOOK_SIGNATURES):
        rows = _workbook_rows(path, content)
    elif content.startswith(b"PAR1"):
        rows = frame_rows(read_parquet(path))
    else:
        _check_size(path, 0, max(content.count(b"\n"), content.count(b"\r")))
        text = _decode(path, content)
        is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.startswith('{"')
        rows = _json_rows(path, text) if is_json else _text_rows(path, text, delimiter)
    if not rows:
        raise InputError(f"{path} is empty. Check the path.")
    return rows


def read_parquet(path: Path) -> Any:
    """A data frame."""
    import pandas as pd
    from pyarrow.parquet import read_metadata

    with parsing(path, "parquet file"):
        _check_size(path, path.stat().st_size, read_metadata(path).num_rows)
        return pd.read_parquet(path)


def frame_rows(frame: Any) -> list[Row]:
    """A data frame's headings, and then its rows, numbered from 1."""
    frame = frame.reset_index() if any(frame.index.names) else frame
    return _filled(enumerate([frame.columns, *frame.itertuples(index=False, name=None)]))


def _workbook_rows(path: Path, content: bytes) -> list[Row]:
    """Of the sheet with the most rows, since the others tend to be notes and legends."""
    import pandas as pd

    with parsing(path, "workbook"):
        if zipfile.is_zipfile(io.BytesIO(content)):
            unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
            _check_size(path, unpacked, 0)
        sheets = pd.read_excel(
            io.BytesIO(content),
            sheet_name=None,
            header=None,
            dtype=object,
            na_filter=False,
            engine="calamine",
        )
    rows = {name: _filled(enumerate(sheet.to_numpy(), 1)) for name, sheet in sheets.items()}
    longest = max(rows, key=lambda name: len(rows[name]))
    if sum(map(bool, rows.values())) > 1:
        log.warning("Read the sheet '%s' of %s, which has the most rows.", longest, path.name)
    return rows[longest]


def _json_rows(path: Path, text: str) -> list[Row]:
    """One object a line, a list of objects, or one object. Nested keys are joined with dots."""
    import pandas as pd

    with parsing(path, "table of JSON objects"):
        try:
            found = json.loads(text)
        except json.JSONDecodeError:
            found = json.loads("[" + ",".join(filter(str.strip, io.StringIO(text, newline=None))) + "]")
        while isinstance(found, dict) and len(found) == 1:
            (found,) = found.values()
        if isinstance(found, dict) and all(Path(key).suffix for key in found):  # by the name of a file
            found = [{"name": key, "label": value} for key, value in found.items()]
        if isinstance(found, dict) and len(found) > 2 and all(map(_lists_folder, found, found.values())):
            found = [{"path": file, "label": key} for key, files in found.items() for file in files]
        if isinstance(found, dict) and not all(isinstance(value, dict | list) for value in found.values()):
            found = [found]
        nested = isinstance(found, list) and all(isinstance(row, dict) for row in found)
        frame = pd.DataFrame(list(map(_flat, found)) if nested else found, dtype=object)
    if len(frame) == 1:
        raise InputError(f"{path} holds one JSON object, and a table has one for each row.")
    return frame_rows(frame.rename(columns=lambda key: key if isinstance(key, str) else ""))


def _lists_folder(key: str, value: Any) -> bool:
    """As in Food-101's `{"ramen": ["ramen/1", ...], ...}`, whose keys are classes and not headings."""
    return isinstance(value, list) and all(f"/{key}/" in f"/{file}" for file in value)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for key, value in record.items():
        cells |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return cells


def _filled(rows: Iterable[tuple[int, Iterable[Any]]]) -> list[Row]:
    return [(line, cells) for line, row in rows if any(cells := [cell_text(value) for value in row])]


@contextmanager
def parsing(path: Path, kind: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each of pandas' engines has errors of its own.
        raise InputError(f"{path} is not a readable {kind} ({error}). {advice}".strip()) from error


def _text_rows(path: Path, text: str, delimiter: str | None) -> list[Row]:
    if _END in text:
        raise InputError(f"{path} holds a NUL character, so it is not a text table.")
    if declared := _DECLARATION.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    elif delimiter is None:
        delimiter = max(_DELIMITERS, key=lambda candidate: _regular_rows(text[:65_536], candidate))
    try:
        # An unclosed quote swallows every later line, and so this last one too.
        *rows, (last_line, last) = _split(f"{text}\n{_END}", delimiter)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}): a quote may be open.") from error
    if last != [_END]:
        raise InputError(f"{path}, line {last_line}: a quote is never closed.")
    return rows


def cell_text(value: Any) -> str:
    """A typed value as a CSV file would hold it: nothing for a missing one, and 1 for 1.0."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return json.dumps([cell_text(item) for item in value], ensure_ascii=False)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value)
    return "" if not isinstance(value, str) and text in _MISSING else text.strip(_PADDING)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}. Check the path.") from error
    _check_size(path, len(content), 0)
    return content


def _check_size(path: Path, size: int, lines: int) -> None:
    if size > MAX_BYTES or lines > MAX_ROWS:
        raise InputError(
            f"{path} is past the limit for a table ({MAX_BYTES // 10**6} MB, {MAX_ROWS:,} lines)."
        )


def _decode(path: Path, content: bytes) -> str:
    import chardet

    encoding = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a text table, a workbook or a parquet file.")
    return content.decode(encoding, "backslashreplace")


def _split(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != " ")
    line = 1
    for row in reader:
        cells = [cell.strip(_PADDING) for cell in row]
        if any(cells):
            yield line, cells
        line = reader.line_num + 1


def _regular_rows(text: str, delimiter: str) -> int:
    """How many rows this delimiter cuts into one same number of cells."""
    widths = Counter(len(cells) for _, cells in _split(text, delimiter) if len(cells) > 1)
    return max(widths.values(), default=0)
