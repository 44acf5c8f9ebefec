"""Turn a user's delimited table into cells, however a spreadsheet saved it."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError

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


def read_rows(path: str | Path) -> tuple[list[Row], str]:
    """The rows that are not blank, and the name of the encoding in which they were read."""
    path = Path(path).expanduser()
    text, encoding = _read_text(path)
    if declared := _DECLARATION.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _regular_rows(text[:65_536], candidate))
    try:
        # An unclosed quote swallows every later line, and so this last one too.
        *rows, (last_line, last) = _split(f"{text}\n{_END}", delimiter)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}). Look for an unclosed quote.") from error
    if last != [_END]:
        raise InputError(f"{path}, line {last_line}: a quote is never closed. Close or remove it.")
    if not rows:
        raise InputError(f"{path} is empty. Save the table as CSV again.")
    return rows, encoding


def cell_text(value: Any) -> str:
    """A typed value as a CSV file would hold it: nothing for a missing one, and 1 for 1.0."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return json.dumps([cell_text(item) for item in value], ensure_ascii=False)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value)
    return "" if not isinstance(value, str) and text in _MISSING else text.strip(_PADDING)


def _read_text(path: Path) -> tuple[str, str]:
    import chardet

    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}. Check the path.") from error
    if content.startswith(_WORKBOOK_SIGNATURES):
        raise InputError(f"{path} is a workbook (.xlsx, .xls, .ods) or an archive. Save the sheet as CSV.")
    if len(content) > MAX_BYTES or max(map(content.count, (b"\n", b"\r"))) > MAX_ROWS:
        raise InputError(
            f"{path} is past the limit for a table ({MAX_BYTES // 10**6} MB, {MAX_ROWS:,} lines). "
            "Give a part of it."
        )
    encoding = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None or _END in (text := content.decode(encoding, "backslashreplace")):
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8.")
    return text.lstrip("\ufeff"), encoding.lower()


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
