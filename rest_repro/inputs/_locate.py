"""Find the files that a table lists."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._spelling import Flag
from rest_repro.inputs._exclude import without_unwanted
from rest_repro.inputs._file_names import home_of, slashed, split_in
from rest_repro.inputs._image_set import some
from rest_repro.inputs._masks import without_masks
from rest_repro.inputs._splits import split_of
from rest_repro.inputs._walk import is_image_name, walk, without_extension

_IMPLIED_EXTENSIONS = (".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".tif")
_PROBES = 100


def locate(
    cells: Sequence[str], table: Path, splits: Sequence[str] | None, exclude: Sequence[str], notes: list[str]
) -> tuple[Path, list[str]]:
    """The folder from which the paths start, and each cell's file, or "" where there is none."""
    beside, home = table.absolute().parent, home_of(table)
    probes = cells[:: max(1, len(cells) // _PROBES)]
    bases = (beside, Path.cwd(), beside.parent)
    hits = {base: sum(bool(_file(base, cell)) for cell in probes) for base in bases}
    base = next((base for base in hits if 2 * hits[base] >= len(probes)), None)
    if base is None:
        images = without_masks(without_unwanted(walk(home).images, home, exclude, []), home, exclude, [])
        found = match_tails(cells, images, splits or [split_in(table.stem) or table.stem] * len(cells))
        base = max(hits, key=hits.__getitem__)
        if sum(map(bool, found)) * len(probes) > hits[base] * len(cells):
            folders = sorted({posixpath.dirname(f"{home.name}/{file}") for file in found if file})
            notes.append(f"Found the files by their names, in {some(folders)}.")
            return home, found
    return base, [_file(base, cell) for cell in cells]


def _file(base: Path, cell: str) -> str:
    """The file that a cell means, in either Unicode form and with or without its extension."""
    # pathlib raises on an overlong name and on one such as ~draft.jpg.
    path = os.path.expanduser(slashed(cell))  # noqa: PTH111
    # A backslash may be part of a name, or stand in our own tables for a byte that is not UTF-8.
    literal = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), cell)
    for spelling in (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path), literal):
        for extension in ("",) if is_image_name(cell) else ("", *_IMPLIED_EXTENSIONS):
            if os.path.isfile(os.path.join(base, spelling + extension)):  # noqa: PTH113, PTH118
                return spelling + extension
    return ""


def match_tails(cells: Sequence[str], images: Sequence[str], folder_hints: Sequence[str]) -> list[str]:
    """For each cell, the image whose path ends most like it. A hint is a likely name of its folder."""
    present = set(images)
    cells = [cell if cell in present else slashed(cell) for cell in cells]
    if present.issuperset(cells):
        return list(cells)
    tails_of = {cell: _tails(cell) for cell in cells}
    by_tail, longest = defaultdict(list), max(map(len, tails_of.values()))
    for image in images:
        for tail in _tails(image, longest):
            by_tail[tail].append(image)
    # A tail that two cells share could hand one of them the other's file.
    claims = Counter(tail for tails in tails_of.values() for tail in tails)

    def match(cell: str, folder_hint: str) -> str:
        if cell in present:
            return cell
        whole, *shorter = tails_of[cell]
        tails = [whole, *(tail for tail in shorter if claims[tail] == 1)]
        found = next((by_tail[tail] for tail in tails if tail in by_tail), [])
        if len(found) > 1:
            found = [image for image in found if image.endswith(posixpath.basename(cell))] or found
            found = [image for image in found if _lies_in(image, folder_hint)] or found
        if len(found) > 1:
            raise InputError(
                f"{cell} could be any of {some(found)}. Leave the others out with {Flag('exclude')}."
            )
        return found[0] if found else ""

    return list(map(match, cells, folder_hints))


def _tails(path: str, longest: int = 0) -> list[str]:
    """The ends of a path, from the whole of it, or that of `longest` names, down to the file's name."""
    parts = unicodedata.normalize("NFC", without_extension(slashed(path))).casefold().split("/")[-longest:]
    if parts[-1].isdecimal():  # A spreadsheet drops leading zeros.
        parts[-1] = parts[-1].lstrip("0")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _lies_in(image: str, hint: str) -> bool:
    return (split_of(hint) or hint) in (split_of(name) or name for name in image.split("/")[:-1])
