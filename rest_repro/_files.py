"""Small tools for files: atomic writes, listings, which files are open, and hashes for keys."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

_ABANDONED_AFTER_S = 24 * 3600


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that appears at `path`, whole, only if the block ends normally."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(path.parent)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@cache  # once for each folder, which may hold many files
def _clear_abandoned(folder: Path) -> None:
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_S:
                partial.unlink()


def files_under(folder: Path) -> list[str]:
    found = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def is_own_output(path: Path) -> bool:
    """Whether stdout or stderr is redirected to this file."""
    return any(_is_same_file(path, descriptor) for descriptor in (1, 2))


def is_held_open(path: Path) -> bool:
    """Whether this command has the file open. On Linux, that includes the rest of a pipeline, as `tee`."""
    if is_own_output(path):
        return True
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            if os.getpgid(int(process.name)) == os.getpgrp() and any(
                _is_same_file(path, descriptor) for descriptor in (process / "fd").iterdir()
            ):
                return True
    return False


def _is_same_file(path: Path, other: Path | int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.stat(other))  # noqa: PTH116 (pathlib takes no descriptor)
    except OSError:
        return False


def digest_of(*values: object) -> str:
    """A stable SHA-256 of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_inside(path: Path | None, folder: Path | None) -> bool:
    """Whether both are given, and `path` is `folder` or lies below it, through links too."""
    return path is not None and folder is not None and path.resolve().is_relative_to(folder.resolve())
