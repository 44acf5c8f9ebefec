"""The cache of finished cells, finished training runs, and the checkpoints of unfinished ones."""

from pathlib import Path
from typing import Any

import numpy as np

from rest_repro._store import Store


class TruthStore:
    def __init__(self, cache: Path) -> None:
        self._store = Store("truth", cache)
        self.claim = self._store.claim

    def read(self, key: str) -> dict[str, Any] | None:
        entry = self._store.read(key)
        return entry.header if entry else None

    def write(self, key: str, result: dict[str, Any]) -> None:
        """Keep a result, in place of the checkpoint that led to it."""
        self._store.write(key, result)
        self._store.delete(f"{key}-checkpoint")

    def read_checkpoint(self, key: str) -> bytes | None:
        entry = self._store.read(f"{key}-checkpoint")
        return entry.arrays["state"].tobytes() if entry else None

    def write_checkpoint(self, key: str, state: bytes) -> None:
        self._store.write(f"{key}-checkpoint", None, {"state": np.frombuffer(state, np.uint8)})
