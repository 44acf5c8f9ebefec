"""What a study has left to download and to embed, and the disk that this takes at the peak."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rest_repro import inputs, models
from rest_repro._errors import FatalInputError
from rest_repro._progress import human_size, progress
from rest_repro._records import Settings
from rest_repro.features import PIXEL_FILE_BYTES, ROLES, FeatureShape, feature_shape
from rest_repro.grid._finished import finished
from rest_repro.grid._saving import is_target_saved
from rest_repro.grid._study import Hub, Study
from rest_repro.inputs import Access, DataSpec
from rest_repro.scoring import roles_of

_FLOAT_BYTES = 4
_DIGEST_BYTES = 70  # that names each row in the cache
# A smaller run needs too little disk to repay building its networks, and is taken to have ResNet-50's shape.
_FEWEST_PASSES = 20_000
_USUAL_SHAPE = FeatureShape(width=2048, logits=1000, pixel_bytes=224 * 224 * 3)


@dataclass(frozen=True)
class DiskUse:
    """On the cache's disk, beyond what is there now."""

    access: Mapping[str, Access]  # to each image set, under what the plan calls it
    downloads: Mapping[str, int | None]  # in bytes, or None where unknown
    passes: int | None  # of an image through a network; None where no network can run
    peak_bytes: int
    free_bytes: int
    uncounted: Sequence[str]  # what is left out of the peak besides downloads, since its size is unknown
    evicted: Sequence[str]  # the targets whose features leave the cache once they are scored

    @property
    def download_bytes(self) -> int:
        return sum(size or 0 for size in self.downloads.values())

    def check(self) -> None:
        if self.peak_bytes > self.free_bytes:
            raise FatalInputError(
                f"This run needs about {human_size(self.peak_bytes)} of disk, and "
                f"{human_size(self.free_bytes)} are free. Make room, or set REST_REPRO_CACHE to a larger "
                "disk. keep_features=0 frees each target's features once it is scored, and check_disk=false "
                "starts regardless."
            )


@dataclass(frozen=True)
class _Work:
    """What is left for one model on one target."""

    hub: Hub
    spec: models.ModelSpec
    images: int  # of the target, to pass through the network
    source_images: int

    @property
    def passes(self) -> int:
        return self.images + self.source_images


def disk_use(study: Study, *, may_load: bool = True) -> DiskUse:
    """Without `may_load`, torch is left alone: only the shapes that earlier runs found are used."""
    download = study.execution.download
    hubs, weights = _weights(study)
    targets = study.targets if reads_images(study, "target") else ()
    sets = {target.name: _access(study, target) for target in targets}
    left = {one.name: _work_left(study, hubs, one) for one in targets if download or sets[one.name].present}
    works = [work for one in left.values() for work in one or ()]
    access = {f"target {name}": one for name, one in sets.items()}
    source_bytes = 0
    if study.source and reads_images(study, "source"):
        sampled = _source_rows(works)
        source = inputs.access_to(study.source, sampled, download=download, ask=True)
        access[f"source {study.source.name}"], source_bytes = source, source.size or 0

    passes = sum(work.passes for work in works)
    shapes = _shapes(works, may_load=may_load) if passes >= _FEWEST_PASSES else {}
    at_start = source_bytes + sum(size or 0 for size in weights.values()) if download else 0
    uncounted = [f"the features of {name}" for name in left if left[name] is None]
    if study.trains:
        uncounted.append("training")
    return DiskUse(
        access=access,
        downloads=weights | {name: one.size for name, one in access.items()} if download else {},
        passes=passes if hubs and left else None,
        peak_bytes=_peak(study, at_start, sets if download else {}, left, shapes),
        free_bytes=shutil.disk_usage(_existing(study.execution.cache)).free,
        uncounted=uncounted,
        evicted=[
            name for name in left if any(not study.execution.keeps(one.images) for one in left[name] or ())
        ],
    )


def reads_images(study: Study, side: str) -> bool:
    """Of the "target" or the "source". Zero-shot ReST reads none at all."""
    roles = {role for hub in study.hubs for one in hub.variants for role in roles_of(study.metrics, one)}
    return bool(study.save_to or (side in roles if side == "source" else roles or study.trains))


def _source_rows(works: Sequence[_Work]) -> int:
    """As a number of images in the hashed order. In the authors', each may cost a row group of its own."""
    most: dict[str, int] = {}
    for work in works:
        order = work.hub.variants[0].order
        most[order] = max(most.get(order, 0), work.source_images)
    return sum(count * (inputs.ROWS_PER_VISIT if order == "randperm" else 1) for order, count in most.items())


def _access(study: Study, spec: DataSpec) -> Access:
    whole = replace(spec, split="all") if study.trains and spec.kind == "named" else spec
    return inputs.access_to(whole, download=study.execution.download, ask=True)


