"""What the text of a column's cells can stand for: a name, a flag, a number or several labels."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable

from rest_repro._cells import folded, parse_number

_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "-1", "false", "no", "n", ""), False),
}
_LARGEST = 1e100  # beyond this, a cell such as 12e345 is a hexadecimal name
_CURRENCY = re.compile(r"^[$€£] ?|(?<!%) ?[$€£]$")


def spelling_key(label: str) -> str:
    """The same for `Cat`, `cat` and `cat.`, or `1` and `1.0`, but not for `1,000`, or `A` and `a`."""
    if len(label) == 1:
        return label
    return re.sub(r"(?<=.)[.,](?!000$)0*$", "", " ".join(folded(label).split()))


def one_spelling(labels: Iterable[str]) -> dict[str, str]:
    """Maps each spelling of a label to the commonest."""
    counts = Counter(labels)
    spellings: dict[str, str] = {}
    ordered = sorted(counts, key=lambda label: (-counts[label], label))
    return {label: spellings.setdefault(spelling_key(label), label) for label in ordered}


def is_categorical(cells: Collection[str]) -> bool:
    """Whether these name kinds of images: not all alike, and not nearly all different, as remarks are."""
    return 1 < len(set(cells)) <= 0.8 * len(cells)


def flag_of(cell: str) -> bool | None:
    number = numbers_in([cell]).get(cell)
    return _FLAGS.get(folded(spelling_key(cell)) if number is None else f"{number:g}")


def numbers_in(cells: Collection[str]) -> dict[str, float]:
    """The cells that are numbers, by the one decimal mark that reads the most of them."""
    numbers = {cell: number for cell in cells if (number := parse_number(_CURRENCY.sub("", folded(cell))))}
    mark = max(".,", key=lambda mark: sum(mark in number.readings for number in numbers.values()))
    values = {
        cell: float(number.readings[mark]) / (100 if number.in_percent else 1)
        for cell, number in numbers.items()
        if mark in number.readings
    }
    return {cell: value for cell, value in values.items() if abs(value) < _LARGEST}


def listed(cell: str) -> list[str] | None:
    """The items of a list as JSON, Python or NumPy print it, or None if the cell is no list."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return [str(item) for item in json.loads(cell)]
    return ["".join(item) for item in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""", cell[1:-1])]


def pieces(cell: str, separator: str) -> list[str]:
    return [piece.strip() for piece in cell.split(separator) if piece.strip()]


def label_separator(cells: Collection[str], *, is_multilabel: bool) -> str | None:
    """The separator in these distinct cells. Unless the task is known, the cells must show it."""
    for separator in ";|, ":
        split = [pieces(cell, separator) for cell in cells]
        is_certain = is_multilabel or separator in ";|"
        if max(map(len, split)) > 1 and (is_certain or _recombine(split, words=separator == " ")):
            return separator
    return None


def _recombine(cells: list[list[str]], *, words: bool) -> bool:
    """Names hold commas and spaces too, but names of a few pieces do not mix them in many ways."""
    mixtures = Counter(frozenset(labels) for labels in cells)
    vocabulary = len(frozenset().union(*mixtures))
    # Words make names such as `red shirt` and `blue dress`, so they need more evidence.
    mixed = len(cells) > vocabulary and len(set(map(len, cells))) > 1 if words else len(cells) >= vocabulary
    return mixed or len(mixtures) < len(set(map(tuple, cells)))  # or the same pieces in another order
