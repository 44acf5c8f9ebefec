"""One cache file: a JSON header and some arrays in a ZIP archive, whose checksums expose any damage."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rest_repro._errors import RestError
from rest_repro._files import atomic_write

_HEADER = "header.json"


def write_entry(path: Path, key: str, header: Any, arrays: Mapping[str, np.ndarray] | None = None) -> None:
    arrays = arrays or {}
    try:
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_HEADER, json.dumps({"key": key, "arrays": list(arrays), "header": header}))
            for name, array in arrays.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    except OSError as error:
        raise RestError(
            f"Cannot write to the cache ({error.strerror}): {path.parent}. Free some space, or move the "
            "cache with REST_REPRO_CACHE. Finished work is kept."
        ) from error


def read_entry(
    path: Path, key: str, names: Iterable[str] | None = None
) -> tuple[Any, dict[str, np.ndarray]] | None:
    """The header and the named arrays (default: all), or None if the file is absent, damaged or another's."""
    try:
        with zipfile.ZipFile(path) as archive:
            stored = json.loads(archive.read(_HEADER))
            if stored["key"] == key:
                # `read` checks the whole member; np.load on an open member may stop short of the checksum.
                return stored["header"], {
                    name: np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                    for name in (stored["arrays"] if names is None else names)
                }
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except MemoryError:
        raise
    except Exception:  # a damaged archive can raise nearly anything
        pass
    with suppress(OSError):
        path.unlink()
    return None
