"""What a run will do and download, said before it starts."""

import textwrap
from collections.abc import Iterator, Sequence

from rest_repro import inputs, models, train
from rest_repro._progress import human_size
from rest_repro.run._study import Study
from rest_repro.scoring import roles_of

_WIDTH = 110


def describe_plan(study: Study) -> str:
    download = study.download
    lines = [f"Plan{'' if download else ' (download=false)'}: {study.experiment.title or 'rank the hub'}"]
    for hub in study.hubs:
        lines.append(f"  hub {hub.name}: {describe_downloads(hub.specs, download=download)}")
        names = textwrap.wrap(
            ", ".join(hub.model_labels), _WIDTH, break_long_words=False, break_on_hyphens=False
        )
        lines += [f"    {line}" for line in names]
    total = 0
    for side, spec in _needed_sets(study):
        route, size = inputs.plan(spec, download=download)
        total += size or 0
        amount = "" if size == 0 else f" ({'size unknown' if size is None else f'about {human_size(size)}'})"
        lines.append(f"  {side} {spec.name}: {route}{amount}")
    if total:
        lines.append(
            f"  images {'to download' if download else 'not on this machine'}: about {human_size(total)}"
        )
    if study.trains:
        lines.append(f"  ground truth: {train.describe(study.truth)['label']}")
    lines.append(f"  metrics: {', '.join(metric.label for metric in study.metrics) or 'none'}")
    return "\n".join(lines)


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
    for side, spec in () if study.download else _needed_sets(study):
        if inputs.plan(spec, download=True)[1] != 0:
            what = "The images" if side == "target" else f"The source {spec.name}"
            remedy = (
                f"Not on this machine. Run with download=true, or set {side}.path to a copy (docs/data.md)."
            )
            yield from (
                (target.name, what, remedy) for target in ([spec] if side == "target" else study.targets)
            )


def _needed_sets(study: Study) -> list[tuple[str, inputs.DataSpec]]:
    """The unopened sets that something reads, each as "target" or "source": none for zero-shot ReST."""
    roles = {role for hub in study.hubs for one in hub.variants for role in roles_of(study.metrics, one)}
    targets = [("target", target) for target in study.targets if roles or study.trains]
    source = [("source", study.source)] if "source" in roles else []
    return [(side, spec) for side, spec in (*targets, *source) if isinstance(spec, inputs.DataSpec)]
