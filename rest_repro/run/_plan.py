"""What a run will do and download, on which device, and the disk and time it needs: said before it starts."""

import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import compress
from pathlib import Path

from rest_repro import inputs, models, train
from rest_repro._errors import FatalInputError
from rest_repro._progress import human_size, human_time, progress
from rest_repro._store import remembered
from rest_repro.features import Execution, Pace, pace_of, usable_cores
from rest_repro.run._study import Hub, Study
from rest_repro.run._workload import Work, is_timed, work_left
from rest_repro.scoring import roles_of

_WIDTH = 110
# A smaller run is over too soon to repay timing its networks, and is taken to have ResNet-50's shape.
_FEWEST_TIMED_PASSES = 20_000
_USUAL_SHAPE = Pace(width=2048, logits=1000, pixel_bytes=224 * 224 * 3, seconds=0.0)


@dataclass(frozen=True)
class Plan:
    lines: Sequence[str]
    peak_bytes: int  # on the cache's disk, beyond what is there now; what has no known size is left out
    free_bytes: int
    downloaded_bytes: int
    scoring_seconds: float

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def check_disk(self) -> None:
        if self.peak_bytes > self.free_bytes:
            raise FatalInputError(
                f"This run needs about {human_size(self.peak_bytes)} of disk, and "
                f"{human_size(self.free_bytes)} are free. Make room, or set REST_REPRO_CACHE to a larger "
                "disk. keep_features=0 frees each target's features once it is scored, and check_disk=false "
                "starts regardless."
            )


def make_plan(study: Study, *, trial: bool = True) -> Plan:
    """Without `trial`, torch is left alone: only what earlier runs found out about the device is said."""
    download, execution = study.download, study.execution
    hubs, weights = _weights(study)
    targets = [target for target in study.targets if _reads(study, "target")]
    sets = {one.name: _set_plan(study, one) for one in targets if isinstance(one, inputs.DataSpec)}
    reachable = [one for one in targets if download or one.name not in sets or sets[one.name].present]
    left = {target.name: work_left(study, hubs, target) for target in reachable}
    works = [work for one in left.values() for work in one or ()]
    routes = {f"target {name}": plan for name, plan in sets.items()}
    if isinstance(study.source, inputs.DataSpec) and _reads(study, "source"):
        drawn = max((work.source_images for work in works), default=0)
        routes[f"source {study.source.name}"] = inputs.plan(study.source, drawn, download=download, ask=True)

    sizes = weights | {name: plan.size for name, plan in routes.items()} if download else {}
    downloaded = sum(size or 0 for size in sizes.values())
    timed = sum(work.passes for work in works) >= _FEWEST_TIMED_PASSES
    paces = _paces(works, execution, trial=trial) if timed else {}
    first = downloaded - sum(plan.size or 0 for plan in sets.values() if download)
    peak = _peak(study, first, sets if download else {}, left, paces)
    scoring = sum(work.scoring_seconds(_pace(work, paces)) for work in works)
    free = shutil.disk_usage(_existing(execution.cache)).free
    uncounted = [f"the features of {name}" for name in left if left[name] is None]
    uncounted += ["training"] * study.trains

    lines = [f"Plan{'' if download else ' (download=false)'}: {study.experiment.title or 'rank the hub'}"]
    if hubs and reachable:
        lines += _wrapped(f"device: {_device(execution, trial=trial)}")
    for hub in study.hubs:
        lines += _hub_lines(hub, download=download)
    lines += [f"  {name}: {plan.route}{_amount(plan.size)}" for name, plan in routes.items()]
    if study.trains:
        lines.append(f"  ground truth: {train.describe(study.truth)['label']}")
    lines.append(f"  metrics: {', '.join(metric.label for metric in study.metrics) or 'none'}")
    unknown = [name for name, size in sizes.items() if size is None]
    if downloaded or unknown:
        known = f"about {human_size(downloaded)}" if downloaded else "size unknown"
        lines += _wrapped(f"downloads: {known}.{_not_counted(unknown)}")
    disk = f"about {human_size(peak)} more at the peak, of {human_size(free)} free in {execution.cache}"
    lines += _wrapped(f"disk: {disk}.{_not_counted([*unknown, *uncounted])}{_freed(study, left)}")
    untimed = ["the downloads"] * bool(downloaded or unknown) + uncounted
    lines += _wrapped(f"time: {_time(works, paces if timed else None, scoring, untimed)}")
    return Plan(lines, peak, free, downloaded, scoring)


