"""Numbers as papers and spreadsheets print them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

MISSING = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "<na>", "none", "null"}
# Bold type and footnote marks, in Markdown, LaTeX or plain text.
_MARKS = re.compile(
    r"[_^]\{[^{}]*\}|\^\\?\w+|\\(?:textbf|mathbf|underline|bf)|[*_{}$^†‡§¶¹²³\u2070-\u207f\u1d2c-\u1d6a]|^'"
)
_NUMBER = re.compile(
    r"(?P<sign>[+-]?) ?(?P<digits>\d{1,3}(?:[ ',.]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d*)?|[.,]\d+)"
    r"(?P<power>e[+-]?\d{1,3})? ?(?P<unit>[%kmb]?)"
    # A spread or an interval is dropped.
    r"(?: ?(?:(?:±|\+/?-|\\pm) ?[\d.,e-]+|[(\[][\d\s.,;%±+/e-]+[)\]]) ?(?P<percent_after>%?))?",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_POWERS = {"k": 3, "m": 6, "b": 9}


@dataclass(frozen=True)
class Number:
    digits: str  # with the marks between them as written
    scale: Decimal
    in_percent: bool

    @property
    def decimal_mark(self) -> str | None:
        """The one that it proves its column to use. `1,234` proves nothing, and `1,234,567` a point."""
        if grouped := _THOUSANDS.fullmatch(self.digits):
            return {",": ".", ".": ","}[grouped[1]] if grouped[2] else None
        return re.sub(r"\d", "", self.digits)[-1:] or None

    def value(self, decimal_mark: str | None = None) -> Decimal:
        """`decimal_mark` settles `1,234`, which is otherwise a little over 1."""
        mark = self.decimal_mark or decimal_mark
        whole, _, fraction = self.digits.partition(mark) if mark else (self.digits, "", "")
        if mark:
            whole, fraction = (re.sub(r"\D", "", part) for part in (whole, fraction))
        return Decimal(f"{whole}.{fraction}" if mark else whole.replace(",", ".")) * self.scale


def parse_number(text: str) -> Number | None:
    plain = unicodedata.normalize("NFKC", _MARKS.sub(" ", text)).replace("\\%", "%")
    found = _NUMBER.fullmatch(re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", " ".join(plain.split())))
    if not found:
        return None
    scale = Decimal(f"{found['sign']}1{found['power'] or ''}").scaleb(_POWERS.get(found["unit"].lower(), 0))
    return Number(re.sub("[ ']", "", found["digits"]), scale, "%" in (found["unit"], found["percent_after"]))


def shared_decimal_mark(numbers: Sequence[Number]) -> str | None:
    """The decimal mark of a column, where its numbers prove one and not the other."""
    marks = {number.decimal_mark for number in numbers} - {None}
    return marks.pop() if len(marks) == 1 else None