def _weights(study: Study) -> tuple[list[Hub], dict[str, int | None]]:
    """The hubs with the models that can run, and each model's download. Two hubs may share one."""
    hubs, sizes, seen = [], {}, set()
    for hub in study.hubs:
        found = models.download_sizes(hub.specs, download=study.execution.download)
        here = [spec for spec, size in zip(hub.specs, found, strict=True) if size == 0]
        if specs := hub.specs if study.execution.download else here:
            hubs.append(replace(hub, specs=specs))
        for spec, size in zip(hub.specs, found, strict=True):
            if (file := (spec.model, spec.url, spec.repo, spec.revision, spec.path, size)) not in seen:
                sizes[f"{spec.label} of hub {hub.name}"] = size
            seen.add(file)
    return hubs, sizes


def _work_left(study: Study, hubs: Sequence[Hub], target: DataSpec) -> list[_Work] | None:
    """None where the number of the target's images cannot be known yet."""
    size, classes = inputs.expected_size(target)
    if size is None:
        return None
    return [work for hub in hubs for work in _work_of_hub(study, hub, target, size, classes)]


def _work_of_hub(study: Study, hub: Hub, target: DataSpec, size: int, classes: int | None) -> Iterator[_Work]:
    saving = bool(study.save_to) and not is_target_saved(study, hub, target)
    for spec in hub.specs:
        weights = _hash_if_here(spec)
        wanted: dict[tuple[str, int], int] = {}  # images by role and seed
        for settings in study.settings(hub):
            measured, embedded = finished(study, hub, target, size, settings, spec.name, weights)
            todo = [metric for metric in study.metrics if metric.name not in measured or not metric.is_cached]
            sizes = _sample_sizes(settings, size, classes)
            roles = set(ROLES if saving else ()) if study.save_to else roles_of(todo, settings)
            if study.execution.keeps(max(sizes.values())):
                roles -= set(embedded)
            for role in roles:
                wanted[role, settings.seed] = max(wanted.get((role, settings.seed), 0), sizes[role])
        of_source = sum(count for (role, _), count in wanted.items() if role == "source")
        yield _Work(hub, spec, min(size, sum(wanted.values()) - of_source), of_source if study.source else 0)


def _sample_sizes(settings: Settings, size: int, classes: int | None) -> dict[str, int]:
    """The number of images in each role's sample. Those without a label are counted with `data`."""
    pair = min(size, settings.sample_size(classes))
    caps = (size, settings.labelled_samples, (settings.labelled_per_class or 0) * (classes or 0))
    return {"target": pair, "source": pair, "data": min(cap for cap in caps if cap), "unlabelled": 0}


def _hash_if_here(spec: models.ModelSpec) -> str | None:
    with suppress(Exception):  # the run names whatever is wrong with the model
        return models.locate(spec, download=False).sha256
    return None


def _shapes(works: Sequence[_Work], *, may_load: bool) -> dict[tuple[str, str], FeatureShape | None]:
    """By hub and model."""
    distinct = {(work.hub.name, work.spec.name): work for work in works if work.passes}
    shapes = {}
    with progress("Sizing the networks", len(distinct), "model") as bar:
        for key, work in distinct.items():
            shapes[key] = feature_shape(work.spec, work.hub.variants[0].preprocess, may_load=may_load)
            bar.update()
    return shapes


def _peak(
    study: Study,
    held: int,
    sets: Mapping[str, Access],
    left: Mapping[str, Sequence[_Work] | None],
    shapes: Mapping[tuple[str, str], FeatureShape | None],
) -> int:
    """Follow the run: each target is downloaded and unpacked, and then embedded by one hub after another."""
    execution, peak = study.execution, held
    saved_here = study.save_to and _disk_of(study.save_to) == _disk_of(execution.cache)
    for name, works in left.items():
        if name in sets:
            held += sets[name].size or 0
            peak = max(peak, held + sets[name].scratch)
        for hub in study.hubs:
            features = kept = pixels = 0
            for work in (work for work in works or () if work.hub.name == hub.name):
                shape = shapes.get((hub.name, work.spec.name)) or _USUAL_SHAPE
                # After a pass in 16 bits, the head does not give the logits back.
                columns = shape.width + (0 if execution.precision == "float32" else shape.logits)
                features += (size := work.passes * columns * _FLOAT_BYTES)
                kept += size if execution.keeps(work.images) else 0
                held += work.passes * _DIGEST_BYTES
                if len(hub.specs) > 1:
                    pixels = max(pixels, min(PIXEL_FILE_BYTES, work.passes * shape.pixel_bytes))
            saved = features if saved_here else 0
            peak = max(peak, held + features + max(pixels, saved))
            held += saved + kept
    return peak


def _existing(path: Path) -> Path:
    return next(one for one in (path.absolute(), *path.absolute().parents) if one.exists())


def _disk_of(path: Path) -> int:
    return _existing(path).stat().st_dev