def describe_downloads(specs: Sequence[models.ModelSpec], *, download: bool) -> str:
    """The number of models and what is left to download, in a few words."""
    count = inputs.counted(len(specs), "model")
    absent = [size for size in models.download_sizes(specs, download=download) if size != 0]
    if not absent:
        return f"{count}, nothing to download"
    known = [size for size in absent if size is not None]
    size = human_size(sum(known)) if known else "size unknown"
    if 0 < len(known) < len(absent):
        size += f", and {len(absent) - len(known)} of unknown size"
    return f"{count}, {len(absent)} {'to download' if download else 'not on this machine'} ({size})"


def absent_images(study: Study) -> Iterator[tuple[str, str, str]]:
    """The target, the subject and the remedy of each gap that `download=false` would leave."""
    for side, images in (*(("target", target) for target in study.targets), ("source", study.source)):
        needed = not study.download and _reads(study, side)
        if needed and isinstance(images, inputs.DataSpec) and not inputs.plan(images, download=False).present:
            what = "The images" if side == "target" else f"The source {images.name}"
            remedy = (
                f"Not on this machine. Run with download=true, or set {side}.path to a copy (docs/data.md)."
            )
            yield from ((one.name, what, remedy) for one in ([images] if side == "target" else study.targets))


def _reads(study: Study, side: str) -> bool:
    """Zero-shot ReST reads no image at all."""
    roles = {role for hub in study.hubs for one in hub.variants for role in roles_of(study.metrics, one)}
    return bool(study.save_to or (side in roles if side == "source" else roles or study.trains))


def _set_plan(study: Study, spec: inputs.DataSpec) -> inputs.Plan:
    whole = replace(spec, split="all") if study.trains and spec.kind == "named" else spec
    return inputs.plan(whole, download=study.download, ask=True)


def _weights(study: Study) -> tuple[list[Hub], dict[str, int | None]]:
    """The hubs that can run, and each model's download. Two hubs may share one."""
    hubs, sizes, seen = [], {}, set()
    for hub in study.hubs:
        found = models.download_sizes(hub.specs, download=study.download)
        if study.download or not study.whole_hubs or all(size == 0 for size in found):
            hubs.append(hub)
        for spec, size in zip(hub.specs, found, strict=True):
            if (file := (spec.model, spec.url, spec.repo, spec.revision, spec.path, size)) not in seen:
                sizes[f"{spec.label} of hub {hub.name}"] = size
            seen.add(file)
    return hubs, sizes


def _paces(works: Sequence[Work], execution: Execution, *, trial: bool) -> dict[tuple[str, str], Pace | None]:
    """By hub and model."""
    distinct = {(work.hub.name, work.spec.name): work for work in works if work.passes}
    paces = {}
    with progress("Timing the networks", len(distinct), "model") as bar:
        for key, work in distinct.items():
            paces[key] = pace_of(work.spec, work.hub.variants[0].preprocess, execution, trial=trial)
            bar.update()
    return paces


def _pace(work: Work, paces: Mapping[tuple[str, str], Pace | None]) -> Pace:
    return paces.get((work.hub.name, work.spec.name)) or _USUAL_SHAPE


