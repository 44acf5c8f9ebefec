"""The cache: one store for all that can be computed again, and one folder for downloads.

The cache's root may hold the user's own files, so this program writes and deletes only in two folders there
that bear its name.
"""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
from filelock import FileLock

from rest_repro._errors import FatalError
from rest_repro._files import atomic_write, digest_of

_STORE, _DOWNLOADS = "rest_repro-store", "rest_repro-downloads"
_HEADER = "header.json"


def cache_root() -> Path:
    chosen = os.environ.get("REST_REPRO_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("rest_repro")


def downloads_folder(part: str) -> Path:
    """Where this program puts the `weights` or the `datasets` that it downloads."""
    return cache_root() / _DOWNLOADS / part


def is_cleared_with_cache(path: Path) -> bool:
    """Whether `--clear-cache all` would delete this path, or a link on the way to it."""
    cleared = [os.path.realpath(cache_root() / name) for name in (_STORE, _DOWNLOADS)]
    named = Path(os.path.normpath(path.absolute()))
    steps = [Path(os.path.realpath(step)) for step in (path, *named.parents)]
    return any(step.is_relative_to(folder) for step in steps for folder in cleared)


class Entry(NamedTuple):
    header: Any  # JSON
    arrays: dict[str, np.ndarray]


class Store:
    """Entries by key, in one part of the store. Each is a ZIP archive, whose checksums expose any damage.

    An entry appears whole or not at all, so any number of processes may share a store.
    """

    def __init__(self, part: str, cache: Path | None = None) -> None:
        self._part = part
        self.folder = (cache or cache_root()) / _STORE / part

    def stored_keys(self) -> set[str]:
        return {path.stem for path in self.folder.glob("*.entry")}

    def read(self, key: str, arrays: Iterable[str] | None = None) -> Entry | None:
        """The header and the named arrays (default: all), or None if the entry is absent or damaged."""
        try:
            with zipfile.ZipFile(self._path(key)) as archive:
                stored = json.loads(archive.read(_HEADER))
                if stored["key"] == [self._part, key]:
                    # `read` checks the whole member; np.load on an open one may stop short of the checksum.
                    loaded = {
                        name: np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                        for name in (stored["arrays"] if arrays is None else arrays)
                    }
                    return Entry(stored["header"], loaded)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        except MemoryError:
            raise
        except Exception:  # a damaged archive can raise nearly anything
            pass
        self.delete(key)
        return None

    def write(self, key: str, header: Any, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        arrays = arrays or {}
        stored = {"key": [self._part, key], "arrays": list(arrays), "header": header}
        try:
            with atomic_write(self._path(key)) as file, zipfile.ZipFile(file, "w") as archive:
                archive.writestr(_HEADER, json.dumps(stored))
                for name, array in arrays.items():
                    with archive.open(name, "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
        except OSError as error:
            raise FatalError(
                f"Cannot write to the cache ({error.strerror}): {self.folder}. Set REST_REPRO_CACHE to a "
                "folder that has room and may be written to. Finished work is kept."
            ) from error

    def offer(self, key: str, header: Any, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        """Write an entry that only saves time, so that a full or read-only cache stops nothing."""
        with suppress(FatalError):
            self.write(key, header, arrays)

    def delete(self, key: str) -> None:
        with suppress(OSError):
            self._path(key).unlink()

    @contextmanager
    def claim(self, key: str) -> Iterator[None]:
        """Make another run that wants the same work wait for it."""
        with ExitStack() as stack:
            # The lock only saves work, so a file system without locks goes on without it.
            with suppress(OSError, NotImplementedError):
                self.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / f".{key}.lock"))
            yield

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.entry"


def remembered(question: tuple[object, ...], compute: Callable[[], Any]) -> Any:
    """A small JSON value that is slow to work out. None is never kept."""
    store, key = Store("facts"), digest_of(*question)
    if entry := store.read(key):
        return entry.header
    value = compute()
    if value is not None:
        store.offer(key, value)
    return value


def cache_usage() -> dict[str, int]:
    """Bytes in each part of the store and of the downloads."""
    parts = [part for name in (_STORE, _DOWNLOADS) for part in sorted((cache_root() / name).glob("*"))]
    return {part.name: folder_size(part) for part in parts}


def clear_cache(*, downloads: bool) -> int:
    """Delete what can be computed again, and the downloads too if asked. Returns the bytes freed."""
    freed = 0
    for name in (_STORE, _DOWNLOADS) if downloads else (_STORE,):
        if (folder := cache_root() / name).exists():
            freed += folder_size(folder)
            shutil.rmtree(folder)
    return freed


def folder_size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # another run may be renaming its files
            total += path.stat().st_size if path.is_file() else 0
    return total
