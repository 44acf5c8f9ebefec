"""Which images belong together, by a column's cells or by the files' names."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rest_repro._errors import InputError
from rest_repro._spelling import Flag, advice
from rest_repro.inputs._cells import one_spelling
from rest_repro.inputs._image_set import ImageSet, counted, some

_AUGMENTED = re.compile(r"(.+?)\.rf\.[0-9a-z]{6,}", re.IGNORECASE)  # Roboflow's SOURCE_jpg.rf.HASH.jpg


def read_groups(cells: Sequence[str]) -> list[str]:
    """An image whose group is not given is a group of its own."""
    spelling = one_spelling(cells)
    return [spelling[cell] or f"(row {row + 1})" for row, cell in enumerate(cells)]


def grouped_by_pattern(images: ImageSet, pattern: str) -> ImageSet:
    """By the pattern's captures from each path, joined, or by its whole match if it has none."""
    if all(map(str.isdecimal, images.names)):
        raise InputError(
            f"{Flag('group_pattern')} needs file names, and these images have only numbers. Give groups."
        )
    try:
        matches = map(re.compile(pattern).search, images.names)
    except re.error as error:
        raise InputError(f"{Flag('group_pattern', pattern)} is not a regular expression: {error}.") from error
    cells = ["/".join(filter(None, match.groups() or [match[0]])) if match else "" for match in matches]
    if len(set(cells)) == 1:
        found = f"'{cells[0]}' from every path" if cells[0] else "nothing from any path"
        raise InputError(f"{Flag('group_pattern', pattern)} captures {found}, such as {images.names[0]}.")
    example = next(f"'{cell}' for {name}" for name, cell in zip(images.names, cells, strict=True) if cell)
    misses = ""
    if missed := [name for name, cell in zip(images.names, cells, strict=True) if not cell]:
        misses = f" It misses {counted(len(missed), 'file')} ({some(missed)}), each now a group of its own."
    note = advice("The groups are from {}, such as {}.{}", Flag("group_pattern"), example, misses)
    return _grouped(images, cells, note)


def grouped_by_source(images: ImageSet) -> ImageSet:
    """Where an export marks several augmented versions of one photograph."""
    matches = [_AUGMENTED.match(posixpath.basename(name)) for name in images.names]
    classes = images.annotations.classes or [0] * len(images)
    sources = [(match[1] if match else "", label) for match, label in zip(matches, classes, strict=True)]
    # Each class may have had a 1.jpg of its own.
    uses = Counter(source for source, _ in set(sources))
    cells = [source and (f"{source}/{label}" if uses[source] > 1 else source) for source, label in sources]
    repeated = [cell for cell, versions in Counter(filter(None, cells)).items() if versions > 1]
    if not repeated:
        return images
    note = advice(
        "Augmented versions are grouped by their source's name before '.rf.', such as {}. If that is "
        "wrong, pass {}.",
        min(repeated),
        Flag("group_column", "none"),
    )
    return _grouped(images, cells, note)


def _grouped(images: ImageSet, cells: Sequence[str], note: str) -> ImageSet:
    groups = [cell or f"(row {row + 1})" for row, cell in enumerate(cells)]
    known = replace(images.annotations, groups=groups)
    return replace(images, annotations=known, notes=[*images.notes, note])
