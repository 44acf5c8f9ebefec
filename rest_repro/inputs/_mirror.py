"""A set read from a Hugging Face mirror. Each parquet row group is kept as one pack of images."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from rest_repro._errors import UnavailableError
from rest_repro._files import atomic_write, digest_of
from rest_repro._progress import progress
from rest_repro.inputs._hub import RemoteFile, Shard, list_shards
from rest_repro.inputs._image_set import ImageSet, counted, some
from rest_repro.inputs._pack import packed_picture, read_packed, write_pack
from rest_repro.inputs._spec import DataSpec

ROWS_PER_VISIT = 4  # taken from each row group before further groups are fetched
_VERSION = 2  # of the index files


class Mirror:
    """One data set's folder in the cache, and the means to fill it."""

    def __init__(self, spec: DataSpec, root: Path, *, download: bool) -> None:
        self._spec = spec
        self._download = download
        self._repository = spec.mirror or ""
        self._splits = {
            "train": spec.train_splits,
            "test": spec.test_splits,
            "all": spec.train_splits + spec.test_splits,
        }[spec.split]
        # With range reads, even the labels would cost a request for each row group.
        self._label_column = None if spec.row_groups else spec.label_column
        variant = digest_of(_VERSION, spec.revision, spec.image_column, self._label_column)[:12]
        self._folder = root / "mirrors" / f"{self._repository.replace('/', '--')}-{variant}"
        self._footers: dict[Shard, Any] = {}

    def is_cached(self) -> bool:
        """Whether `open` needs no connection. A draw still may, where row groups are fetched singly."""
        listed = _read_json(self._folder / "files.json")
        shards = [Shard(**entry) for entry in listed or []]
        wanted = [shard for shard in shards if any(map(shard.in_split, self._splits))]
        return bool(wanted) and all(self._index_path(shard).is_file() for shard in wanted)

    def open(self) -> ImageSet:
        names: list[str] = []
        labels: list[Any] = []
        places: list[tuple[Shard, int, int]] = []  # each image's file, row group, and row in that group
        groups: list[range] = []
        shards = self._shards()
        rows: Counter[str] = Counter()
        with progress(f"Opening {self._repository}", len(shards), "file") as bar:
            for split, shard in shards:
                index = self._index(shard)
                first = len(places)
                for group, size in enumerate(index["groups"]):
                    groups.append(range(len(places), len(places) + size))
                    places += [(shard, group, row) for row in range(size)]
                names += [f"{split}/{rows[split] + row}" for row in range(len(places) - first)]
                rows[split] += len(places) - first
                labels += index["labels"]
                bar.update()

        notes = [self._spec.mirror_note] if self._spec.mirror_note else []
        if self._label_column:
            kept = [row for row, label in enumerate(labels) if _one_label(label) is not None]
            if len(kept) < len(labels):
                notes.append(f"Passed over {counted(len(labels) - len(kept), 'row')} without a label.")
                names, places = [names[row] for row in kept], [places[row] for row in kept]
                labels = [labels[row] for row in kept]
        if not names:
            raise UnavailableError(f"The mirror {self._repository} has no usable rows.")

        images = ImageSet(
            self._spec.name,
            names,
            lambda i: packed_picture(self._pack_path(*places[i][:2]), places[i][2], names[i]),
            keys=names,
            route=f"mirror {self._repository} at {shards[0][1].commit[:12]}",
            split=" + ".join(self._splits),
            notes=notes,
            prepare=lambda indices: self._ensure([places[i] for i in indices]),
        )
        if self._label_column:
            images.label([str(_one_label(label)) for label in labels])
            if isinstance(labels[0], list):
                tags = [[str(label) for label in several] for several in labels]
                images.annotations = replace(images.annotations, tags=tags)
        if self._spec.row_groups:
            images.own_order = lambda seed: _two_stage_order(groups, self._spec.row_groups, seed)
            notes.append(
                f"Drawn in two stages to keep the download small: {min(self._spec.row_groups, len(groups))} "
                f"of {len(groups):,} row groups at a time, spread over the split, "
                f"and up to {ROWS_PER_VISIT} images from each."
            )
        return images

    def _shards(self) -> list[tuple[str, Shard]]:
        path = self._folder / "files.json"
        listed = _read_json(path)
        if listed is None:
            self._need_download("its list of files")
            listed = [asdict(shard) for shard in list_shards(self._repository, self._spec.revision)]
        shards = [Shard(**entry) for entry in listed]
        chosen = [(split, shard) for split in self._splits for shard in shards if shard.in_split(split)]
        if missing := set(self._splits) - {split for split, _ in chosen}:
            has = some(shard.file for shard in shards) or "none"
            raise UnavailableError(
                f"{self._repository} has no parquet files for {some(sorted(missing))} (it has {has})."
            )
        if _read_json(path) is None:
            _write_json(path, listed)
        return chosen

    def _need_download(self, what: str) -> None:
        if not self._download:
            raise UnavailableError(
                f"{self._spec.name}: the cache lacks {what}, and download=false. Run once with download=true."
            )

    def _stem(self, shard: Shard) -> Path:
        return self._folder / digest_of(shard.commit, shard.file)[:16]

    def _index_path(self, shard: Shard) -> Path:
        return self._stem(shard) / "index.json"

    def _pack_path(self, shard: Shard, group: int) -> Path:
        return self._stem(shard) / f"{group}.pack"

    def _index(self, shard: Shard) -> dict[str, Any]:
        """The sizes of a shard's row groups, and its labels."""
        path = self._index_path(shard)
        if (index := _read_json(path)) is not None:
            return index
        self._need_download(shard.file)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if (index := _read_json(path)) is None:
                index = self._build_index(shard)
                _write_json(path, index)
        return index

    def _build_index(self, shard: Shard) -> dict[str, Any]:
        labels: list[Any] = []
        whole = None if self._spec.row_groups else shard.download(self._stem(shard) / Path(shard.file).name)
        with self._parquet(shard, whole) as parquet:
            sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
            if whole:
                with progress(f"Unpacking {whole.name}", len(sizes), "group") as bar:
                    for group in range(len(sizes)):
                        self._unpack(parquet, shard, group)
                        bar.update()
            if self._label_column:
                labels = parquet.read([self._label_column])[0].to_pylist()
        if whole:
            whole.unlink()
        return {"groups": sizes, "labels": labels}

    @contextmanager
    def _parquet(self, shard: Shard, local: Path | None = None) -> Iterator[Any]:
        import pyarrow
        from pyarrow.parquet import ParquetFile

        try:
            with ParquetFile(
                local or RemoteFile(shard), metadata=self._footers.get(shard), pre_buffer=False
            ) as f:
                self._footers[shard] = f.metadata
                columns = f.schema_arrow.names
                for column in filter(None, (self._spec.image_column, self._label_column)):
                    if column not in columns:
                        raise UnavailableError(
                            f"{self._repository} has no column '{column}', but {', '.join(columns)}."
                        )
                yield f
        except pyarrow.ArrowException as error:
            if local:
                local.unlink()
            raise UnavailableError(
                f"{shard.file} of {self._repository} is not readable ({error})."
            ) from error

    def _unpack(self, parquet: Any, shard: Shard, group: int) -> None:
        cells = parquet.read_row_group(group, [self._spec.image_column], use_threads=False)[0].to_pylist()
        images = [(cell["bytes"] if isinstance(cell, dict) else cell) or b"" for cell in cells]
        write_pack(self._pack_path(shard, group), images)

    def _ensure(self, places: Sequence[tuple[Shard, int, int]]) -> None:
        """Fetch the row groups of these images that are absent or damaged."""
        rows = defaultdict(list)
        for shard, group, row in places:
            rows[shard, group].append(row)
        with progress(f"Gathering {self._spec.name}", len(rows), "group") as bar:
            for (shard, group), wanted in rows.items():
                pack = self._pack_path(shard, group)
                if any(read_packed(pack, row) is None for row in wanted):
                    self._need_download("some images of this draw")
                    with self._parquet(shard) as parquet:
                        self._unpack(parquet, shard, group)
                bar.update()


