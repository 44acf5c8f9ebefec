"""A set read from a Hugging Face mirror. Each parquet row group is kept as one pack of images."""

import json
import random
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from filelock import FileLock

from rest_repro._errors import UnavailableError
from rest_repro._files import digest_of
from rest_repro._progress import progress
from rest_repro._store import folder_size
from rest_repro.inputs._hugging_face import ParquetShard, list_shards, reading
from rest_repro.inputs._image_set import Annotations, ImageSet, counted, some
from rest_repro.inputs._pack import packed_image, read_packed, write_pack
from rest_repro.inputs._spec import DataSpec, chosen_splits, documented_images

ROWS_PER_VISIT = 4  # taken from each row group before further groups are fetched
_USUAL_GROUP_ROWS = 100  # as the datasets library writes images
_VERSION = 3  # of the cached files


class _ParquetRow(NamedTuple):
    name: str
    split: str
    label: Any
    shard: ParquetShard
    group: int
    place: int  # in its group


class Mirror:
    """One data set's folder in the cache, and the means to fill it."""

    def __init__(self, spec: DataSpec, root: Path, *, download: bool) -> None:
        self._spec = spec
        self._download = download
        self._repository = spec.mirror or ""
        self._splits = chosen_splits(spec.split, spec.train_splits, spec.test_splits)
        # With range reads, even the labels would cost a request for each row group.
        self._label_column = None if spec.row_groups else spec.label_column
        variant = digest_of(_VERSION, spec.revision, spec.image_column, self._label_column)[:12]
        self._folder = root / "mirrors" / f"{self._repository.replace('/', '--')}-{variant}"
        self._footers: dict[ParquetShard, Any] = {}

    def is_cached(self) -> bool:
        """Whether `open` needs no connection. A sample still may, where row groups are fetched singly."""
        wanted = [shard for shard in self._cached_shards() if any(map(shard.in_split, self._splits))]
        return bool(wanted) and all(self._pack(shard, "index").is_file() for shard in wanted)

    def download_size(self, sampled: int, *, ask: bool) -> int | None:
        """The bytes still to fetch for `sampled` images. With `ask`, the host gives its files' sizes."""
        whole = self._spec.mirror_bytes
        with suppress(UnavailableError, OSError):
            if ask or self._cached_shards():
                shards = [shard for _, shard in self._shards()]
                singly = self._spec.row_groups
                whole = sum(one.size for one in shards if singly or not self._pack(one, "index").is_file())
        if not (width := self._spec.row_groups):
            return whole
        if whole is None or not (rows := documented_images(self._spec)):
            return None if sampled or not self.is_cached() else 0
        panels, rest = divmod(sampled, width * ROWS_PER_VISIT)
        share = min(1, (panels * width + min(rest, width)) * _USUAL_GROUP_ROWS / rows)
        return max(0, round(whole * share) - folder_size(self._folder))

    def open(self) -> ImageSet:
        listed, groups = self._rows()
        rows = [row for row in listed if not self._label_column or _one_label(row.label) is not None]
        if not rows:
            raise UnavailableError(f"The mirror {self._repository} has no usable rows.")
        notes = [self._spec.mirror_note] if self._spec.mirror_note else []
        if len(rows) < len(listed):
            notes.append(f"Ignored {counted(len(listed) - len(rows), 'row')} without a label.")
        if width := min(self._spec.row_groups, len(groups)):
            notes.append(
                f"With order=hashed it is sampled in two stages, for a small download: {width} of "
                f"{len(groups):,} row groups at a time, spread over the split, and up to {ROWS_PER_VISIT} "
                "images from each."
            )
        names = [row.name for row in rows]
        return ImageSet(
            self._spec.name,
            names,
            lambda i: packed_image(self._pack(rows[i].shard, rows[i].group), rows[i].place, names[i]),
            keys=names,
            route=f"mirror {self._repository} at {rows[0].shard.commit[:12]}",
            split=" + ".join(self._splits),
            annotations=Annotations.of_classes(
                [str(_one_label(row.label)) for row in rows] if self._label_column else None,
                tags=[list(map(str, row.label)) for row in rows] if isinstance(rows[0].label, list) else None,
                splits=[row.split for row in rows],
            ),
            notes=notes,
            prepare=lambda indices: self._fetch([rows[index] for index in indices]),
            own_order=partial(_two_stage_order, groups, width) if width else None,
        )

    def _rows(self) -> tuple[list[_ParquetRow], list[range]]:
        """Every row of the chosen splits, and the indices of each row group's rows."""
        rows: list[_ParquetRow] = []
        groups = []
        numbers: Counter[str] = Counter()
        shards = self._shards()
        with progress(f"Opening {self._repository}", len(shards), "file") as bar:
            for split, shard in shards:
                sizes, labels = self._index(shard)
                labels = iter(labels)
                for group, size in enumerate(sizes):
                    groups.append(range(len(rows), len(rows) + size))
                    for place in range(size):
                        name = f"{split}/{numbers[split] + place}"
                        rows.append(_ParquetRow(name, split, next(labels, None), shard, group, place))
                    numbers[split] += size
                bar.update()
        return rows, groups

    def _cached_shards(self) -> list[ParquetShard]:
        return [ParquetShard(*entry) for entry in _read_json(self._folder / "files.pack") or []]

    def _shards(self) -> list[tuple[str, ParquetShard]]:
        shards = cached = self._cached_shards()
        if not cached:
            self._need_download("its list of files")
            shards = list_shards(self._repository, self._spec.revision)
        chosen = [(split, shard) for split in self._splits for shard in shards if shard.in_split(split)]
        if missing := set(self._splits) - {split for split, _ in chosen}:
            has = some(shard.file for shard in shards) or "none"
            raise UnavailableError(
                f"{self._repository} has no parquet files for {some(sorted(missing))} (it has {has})."
            )
        if not cached:
            _write_json(self._folder / "files.pack", shards)
        return chosen

    def _need_download(self, what: str) -> None:
        if not self._download:
            raise UnavailableError(
                f"{self._spec.name}: the cache lacks {what}, and download=false. Run once with download=true."
            )

    def _pack(self, shard: ParquetShard, part: int | str) -> Path:
        return self._folder / digest_of(shard.commit, shard.file)[:16] / f"{part}.pack"

    def _index(self, shard: ParquetShard) -> Any:
        """The sizes of a shard's row groups, and its labels."""
        path = self._pack(shard, "index")
        if index := _read_json(path):
            return index
        self._need_download(shard.file)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _read_json(path):
                _write_json(path, self._build_index(shard, path.with_name("download")))
        return _read_json(path)

    def _build_index(self, shard: ParquetShard, scratch: Path) -> tuple[list[int], list[Any]]:
        """Unless row groups are fetched singly, this downloads the shard and unpacks them all."""
        try:
            with self._parquet(shard, None if self._spec.row_groups else scratch) as parquet:
                groups = range(parquet.num_row_groups)
                if not self._spec.row_groups:
                    with progress(f"Unpacking {shard.file}", len(groups), "group") as bar:
                        for group in groups:
                            self._unpack(parquet, shard, group)
                            bar.update()
                labels = parquet.read([self._label_column])[0].to_pylist() if self._label_column else []
                return [parquet.metadata.row_group(group).num_rows for group in groups], labels
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def _parquet(self, shard: ParquetShard, download_to: Path | None = None) -> Iterator[Any]:
        from pyarrow import ArrowException
        from pyarrow.parquet import ParquetFile

        with reading(self._repository):
            source: Path | IO[bytes] = shard.download(download_to) if download_to else shard.open()
            try:
                with ParquetFile(source, metadata=self._footers.get(shard), pre_buffer=False) as parquet:
                    self._footers[shard] = parquet.metadata
                    columns = parquet.schema_arrow.names
                    for column in (self._spec.image_column, self._label_column):
                        if column and column not in columns:
                            raise UnavailableError(
                                f"{self._repository} has no column '{column}', but {', '.join(columns)}."
                            )
                    yield parquet
            except ArrowException as error:
                raise UnavailableError(
                    f"{shard.file} of {self._repository} is not readable ({error})."
                ) from error

    def _unpack(self, parquet: Any, shard: ParquetShard, group: int) -> None:
        cells = parquet.read_row_group(group, [self._spec.image_column], use_threads=False)[0].to_pylist()
        images = [(cell["bytes"] if isinstance(cell, dict) else cell) or b"" for cell in cells]
        write_pack(self._pack(shard, group), images)

    def _fetch(self, rows: Sequence[_ParquetRow]) -> None:
        """Fetch the row groups of these images that are absent or damaged."""
        groups = defaultdict(list)
        for row in rows:
            groups[row.shard, row.group].append(row.place)
        with progress(f"Fetching {self._spec.name}", len(groups), "group") as bar:
            for (shard, group), places in groups.items():
                pack = self._pack(shard, group)
                if any(read_packed(pack, place) is None for place in places):
                    self._need_download("some images of this sample")
                    with self._parquet(shard) as parquet:
                        self._unpack(parquet, shard, group)
                bar.update()


def _one_label(cell: Any) -> Any:
    """The lowest of several labels, which for VOC is the first in alphabetical order. -1 means none."""
    label = min(cell, default=None) if isinstance(cell, list) else cell
    return None if label == -1 else label


def _two_stage_order(groups: Sequence[range], width: int, seed: int) -> list[int]:
    """All rows, in an order whose beginning touches few row groups but spans the whole split."""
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
    return json.loads(read_packed(path, 0) or "null")


def _write_json(path: Path, content: Any) -> None:
    write_pack(path, [json.dumps(content).encode()])
