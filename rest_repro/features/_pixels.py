"""Resized pixels, kept on disk for the length of a run so that models of one geometry decode once."""

import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import Geometry, LazyImage
from rest_repro.inputs import fit

# Past this size, or this share of the free disk, images are decoded again and not stored.
PIXEL_FILE_BYTES = 2_000_000_000
_DISK_SHARE = 0.25


class PixelStore:
    """Safe to use from several threads. The file has no name, so even a kill leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self.keeping = False  # set while a later model will read the same pixels
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._offsets: dict[tuple[str, Geometry], int] = {}
        self._end = 0
        self._limit = 0.0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._limit = min(PIXEL_FILE_BYTES, _DISK_SHARE * shutil.disk_usage(self._folder).free)
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()
            self._file = None
        self._offsets.clear()

    def get(self, image: LazyImage, geometry: Geometry) -> NDArray[np.uint8]:
        key = (image.digest, geometry)
        height, width = geometry.size
        with self._lock:
            if self._file and key in self._offsets:
                self._file.seek(self._offsets[key])
                return np.frombuffer(self._file.read(height * width * 3), np.uint8).reshape(height, width, 3)
        pixels = fit(image.decode(), geometry)
        with self._lock, suppress(OSError):
            if self.keeping and self._file and self._end + pixels.nbytes <= self._limit:
                self._file.seek(self._end)
                if self._file.write(pixels.tobytes()) == pixels.nbytes:
                    self._offsets[key] = self._end
                    self._end += pixels.nbytes
        return pixels
