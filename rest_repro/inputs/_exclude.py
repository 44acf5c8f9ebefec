"""Leave out the files that the user excludes, and the masks that lie beside photographs."""

import fnmatch
import os
import random
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro.inputs._decode import has_few_colours
from rest_repro.inputs._image_set import counted, printable, some
from rest_repro.inputs._walk import without_extension

_MASK_WORDS = r"masks?|seg|segmentations?|segmentation(?:class|object)|gt|ground|truth|groundtruth|trimaps?"
_MASK_WORD = re.compile(rf"(?<![a-z])(?:{_MASK_WORDS}|annotations?|labels?)(?![a-z])")
_PROBES = 24
# Names of folders that only store images, or a share of them.
STORAGE = re.compile(r"(?:jpeg)?images?|imgs?|photos?|data|rgb|inputs?|parts?|batch|shard|chunk|fold")


def without_unwanted(files: Sequence[str], root: Path, globs: Sequence[str], notes: list[str]) -> list[str]:
    """The files, given from `root`, that no glob matches, or that one with a leading `!` matches."""
    unwanted = [glob for glob in globs if not glob.startswith("!")]
    if not unwanted:
        return list(files)
    excluded, spared = _matcher(_from(root, glob) for glob in unwanted), _spared(globs)
    kept = [file for file in files if not excluded(file) or spared(file)]
    if not kept:
        raise InputError(f"--exclude {some(unwanted)} leaves no image.")
    notes.append(f"--exclude {some(unwanted)} left out {counted(len(files) - len(kept), 'image')}.")
    return kept


def without_masks(files: Sequence[str], globs: Sequence[str], notes: list[str]) -> list[str]:
    """Files are masks when their path says so, or they are PNGs beside JPEGs, and most have a photograph."""
    jpegs = {without_extension(file) for file in files if file.lower().endswith((".jpg", ".jpeg"))}
    called = {file for file in files if _MASK_WORD.search(file.lower())}
    pngs = {file for file in files if file.lower().endswith(".png")}
    masks = {file for file in pngs if without_extension(file) in jpegs}
    if 2 * len(masks) < len(pngs):
        masks = set()
    if called:
        photographs = {_subject(file) for file in files if file not in called}
        paired = {file for file in called if _subject(file) in photographs}
        masks |= called if 2 * len(paired) >= len(called) else paired
    spared = _spared(globs)
    masks = {file for file in masks if not spared(file)}
    if masks:
        notes.append(
            f"Left out {counted(len(masks), 'mask')} named after a photograph, such as {some([min(masks)])}. "
            "If they are photographs too, pass --exclude '!*'."
        )
    return [file for file in files if file not in masks]


def unnamed_masks(files: Sequence[str], root: Path) -> list[str]:
    """A warning, if in a small sample one word of the path marks the files with few colours."""
    probes = sorted(random.Random(0).sample(files, min(len(files), _PROBES)))
    flat = [file for file in probes if has_few_colours(root / file)]
    others = [file.lower() for file in probes if file not in flat]
    if min(len(flat), len(others)) < 2:
        return []
    shared = set.intersection(*(set(re.findall(r"[\W_]?[^\W\d_]+", file.lower())) for file in flat))
    distinctive = [word for word in shared if not any(word in file for file in others)]
    return [
        f"Files such as {some(flat[:1])} have few colours, unlike the others. "
        f"If they are masks, pass --exclude '*{printable(word)}*'."
        for word in sorted(distinctive, key=lambda word: (-len(word), word))[:1]
    ]


def _subject(file: str) -> tuple[str, ...]:
    """The words that a photograph's path shares with its mask's."""
    words = re.findall(r"[^\W_]+", _MASK_WORD.sub("", without_extension(file).lower()))
    return tuple(word for word in words if not STORAGE.fullmatch(word))


def _spared(globs: Iterable[str]) -> Callable[[str], bool]:
    return _matcher(glob[1:] for glob in globs if glob.startswith("!"))


def _matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """A glob may match a file's name, a folder's name, or any run of the names in a path."""
    patterns = [fnmatch.translate(f"*/{glob.replace('**/', '').strip('/')}/*") for glob in globs]
    pattern = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)
    return lambda file: bool(pattern.match(f"/{file}/"))


def _from(root: Path, glob: str) -> str:
    """A glob that leads through `root`, as a shell completes it, from there on."""
    glob = glob.replace("\\", "/")
    whole, root = (Path(os.path.normpath(path.absolute())) for path in (Path(glob), root))
    return whole.relative_to(root).as_posix() if "/" in glob and whole.is_relative_to(root) else glob
