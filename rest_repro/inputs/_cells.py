"""What the text of a column's cells can stand for: a name, a flag, a number or several tags."""

import contextlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "-1", "false", "no", "n", ""), False),
}
_DIGITS = r"(?:[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|\d+)(?:[{1}]\d*)?|[{1}]\d+"
_NUMBER = rf"[$€£]? ?([+-]?(?:{_DIGITS})(?:e[+-]?\d\d?)?) ?([%$€£]?)"
# By decimal mark. The other mark may group thousands.
_NUMBERS = {".": re.compile(_NUMBER.format(",", ".")), ",": re.compile(_NUMBER.format(".", ","))}


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-")


def plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", folded(heading))


def spelling_key(label: str) -> str:
    """The same for `Cat`, `cat` and `cat.`, or `1` and `1.0`. Single letters keep their case."""
    if len(label) == 1:
        return label
    return re.sub(r"(?<=.)[.,]0*$", "", " ".join(folded(label).split()))


def one_spelling(labels: Iterable[str]) -> dict[str, str]:
    """Maps each spelling of a label to the commonest."""
    counts = Counter(labels)
    spellings: dict[str, str] = {}
    ordered = sorted(counts, key=lambda label: (-counts[label], label))
    return {label: spellings.setdefault(spelling_key(label), label) for label in ordered}


def repeats(cells: Collection[str]) -> bool:
    """Whether these name kinds of images: not all alike, and not nearly all different, as remarks are."""
    return 1 < len(set(cells)) <= 0.8 * len(cells)


def flag_of(cell: str) -> bool | None:
    number = numbers_in([cell]).get(cell)
    return _FLAGS.get(folded(spelling_key(cell)) if number is None else f"{number:g}")


def numbers_in(cells: Collection[str]) -> dict[str, float]:
    """The cells that are numbers, by the one decimal mark that reads the most of them."""
    best: dict[str, float] = {}
    for mark, pattern in _NUMBERS.items():
        found = {cell: match for cell in cells if (match := pattern.fullmatch(folded(cell)))}
        if len(found) > len(best):
            best = {cell: _number(match, mark) for cell, match in found.items()}
        if len(best) == len(cells):
            break
    return best


def _number(match: re.Match[str], mark: str) -> float:
    digits = re.sub(rf"[^\de{mark}+-]", "", match[1]).replace(",", ".")
    return float(digits) / (100 if match[2] == "%" else 1)


def listed(cell: str) -> list[str] | None:
    """The items of a list as JSON, Python or NumPy print it, or None if the cell is no list."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return [str(item) for item in json.loads(cell)]
    return ["".join(item) for item in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""", cell[1:-1])]


def pieces(cell: str, separator: str) -> list[str]:
    return [piece.strip() for piece in cell.split(separator) if piece.strip()]


def tag_separator(cells: Collection[str], *, sure: bool) -> str | None:
    """What parts the tags in these distinct cells. Unless one is `sure` of tags, the cells must show it."""
    for separator in ";|, ":
        split = [pieces(cell, separator) for cell in cells]
        telling = sure or separator in ";|"
        if any(len(tags) > 1 for tags in split) and (telling or _recombine(split, words=separator == " ")):
            return separator
    return None


def _recombine(cells: list[list[str]], *, words: bool) -> bool:
    """Names hold commas and spaces too, but names of a few pieces do not mix them in many ways."""
    mixtures = Counter(frozenset(tags) for tags in cells)
    vocabulary = len(frozenset().union(*mixtures))
    # Words make names such as `red shirt` and `blue dress`, so of those more is asked.
    mixed = len(cells) > vocabulary and len(set(map(len, cells))) > 1 if words else len(cells) >= vocabulary
    return mixed or len(mixtures) < len(set(map(tuple, cells)))  # or the same pieces in another order
