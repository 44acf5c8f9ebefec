"""Find the masks that lie among photographs. A name makes a file a suspect, and its pixels decide."""

import posixpath
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rest_repro._spelling import Flag, advice
from rest_repro.inputs._decode import MAX_PIXELS, main_colours
from rest_repro.inputs._exclude import spared_by
from rest_repro.inputs._file_names import STORAGE
from rest_repro.inputs._image_set import counted, printable, some
from rest_repro.inputs._walk import without_extension

_WORDS = r"masks?|seg|segmentations?|segmentation(?:class|object)|gt|ground|truth|groundtruth|trimaps?"
_MASK_WORD = re.compile(rf"(?<![a-z])(?:{_WORDS}|annotations?|labels?)(?![a-z])")
_JPEG = (".jpg", ".jpeg")
_PAIRS, _PROBES, _PROBED_PIXELS = 3, 24, 10_000_000


def without_masks(files: Sequence[str], root: Path, globs: Sequence[str], notes: list[str]) -> list[str]:
    """Masks are named after a photograph, and have far fewer colours than it has."""
    words = {file: _MASK_WORD.findall(file.lower()) for file in files}
    subject = _subject if any(words.values()) else without_extension
    photographs: dict[str, str] = {}
    # Files that are named alike stand or fall together, so that only a few are decoded.
    kinds = defaultdict(list)
    for file in sorted(files, key=lambda file: (len(words[file]), not file.lower().endswith(_JPEG))):
        photograph = photographs.setdefault(subject(file), file)
        if words[file] or photograph != file:
            name = posixpath.basename(file).lower()
            kinds[*words[file], bool(_MASK_WORD.search(name)), name[-4:]].append((file, photograph))
    masks, spared = set(), spared_by(globs)
    for (*_, in_name, _), kind in kinds.items():
        pairs = [(file, photograph) for file, photograph in kind if file != photograph and not spared(file)]
        probes, paired = random.Random(0).sample(pairs, min(len(pairs), _PAIRS)), 2 * len(pairs) >= len(kind)
        if 2 * sum(_is_mask(root / file, root / photograph) for file, photograph in probes) > len(probes):
            masks |= {file for file, _ in (kind if paired else pairs) if not spared(file)}
        elif in_name and paired:
            notes.append(
                advice(
                    "Kept files such as {}. If they are masks, pass {}.", some([pairs[0][0]]), Flag("exclude")
                )
            )
    if masks:
        notes.append(
            advice(
                "Left out {} with few colours and the name of a photograph, such as {}. If they are "
                "photographs too, pass {}.",
                counted(len(masks), "mask"),
                some([min(masks)]),
                Flag("exclude", "!*"),
            )
        )
    return [file for file in files if file not in masks]


def _is_mask(file: Path, photograph: Path) -> bool:
    colours = main_colours(file, MAX_PIXELS)
    return colours <= 32 and 4 * colours <= main_colours(photograph, MAX_PIXELS)


def _subject(file: str) -> str:
    """The words that a photograph's path shares with its mask's."""
    words = re.findall(r"[^\W_]+", _MASK_WORD.sub("", without_extension(file).lower()))
    return " ".join(word for word in words if not STORAGE.fullmatch(word))


def unnamed_masks(files: Sequence[str], root: Path) -> list[str]:
    """A warning, if in a small sample one word of the path marks the files with few colours."""
    probes = sorted(random.Random(0).sample(files, min(len(files), _PROBES)))
    lossless = [file for file in probes if not file.lower().endswith(_JPEG)]
    flat = [file for file in lossless if main_colours(root / file, _PROBED_PIXELS) <= 16]
    others = [file.lower() for file in probes if file not in flat]
    if min(len(flat), len(others)) < 2:
        return []
    shared = set.intersection(*(set(re.findall(r"[\W_]?[^\W\d_]+", file.lower())) for file in flat))
    distinctive = [word for word in shared if not any(word in file for file in others)]
    return [
        advice(
            "Files such as {} have few colours, unlike the others. If they are masks, pass {}.",
            some(flat[:1]),
            Flag("exclude", f"*{printable(word)}*"),
        )
        for word in sorted(distinctive, key=lambda word: (-len(word), word))[:1]
    ]
