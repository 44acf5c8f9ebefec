"""Hashes of weight files, kept so that a warm run need not read them."""

import hashlib
import time
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._progress import progress
from rest_repro._store import remembered

# A second write within one tick of the file system's clock would leave the timestamps as they were.
SETTLED_NS = 2_000_000_000


def file_sha256(path: Path) -> str:
    """The hash of a file's content, read again only if the file may have changed."""
    try:
        status = path.stat()
        if abs(time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns)) < SETTLED_NS:
            return _hash(path)
        stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        return remembered(("sha256", str(path.resolve()), *stamp), lambda: _hash(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file, progress(f"Checking {path.name}", path.stat().st_size, "B") as bar:
        while block := file.read(1 << 22):
            digest.update(block)
            bar.update(len(block))
    return digest.hexdigest()