def _one_label(cell: Any) -> Any:
    """The lowest of several labels, which for VOC is the first in alphabetical order. -1 means none."""
    label = min(cell, default=None) if isinstance(cell, list) else cell
    return None if label == -1 else label


def _two_stage_order(groups: Sequence[range], width: int, seed: int) -> list[int]:
    """All rows, in an order whose beginning touches few row groups but spans the whole split."""
    width = min(width, len(groups))
    # One group from each of `width` equal stretches makes a panel, so sorted classes are evenly covered.
    stretches = [groups[i * len(groups) // width : (i + 1) * len(groups) // width] for i in range(width)]
    generator = random.Random(seed)

    def shuffled(items: Sequence[Any]) -> list[Any]:
        # Unlike `shuffle`, `random` gives the same numbers in every version of Python.
        return sorted(items, key=lambda _: generator.random())

    turns = {}
    for place, stretch in enumerate(shuffled(stretches)):
        for panel, group in enumerate(shuffled(stretch)):
            for rank, row in enumerate(shuffled(group)):
                turns[row] = (rank // ROWS_PER_VISIT, panel, rank, place)
    return sorted(turns, key=turns.__getitem__)


def _read_json(path: Path) -> Any:
    """What `_write_json` wrote, or None if the file is absent or damaged."""
    try:
        content, digest = json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return content if digest == digest_of(content) else None


def _write_json(path: Path, content: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps([content, digest_of(content)]).encode())
