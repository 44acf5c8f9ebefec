"""What a metric needs of the images."""

from collections.abc import Iterable

from rest_repro._records import Metric, Settings
from rest_repro.inputs import Annotations


def roles_of(metrics: Iterable[Metric], settings: Settings) -> set[str]:
    """The samples that these metrics read: none at all for zero-shot ReST."""
    needs = {need for metric in metrics for need in metric.needs}
    pair = {"target", "source"} if "source" in needs and not settings.zero_shot else set()
    return pair | {"data"} if needs & {"features", "logits", "labels"} else pair


def why_not(metric: Metric, annotations: Annotations, *, arrays: bool = False) -> str:
    """Why a metric cannot run, or "" if it can. `arrays` are features that came without their models."""
    if arrays and metric.needs & {"weights", "logits"}:
        return "it needs the models themselves, and these are their features alone"
    if "labels" not in metric.needs or (annotations.class_count or 0) > 1:
        return ""
    if annotations.class_count:
        return "it needs at least two classes, and the images have one"
    if annotations.numbers is not None:
        return "it needs classes, and these labels are numbers with fractions"
    return "it needs labels: give class folders, a CSV of paths and labels, or labels= in Python"
