"""The cache of finished cells, finished training runs, and the checkpoints of unfinished ones."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from rest_repro.extract import read_entry, write_entry


class TruthStore:
    def __init__(self, cache: Path) -> None:
        self._folder = cache / "truth"

    def read(self, key: str) -> dict[str, Any] | None:
        entry = read_entry(self._path(key, "result"), key)
        return entry[0] if entry else None

    def write(self, key: str, result: dict[str, Any]) -> None:
        """Keep a result, in place of the checkpoint that led to it."""
        write_entry(self._path(key, "result"), key, result)
        self._path(key, "checkpoint").unlink(missing_ok=True)

    def read_checkpoint(self, key: str) -> bytes | None:
        entry = read_entry(self._path(key, "checkpoint"), key)
        return entry[1]["state"].tobytes() if entry else None

    def write_checkpoint(self, key: str, state: bytes) -> None:
        write_entry(self._path(key, "checkpoint"), key, None, {"state": np.frombuffer(state, np.uint8)})

    @contextmanager
    def claim(self, key: str) -> Iterator[None]:
        """Make another job that wants the same result wait for it."""
        with ExitStack() as stack:
            # The lock only saves work, so a file system without locks goes on without it.
            with suppress(OSError, NotImplementedError):
                self._folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self._path(key, "lock")))
            yield

    def _path(self, key: str, kind: str) -> Path:
        return self._folder / f"{key[:32]}.{kind}"
