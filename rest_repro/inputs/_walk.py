"""List the image files under a folder, and count what is ignored."""

import errno
import os
import posixpath
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from rest_repro._errors import FatalError, InputError
from rest_repro._progress import progress
from rest_repro.inputs._decode import IMAGE_EXTENSIONS
from rest_repro.inputs._image_set import counted, some

MAX_DEPTH = 100
MAX_ENTRIES = 5_000_000
REMEDY = "Check the folder and its drive, then run again."
_DISK_ERRORS = {errno.EIO, errno.ENODEV, errno.ENXIO, errno.ENOTCONN, errno.ESTALE, errno.EHOSTDOWN}
_SYSTEM_NAMES = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def is_disk_failure(error: BaseException | None) -> bool:
    """Whether a drive or a network share is at fault, and not one file."""
    return isinstance(error, OSError) and error.errno in _DISK_ERRORS


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _SYSTEM_NAMES


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS)


def without_extension(name: str) -> str:
    """An image's name without its ending. Any other name may hold dots of its own."""
    return name.rpartition(".")[0] if is_image_name(name) else name


def holds_images(folder: Path) -> bool:
    return folder.is_dir() and bool(walk(folder, first_only=True).images)


@dataclass
class Listing:
    """Sorted relative paths with forward slashes, and counts of all else that was seen."""

    images: list[str] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)  # all other files
    ignored: Counter[str] = field(default_factory=Counter)

    def notes(self) -> list[str]:
        parts = [counted(count, kind) for kind, count in sorted(self.ignored.items())]
        if self.documents:
            found = Counter(posixpath.splitext(name)[1].lower() or "no extension" for name in self.documents)
            extensions = some(extension for extension, _ in found.most_common())
            parts.append(f"{counted(len(self.documents), 'other file')} ({extensions})")
        return [f"Ignored {', '.join(parts)}."] if parts else []


def walk(root: Path, *, first_only: bool = False) -> Listing:
    """Follows links, but enters each real folder once, under its own name where it has one."""
    listing, listed = Listing(), 0
    seen: set[Path] = set()
    above = set(root.resolve().parents)
    pending = deque([""])
    with progress(f"Listing {root.name}", None, "file") as bar:
        while pending and not (first_only and listing.images):
            prefix = pending.popleft()
            real = (root / prefix).resolve()
            if real in seen or real in above:
                listing.ignored["link loop"] += 1
                continue
            seen.add(real)
            try:
                with os.scandir(real) as found:
                    entries = sorted(islice(found, MAX_ENTRIES + 1), key=lambda entry: entry.name)
            except OSError as error:
                if is_disk_failure(error) or (prefix and isinstance(error, FileNotFoundError)):
                    raise FatalError(f"Cannot list {root / prefix}: {error.strerror}. {REMEDY}") from error
                if not prefix:
                    raise InputError(f"Cannot list {root}: {error.strerror}. Check the path.") from error
                listing.ignored["unreadable folder"] += 1
                continue
            listed += len(entries)
            if prefix.count("/") > MAX_DEPTH or listed > MAX_ENTRIES:
                raise InputError(
                    f"{root / prefix.partition('/')[0]} is past the limit of {MAX_DEPTH} levels of folders "
                    f"or {MAX_ENTRIES:,} files. Give a folder further down, or a table of the images to use."
                )
            if not entries and prefix:
                listing.ignored["empty folder"] += 1
            for entry in entries:
                name = prefix + entry.name
                if is_hidden(entry.name):
                    listing.ignored["hidden item"] += 1
                elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (never raises)
                    listing.ignored["broken link"] += 1
                elif entry.is_dir():  # Links wait until every real folder is done.
                    (pending.append if entry.is_symlink() else pending.appendleft)(f"{name}/")
                else:
                    (listing.images if is_image_name(name) and entry.is_file() else listing.documents).append(
                        name
                    )
            bar.update(len(entries))
    listing.images.sort()
    listing.documents.sort()
    return listing
