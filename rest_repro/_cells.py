"""The header and the numbers among a table's cells, for the readers of images, accuracies and scores."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from rest_repro._spreadsheet import Row

_NUMBER = (
    r"(?P<sign>[+-]?) ?"
    r"(?P<digits>(?:[1-9]\d{{0,2}}(?P<gap>[{thousands} '])\d{{3}}(?:(?P=gap)\d{{3}})*|\d+)(?:[{decimal}]\d*)?"
    r"|[{decimal}]\d+)"
    r"(?P<power>e[+-]?\d{{1,3}}|) ?%?"
)
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(_NUMBER.format(decimal=".", thousands=",")),
    ",": re.compile(_NUMBER.format(decimal=",", thousands=".")),
}


def folded(text: str) -> str:
    """Without differences of letter case, of full-width letters, or of the minus sign."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-")


def name_key(name: str) -> str:
    """A heading's or a name's letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", folded(name))


def columns_named(header: Iterable[str], names: Iterable[str]) -> list[int]:
    """The first column for each of these `name_key`s that the header has, in the order of the names."""
    keys = list(map(name_key, header))
    return [keys.index(name) for name in names if name in keys]


def find_header(rows: Sequence[Row], accepts: Callable[[list[str]], object], data: int | None) -> int | None:
    """The position of the fullest accepted row, since titles and remarks fill fewer cells than a header.

    Where the first row of `data` is known, the header lies above it, and the nearer row wins a tie.
    """
    positions = range(len(rows)) if data is None else reversed(range(data))
    accepted = (position for position in positions if accepts(rows[position][1]))
    return max(accepted, key=lambda position: sum(map(bool, rows[position][1])), default=None)


@dataclass(frozen=True)
class Number:
    digits: str  # with the marks between them as written
    readings: dict[str, Decimal]  # by decimal mark: `1,234` has two values, and `1,5` only one
    in_percent: bool

    def value(self, decimal_mark: str | None = None) -> Decimal:
        """`decimal_mark` settles `1,234`, which is otherwise a little over 1."""
        return self.readings.get(decimal_mark or "", min(self.readings.values(), key=abs))


def parse_number(text: str) -> Number | None:
    """A number with either decimal mark, and perhaps grouped thousands, an exponent or a percent sign."""
    text = folded(text)
    readings = {}
    for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items():
        if match := pattern.fullmatch(text):
            written = match["digits"]
            digits = re.sub(rf"[^\d{mark}]", "", written).replace(",", ".")
            readings[mark] = Decimal(match["sign"] + digits + match["power"])
    return Number(written, readings, text.endswith("%")) if readings else None
