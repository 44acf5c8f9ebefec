"""The cached features of one model. Rows are found by image content, so samples and targets share them."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
import numpy as np

from rest_repro._errors import FatalError
from rest_repro._files import digest_of
from rest_repro._records import Features, LinearHead, ModelCard
from rest_repro._store import Entry, Store


class FeatureShards:
    """Shards are only ever added or emptied whole, so any number of writers may work at once.

    An emptied shard keeps its header, which still shows that its images can be read, and what they cost.
    """

    def __init__(self, cache: Path, key: str) -> None:
        self._store = Store(f"features/{key}", cache)
        self.beside = Store(f"models/{key}", cache)  # what else is known of the model
        self._headers: dict[str, dict] = {}  # by shard
        self._rows: dict[str, tuple[str, int]] = {}  # by image digest: the shard, and the row in it
        self._evicted: dict[str, str] = {}  # by image digest: an emptied shard
        self._written: set[str] = set()

    def read_card(self) -> ModelCard | None:
        entry = self.beside.read("card")
        return entry and msgspec.convert(entry.header, ModelCard)

    def write_card(self, card: ModelCard) -> None:
        self.beside.offer("card", msgspec.to_builtins(card))

    def claim(self, digests: Sequence[str]) -> AbstractContextManager[None]:
        """Make another run that wants the same images wait, so that a parallel sweep extracts them once."""
        return self._store.claim(digest_of(digests))

    def missing(self, digests: Sequence[str], *, or_evicted: bool = False) -> set[str]:
        for shard in sorted(self._store.stored_keys() - self._headers.keys()):
            if entry := self._store.read(shard, arrays=()):
                self._index(shard, entry.header)
        absent = {digest for digest in digests if digest not in self._rows}
        return absent if or_evicted else absent - self._evicted.keys()

    def add(self, digests: Sequence[str], features: Features, seconds: float, device: str) -> None:
        shard = uuid.uuid4().hex
        header = {"digests": list(digests), "seconds": seconds, "device": device}
        self._store.write(shard, header, features.arrays())
        self._index(shard, header)
        self._written.add(shard)

    def read(self, digests: Sequence[str], head: Callable[[], LinearHead | None]) -> Features | None:
        """The rows in the order asked for, or None if a shard is damaged or empty; `missing` then names them.

        `head` gives the logits that a shard lacks.
        """
        wanted: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for position, digest in enumerate(digests):
            if digest not in self._rows:
                return None
            shard, row = self._rows[digest]
            wanted[shard].append((position, row))
        gathered: dict[str, np.ndarray] = {}
        for shard, pairs in wanted.items():
            if (entry := self._read_shard(shard)) is None:
                return None
            positions, rows = np.array(pairs).T
            arrays = {name: array[rows] for name, array in entry.arrays.items()}
            if "logits" not in arrays and (classifier := head()):
                arrays["logits"] = classifier.outputs(arrays["penultimate"])
            for name, array in arrays.items():
                if name not in gathered:
                    gathered[name] = np.empty((len(digests), array.shape[1]), np.float32)
                gathered[name][positions] = array
        return Features(gathered["penultimate"], gathered.get("logits"))

    def verify(self, digests: Sequence[str]) -> bool:
        """Whether these rows' shards are sound. `missing` then names the rows of those that are not."""
        shards = {self._rows[digest][0] for digest in digests}
        damaged = [shard for shard in shards if self._read_shard(shard) is None]
        return not damaged

    def evict(self, digests: Sequence[str]) -> None:
        """Empty the shards that hold no other images than these."""
        self.missing(())
        unwanted = set(digests)
        for shard, header in self._headers.items():
            if not header.get("evicted") and unwanted.issuperset(header["digests"]):
                self._store.offer(shard, header | {"evicted": True})

    def cost(self, digests: Sequence[str]) -> tuple[float, list[str]]:
        """The network time that these rows took when they were extracted, and on which devices."""
        shards = (self._rows[one][0] if one in self._rows else self._evicted[one] for one in digests)
        headers = [self._headers[shard] for shard in shards]
        seconds = sum(header["seconds"] / len(header["digests"]) for header in headers)
        return seconds, sorted({header["device"] for header in headers})

    def _read_shard(self, shard: str) -> Entry | None:
        entry = self._store.read(shard)
        if entry is None and shard in self._written:  # extracting again might never end
            raise FatalError(
                f"A file just written to {self._store.folder} cannot be read back. Run again, and if "
                "this repeats, move the cache with REST_REPRO_CACHE."
            )
        if entry is None or not entry.arrays:
            self._forget(shard)
            return None
        return entry

    def _index(self, shard: str, header: dict) -> None:
        self._headers[shard] = header
        if header.get("evicted"):
            self._evicted |= dict.fromkeys(header["digests"], shard)
            return
        for row, digest in enumerate(header["digests"]):
            self._rows.setdefault(digest, (shard, row))

    def _forget(self, damaged: str) -> None:
        # It stays listed, empty, so that a damaged file that cannot be deleted is not read again.
        self._headers[damaged] = {"digests": []}
        self._rows.clear()
        for shard, header in self._headers.items():
            self._index(shard, header)
