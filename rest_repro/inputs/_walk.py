"""List the image files under a folder, and count what is passed over."""

import errno
import os
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path

from rest_repro._errors import FatalError, InputError
from rest_repro._progress import progress
from rest_repro.inputs._decode import IMAGE_EXTENSIONS
from rest_repro.inputs._image_set import counted, some

REMEDY = "Check the folder and its drive, then run again."
_DISK_ERRORS = {errno.EIO, errno.ENODEV, errno.ENXIO, errno.ENOTCONN, errno.ESTALE, errno.EHOSTDOWN}
_SYSTEM_NAMES = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def is_disk_failure(error: BaseException | None) -> bool:
    """Whether a drive or a network share is at fault, and not one file."""
    return isinstance(error, OSError) and error.errno in _DISK_ERRORS


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_NAMES


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS)


def holds_images(folder: Path) -> bool:
    """Whether there is an image anywhere below. Stops at the first."""
    for _, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not is_hidden(name)]
        if any(is_image_name(name) and not is_hidden(name) for name in files):
            return True
    # Only the full walk follows links safely.
    return folder.is_dir() and bool(walk(folder).images)


@dataclass
class Listing:
    """Sorted relative paths with forward slashes, and counts of all else that was seen."""

    images: list[str] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    other_extensions: Counter[str] = field(default_factory=Counter)

    def notes(self) -> list[str]:
        parts = [counted(count, kind) for kind, count in sorted(self.passed_over.items())]
        if self.other_extensions:
            extensions = some(
                extension or "no extension" for extension, _ in self.other_extensions.most_common()
            )
            parts.append(f"{counted(self.other_extensions.total(), 'other file')} ({extensions})")
        return [f"Passed over {', '.join(parts)}."] if parts else []


def walk(root: Path) -> Listing:
    """Follows links, but enters each real folder once, under its own name where it has one."""
    listing = Listing()
    seen: set[Path] = set()
    above = set(root.resolve().parents)
    pending = deque([""])
    with progress(f"Listing {root.name}", None, "file") as bar:
        while pending:
            prefix = pending.popleft()
            real = (root / prefix).resolve()
            if real in seen or real in above:
                listing.passed_over["link loop"] += 1
                continue
            seen.add(real)
            try:
                with os.scandir(real) as found:
                    entries = sorted(found, key=lambda entry: entry.name)
            except OSError as error:
                if is_disk_failure(error) or (prefix and isinstance(error, FileNotFoundError)):
                    raise FatalError(f"Cannot list {root / prefix}: {error.strerror}. {REMEDY}") from error
                if not prefix:
                    raise InputError(f"Cannot list {root}: {error.strerror}. Check the path.") from error
                listing.passed_over["unreadable folder"] += 1
                continue
            if not entries and prefix:
                listing.passed_over["empty folder"] += 1
            for entry in entries:
                if _sort_entry(entry, prefix, listing):
                    # Links wait until every real folder is done.
                    (pending.append if entry.is_symlink() else pending.appendleft)(f"{prefix}{entry.name}/")
            bar.update(len(entries))
    listing.images.sort()
    return listing


def _sort_entry(entry: os.DirEntry[str], prefix: str, listing: Listing) -> bool:
    """File an entry in the listing, or return True if it is a folder to enter."""
    if is_hidden(entry.name):
        listing.passed_over["hidden item"] += 1
        return False
    try:
        if entry.is_dir():
            return True
        regular = entry.is_file()
    except OSError:  # a link to itself
        regular = False
    if regular and is_image_name(entry.name):
        listing.images.append(prefix + entry.name)
    elif not regular and entry.is_symlink():
        listing.passed_over["broken link"] += 1
    else:
        listing.other_extensions[Path(entry.name).suffix.lower()] += 1
    return False
