"""What a run will do and download, said before it starts."""

from rest_repro import inputs, train
from rest_repro._progress import human_size
from rest_repro.ranking import describe_downloads, reads_images
from rest_repro.runner._study import Study


def needed_sets(study: Study) -> dict[str, list[inputs.DataSpec]]:
    """The image sets that some metric reads: none at all for zero-shot ReST."""
    variants = [variant for hub in study.hubs for variant in hub.variants]
    reads_target = study.trains or any(reads_images(study.metrics, variant) for variant in variants)
    reads_source = any(reads_images(study.metrics, variant, "source") for variant in variants)
    return {
        "target": list(study.targets) if reads_target else [],
        "source": [study.source] if study.source and reads_source else [],
    }


def describe_plan(study: Study) -> str:
    download = study.config.download
    lines = [
        f"Plan{'' if download else ' (download=false)'}: {study.config.experiment.title or 'rank the hub'}"
    ]
    lines += [f"  hub {hub.name}: {describe_downloads(hub.specs, download=download)}" for hub in study.hubs]
    total = 0
    for role, specs in needed_sets(study).items():
        for spec in specs:
            route, size = inputs.plan(spec, download=download)
            total += size or 0
            amount = (
                "" if size == 0 else f" ({'size unknown' if size is None else f'about {human_size(size)}'})"
            )
            lines.append(f"  {role} {spec.name}: {route}{amount}")
    if total:
        lines.append(
            f"  images {'to download' if download else 'not on this machine'}: about {human_size(total)}"
        )
    if study.trains:
        lines.append(f"  ground truth: {train.describe(study.config.truth)['label']}")
    lines.append(f"  metrics: {', '.join(metric.label for metric in study.metrics) or 'none'}")
    return "\n".join(lines)
