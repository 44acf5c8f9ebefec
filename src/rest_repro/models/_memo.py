"""Answers that are slow to work out and rarely change, kept so that a warm run needs no torch."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError
from rest_repro._files import atomic_write, cache_root, digest_of
from rest_repro._progress import progress

# A second write within one tick of the file system's clock would leave the timestamps as they were.
SETTLED_NS = 2_000_000_000


def remembered(key: tuple[object, ...], compute: Callable[[], Any]) -> Any:
    """The JSON value stored under `key`. A missing, damaged or unwritable memo only costs time."""
    path = cache_root() / "fingerprints" / f"{digest_of(*key)}.json"
    with suppress(OSError, ValueError, TypeError):
        checksum, value = json.loads(path.read_bytes())
        if checksum == digest_of(key, value):
            return value
    value = compute()
    if value is not None:
        with suppress(OSError), atomic_write(path) as file:
            file.write(json.dumps([digest_of(key, value), value]).encode())
    return value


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
