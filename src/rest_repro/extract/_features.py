"""The feature cache of one model. Rows are found by image content, so draws and targets share them."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock

from rest_repro._errors import RestError
from rest_repro._files import digest_of
from rest_repro.extract._entry import read_entry, write_entry
from rest_repro.records import Features, Geometry, LayerRank, ModelCard


class FeatureStore:
    """A folder of immutable shards. Writers only ever add files, so any number may work at once."""

    def __init__(self, cache: Path, key: str) -> None:
        self._key = key
        self._folder = cache / "features" / key[:32]
        self._shards: dict[Path, dict] = {}
        self._rows: dict[str, tuple[Path, int]] = {}
        self._written: set[Path] = set()

    def read_card(self) -> tuple[ModelCard, Geometry] | None:
        entry = read_entry(self._folder / "card", self._key)
        if entry is None:
            return None
        card, geometry = entry[0]
        resize = geometry["resize"]
        return (
            ModelCard(
                card["parameters"],
                LayerRank(**card["penultimate"]),
                card["classifier"] and LayerRank(**card["classifier"]),
                tuple(card["notes"]),
            ),
            Geometry(
                tuple(geometry["size"]),
                resize if isinstance(resize, int) else tuple(resize),
                geometry["interpolation"],
            ),
        )

    def write_card(self, card: ModelCard, geometry: Geometry) -> None:
        write_entry(self._folder / "card", self._key, [asdict(card), asdict(geometry)])

    @contextmanager
    def claim(self, digests: Sequence[str]) -> Iterator[None]:
        """Make another run that wants the same images wait, so that a parallel sweep extracts them once."""
        with ExitStack() as stack:
            # The lock only saves work, so a file system without locks goes on without it.
            with suppress(OSError, NotImplementedError):
                self._folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self._folder / f".{digest_of(digests)[:16]}.lock"))
            yield

    def missing(self, digests: Sequence[str]) -> set[str]:
        for path in sorted(set(self._folder.glob("*.shard")) - set(self._shards)):
            if entry := read_entry(path, self._key, names=()):
                self._index(path, entry[0])
        return set(digests) - set(self._rows)

    def add(self, digests: Sequence[str], features: Features, seconds: float, device: str) -> None:
        path = self._folder / f"{uuid.uuid4().hex}.shard"
        header = {"digests": list(digests), "seconds": seconds, "device": device}
        arrays = {name: array for name, array in vars(features).items() if array is not None}
        write_entry(path, self._key, header, arrays)
        self._index(path, header)
        self._written.add(path)

    def read(self, digests: Sequence[str]) -> Features | None:
        """The rows in the order asked for, or None if a shard proved damaged; `missing` then names them."""
        wanted: dict[Path, list[tuple[int, int]]] = defaultdict(list)
        for position, digest in enumerate(digests):
            if digest not in self._rows:
                return None
            path, row = self._rows[digest]
            wanted[path].append((position, row))
        gathered: dict[str, np.ndarray] = {}
        for path, pairs in wanted.items():
            entry = read_entry(path, self._key)
            if entry is None and path in self._written:  # extracting again might never end
                raise RestError(
                    f"A file just written to the cache cannot be read back: {path}. Run again, and if this "
                    "repeats, move the cache with REST_REPRO_CACHE."
                )
            if entry is None:
                self._forget(path)
                return None
            positions, rows = np.array(pairs).T
            for name, array in entry[1].items():
                if name not in gathered:
                    gathered[name] = np.empty((len(digests), array.shape[1]), np.float32)
                gathered[name][positions] = array[rows]
        return Features(gathered["penultimate"], gathered.get("logits"))

    def cost(self, digests: Sequence[str]) -> tuple[float, list[str]]:
        """The network time that these rows took when they were extracted, and on which devices."""
        headers = [self._shards[self._rows[digest][0]] for digest in digests]
        seconds = sum(header["seconds"] / len(header["digests"]) for header in headers)
        return seconds, sorted({header["device"] for header in headers})

    def _index(self, path: Path, header: dict) -> None:
        self._shards[path] = header
        for row, digest in enumerate(header["digests"]):
            self._rows.setdefault(digest, (path, row))

    def _forget(self, path: Path) -> None:
        # The path stays listed, empty, so that a damaged file that cannot be deleted is not read again.
        self._shards[path] = {"digests": []}
        self._rows.clear()
        for shard, header in self._shards.items():
            self._index(shard, header)
