"""What a metric needs of the images."""

from collections.abc import Iterable

from rest_repro._records import Metric, Settings
from rest_repro.inputs import Annotations

_LABELS = {"classification": "classes", "multilabel": "tags", "regression": "numbers"}


def roles_of(metrics: Iterable[Metric], settings: Settings) -> set[str]:
    """The samples that these metrics read: none at all for zero-shot ReST."""
    roles: set[str] = set()
    for needs in (metric.needs for metric in metrics):
        if "pair" in needs or ("source" in needs and not settings.zero_shot):
            roles |= {"target", "source"}
        if needs & {"features", "logits", "labels"}:
            roles |= {"data"} if "labels" in needs else {"data", "unlabelled"}
    return roles


def why_not(metric: Metric, annotations: Annotations, *, arrays: bool = False) -> str:
    """Why a metric cannot run, or "" if it can. `arrays` are features that came without their models."""
    if arrays and metric.needs & {"weights", "pair", "logits"}:
        return "it needs the models themselves, and these are their features alone"
    if "labels" not in metric.needs:
        return ""
    if annotations.task == "none":
        return "it needs labels: give class folders, a CSV of paths and labels, or labels= in Python"
    if annotations.task not in metric.tasks:
        served = " or ".join(_LABELS[task] for task in metric.tasks)
        return f"it needs {served}, and these labels are {_LABELS[annotations.task]}"
    return "it needs at least two classes, and the images have one" if annotations.class_count == 1 else ""
