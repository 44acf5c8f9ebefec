"""What a study will do and download, on which device, and the disk that it needs: said before it starts."""

import textwrap
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from rest_repro import inputs, models, train
from rest_repro._errors import FatalInputError
from rest_repro._progress import human_size
from rest_repro._store import remembered
from rest_repro.features import Execution, usable_cores
from rest_repro.grid._disk import DiskUse, reads_images
from rest_repro.grid._study import Hub, Study

_WIDTH = 110


def describe_plan(study: Study, disk: DiskUse, *, may_load: bool = True) -> str:
    """Without `may_load`, torch is left alone: only what earlier runs found out about the device is said."""
    execution = study.execution
    title = "Plan" if execution.download else "Plan (download=false)"
    lines = [f"{title}: {study.experiment.title or 'rank the hub'}"]
    if disk.passes is not None:
        lines += _wrapped(f"device: {_device(execution, may_load=may_load)}")
    for hub in study.hubs:
        lines += _hub_lines(hub, download=execution.download)
    lines += [f"  {name}: {access.route}{_amount(access.size)}" for name, access in disk.access.items()]
    if study.trains:
        lines.append(f"  ground truth: {train.describe(study.truth)['label']}")
    lines.append(f"  metrics: {', '.join(metric.label for metric in study.metrics) or 'none'}")
    unknown = [name for name, size in disk.downloads.items() if size is None]
    if disk.download_bytes or unknown:
        known = f"about {human_size(disk.download_bytes)}" if disk.download_bytes else "size unknown"
        lines += _wrapped(f"downloads: {known}.{_not_counted(unknown)}")
    room = f"about {human_size(disk.peak_bytes)} more at the peak, of {human_size(disk.free_bytes)} free"
    words = f"disk: {room} in {execution.cache}.{_not_counted([*unknown, *disk.uncounted])}"
    if disk.evicted:
        fate = "leave the cache once scored; keep_features=null keeps them"
        words += f" The features of {inputs.some(disk.evicted)} {fate}."
    lines += _wrapped(words)
    lines.append(f"  work: {inputs.counted(disk.passes or 0, 'pass', 'passes')} through a network")
    return "\n".join(lines)


def absent_images(study: Study) -> Iterator[tuple[str, str, str]]:
    """The target, the subject and the remedy of each gap that `download=false` would leave."""
    for side, images in (*(("target", target) for target in study.targets), ("source", study.source)):
        needed = not study.execution.download and reads_images(study, side)
        if needed and images and not inputs.access_to(images, download=False).present:
            what = "The images" if side == "target" else f"The source {images.name}"
            remedy = (
                f"Not on this machine. Run with download=true, or set {side}.path to a copy (docs/data.md)."
            )
            yield from ((one.name, what, remedy) for one in ([images] if side == "target" else study.targets))


def _device(execution: Execution, *, may_load: bool) -> str:
    def usable() -> str | None:
        return execution.device_name() if may_load and not execution.unused_gpu() else None

    try:
        name = remembered(("device", execution.hardware(), version("torch")), usable)
        if name is None and may_load:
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
    summary = f"  hub {hub.name}: {models.describe_downloads(hub.specs, download=download)}"
    return [summary, *(line.replace("\xa0", " ") for line in listed)]


def _amount(size: int | None, about: str = "about ") -> str:
    return "" if size == 0 else f" ({'size unknown' if size is None else about + human_size(size)})"


def _not_counted(names: Sequence[str]) -> str:
    return f" Not counted, since unknown: {inputs.some(dict.fromkeys(names), 5)}." if names else ""


def _wrapped(text: str, first: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, first, "    ", break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(text)
