"""Numbers as papers print them: in bold, with a footnote mark, a spread, or a suffix for millions."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from rest_repro._cells import Number, parse_number

MISSING = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "<na>", "none", "null"}
# Bold type and footnote marks, in Markdown, LaTeX or plain text.
_MARKS = re.compile(
    r"[_^]\{[^{}]*\}|\^\\?\w+|\\(?:textbf|mathbf|underline|bf)|[*_{}$^†‡§¶¹²³\u2070-\u207f\u1d2c-\u1d6a]|^'"
)
_PRINTED = re.compile(
    r"(?P<number>.*?[\d.,](?: ?%)?) ?(?P<suffix>[kmb]?)"
    # A spread or an interval is dropped.
    r"(?: ?(?:(?:±|\+/?-|\\pm) ?[\d.,e-]+|[(\[][\d\s.,;%±+/e-]+[)\]]) ?(?P<percent>%?))?",
    re.IGNORECASE,
)
_POWERS = {"": 0, "k": 3, "m": 6, "b": 9}


def printed_number(text: str) -> Number | None:
    plain = unicodedata.normalize("NFKC", _MARKS.sub(" ", text)).replace("\\%", "%")
    found = _PRINTED.fullmatch(re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", " ".join(plain.split())))
    if not found or not (number := parse_number(found["number"])):
        return None
    power = _POWERS[found["suffix"].lower()]
    readings = {mark: value.scaleb(power) for mark, value in number.readings.items()}
    return replace(number, readings=readings, in_percent=number.in_percent or bool(found["percent"]))


def shared_decimal_mark(numbers: Sequence[Number]) -> str | None:
    """The decimal mark of a column, where its numbers prove one and not the other."""
    marks = {mark for number in numbers if len(number.readings) == 1 for mark in number.readings}
    return marks.pop() if len(marks) == 1 else None
