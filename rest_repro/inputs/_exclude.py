"""Leave out the files that the user excludes."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._spelling import Flag, advice
from rest_repro.inputs._image_set import counted


def without_unwanted(files: Sequence[str], root: Path, globs: Sequence[str], notes: list[str]) -> list[str]:
    """The files, given from `root`, that no glob matches, or that one with a leading `!` matches."""
    unwanted = [glob for glob in globs if not glob.startswith("!")]
    if not unwanted:
        return list(files)
    excluded, spared = _matcher(_from(root, glob) for glob in unwanted), spared_by(globs)
    kept = [file for file in files if not excluded(file) or spared(file)]
    if not kept:
        raise InputError(f"{Flag('exclude', *unwanted)} leaves no image.")
    notes.append(
        advice("{} left out {}.", Flag("exclude", *unwanted), counted(len(files) - len(kept), "image"))
    )
    return kept


def spared_by(globs: Iterable[str]) -> Callable[[str], bool]:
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
