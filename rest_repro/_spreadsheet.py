"""Turn a user's delimited table into cells, however a spreadsheet saved it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rest_repro._errors import InputError

MAX_BYTES = 200_000_000
MAX_ROWS = 2_000_000
# In order of preference, since a comma may be a decimal mark and a tab is never anything else.
_DELIMITERS = "\t;,|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PADDING = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff\x1a"
_END = "\0"


def read_rows(path: str | Path) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each as its line number and its stripped cells."""
    path = Path(path).expanduser()
    text = _read_text(path)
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
    return rows


def _read_text(path: Path) -> str:
    try:
        too_large = path.stat().st_size > MAX_BYTES
        with path.open("rb") as file:
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}. Check the path.") from error
    if content.startswith(_WORKBOOK_SIGNATURES):
        raise InputError(f"{path} is a workbook (.xlsx, .xls, .ods) or an archive. Save the sheet as CSV.")
    if too_large or len(content) > MAX_BYTES or max(map(content.count, (b"\n", b"\r"))) > MAX_ROWS:
        raise InputError(
            f"{path} is past the limit for a table ({MAX_BYTES // 10**6} MB, {MAX_ROWS:,} lines). "
            "Give a part of it."
        )
    text = _decode(content)
    if text is None or _END in text:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8.")
    return text.lstrip("\ufeff")


def _decode(content: bytes) -> str | None:
    if b"\0" not in content:
        try:
            return content.decode()
        except UnicodeDecodeError:
            pass
    from charset_normalizer import from_bytes

    readings = from_bytes(content)
    # A few accents fit many code pages equally well; Western Excel's is by far the likeliest.
    western = (reading for reading in readings if "cp1252" in reading.could_be_from_charset)
    reading = next(western, readings.best())
    return None if reading is None else str(reading)


def _split(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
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