def _peak(
    study: Study,
    held: int,
    sets: Mapping[str, inputs.Plan],
    left: Mapping[str, Sequence[Work] | None],
    paces: Mapping[tuple[str, str], Pace | None],
) -> int:
    """Follow the run: each target is downloaded and unpacked, and then embedded by one hub after another."""
    execution, peak = study.execution, held
    saved_here = study.save_to and _disk_of(study.save_to) == _disk_of(execution.cache)
    for name, works in left.items():
        if name in sets:
            held += sets[name].size or 0
            peak = max(peak, held + sets[name].scratch)
        for hub in study.hubs:
            own = [(work, _pace(work, paces)) for work in works or () if work.hub is hub]
            sizes = [work.feature_bytes(pace, execution.precision) for work, pace in own]
            pixels = max((work.pixel_bytes(pace) for work, pace in own), default=0)
            saved = sum(sizes) if saved_here else 0
            held += sum(work.index_bytes() for work, _ in own)
            peak = max(peak, held + sum(sizes) + max(pixels, saved))
            held += saved + sum(compress(sizes, (execution.keeps(work.images) for work, _ in own)))
    return peak


def _device(execution: Execution, *, trial: bool) -> str:
    def usable() -> str | None:
        return execution.device_name() if trial and not execution.unused_gpu() else None

    try:
        name = remembered(("device", execution.hardware(), version("torch")), usable)
        if name is None and trial:
            return f"{execution.device_name()}, not the GPU. {execution.unused_gpu()}"
    except FatalInputError as error:  # harmless where a cluster's jobs have made the features
        return f"{execution.device}. {error}"
    if name is None:
        return f"{execution.device}, not tried yet"
    return f"cpu, {inputs.counted(usable_cores(), 'core')}" if name == "cpu" else name


def _hub_lines(hub: Hub, *, download: bool) -> list[str]:
    sizes = models.download_sizes(hub.specs, download=download)
    # A no-break space keeps each name with its size.
    names = (f"{spec.name}{_amount(size, '')}" for spec, size in zip(hub.specs, sizes, strict=True))
    listed = _wrapped(", ".join(name.replace(" ", "\xa0") for name in names), first="    ")
    summary = f"  hub {hub.name}: {describe_downloads(hub.specs, download=download)}"
    return [summary, *(line.replace("\xa0", " ") for line in listed)]


def _time(
    works: Sequence[Work],
    paces: Mapping[tuple[str, str], Pace | None] | None,
    scoring: float,
    uncounted: Sequence[str],
) -> str:
    passes = inputs.counted(sum(work.passes for work in works), "pass", "passes") + " through a network"
    forward = sum(work.passes * _pace(work, paces or {}).seconds for work in works)
    if paces is None:
        words = f"{passes}, too few to time beforehand"
    else:
        words = f"about {human_time(forward)} for {passes}" if forward else passes
    if scoring >= 60:
        words += f", and about {human_time(scoring)} of one core for scoring"
    untimed = [name for (_, name), pace in (paces or {}).items() if pace is None]
    untimed += [one.label for work in works for one, _ in work.scored if paces and not is_timed(one)]
    return f"{words}.{_not_counted([*uncounted, *untimed])}"


def _freed(study: Study, left: Mapping[str, Sequence[Work] | None]) -> str:
    large = [name for name in left if any(not study.execution.keeps(one.images) for one in left[name] or ())]
    fate = "leave the cache once scored; keep_features=null keeps them"
    return f" The features of {inputs.some(large)} {fate}." if large else ""


def _amount(size: int | None, about: str = "about ") -> str:
    return "" if size == 0 else f" ({'size unknown' if size is None else about + human_size(size)})"


def _not_counted(names: Sequence[str]) -> str:
    return f" Not counted, since unknown: {inputs.some(dict.fromkeys(names), 5)}." if names else ""


def _wrapped(text: str, first: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, first, "    ", break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(text)


def _existing(path: Path) -> Path:
    return next(one for one in (path.absolute(), *path.absolute().parents) if one.exists())


def _disk_of(path: Path) -> int:
    return _existing(path).stat().st_dev
