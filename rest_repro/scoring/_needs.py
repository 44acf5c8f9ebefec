"""What a metric needs of the images, and why one cannot run."""

from collections.abc import Iterable, Sequence

from rest_repro._errors import InputError
from rest_repro._records import Metric, Settings
from rest_repro.features import Samples
from rest_repro.inputs import Annotations
from rest_repro.metrics import require_several

_TASKS = {
    "classification": "single-label classification",
    "multilabel": "multi-label",
    "regression": "regression",
}


def roles_of(metrics: Iterable[Metric], settings: Settings) -> set[str]:
    """The samples that these metrics read: none at all for zero-shot ReST."""
    roles: set[str] = set()
    for needs in (metric.needs for metric in metrics):
        if "pair" in needs or ("source" in needs and not settings.zero_shot):
            roles |= {"target", "source"}
        if needs & {"features", "logits", "labels"}:
            roles |= {"data"} if "labels" in needs else {"data", "unlabelled"}
    return roles


def roles_for(
    metrics: Iterable[Metric], settings: Settings, annotations: Annotations, *, arrays: bool = False
) -> set[str]:
    """The same, for those of the metrics that can run on images with these labels."""
    return roles_of((one for one in metrics if not why_not(one, annotations, arrays=arrays)), settings)


def why_not(metric: Metric, annotations: Annotations, *, arrays: bool = False) -> str:
    """Why a metric cannot run, or "" if it can. `arrays` are features that came without their models."""
    if arrays and metric.needs & {"weights", "pair", "logits"}:
        return "it needs the models themselves, and these are their features alone"
    if "labels" not in metric.needs:
        return ""
    if annotations.task == "none":
        return "it needs labels: give class folders, a CSV of paths and labels, or labels= in Python"
    if annotations.task not in metric.tasks:
        served = " or ".join(_TASKS[task] for task in metric.tasks)
        return f"it is for {served}, and this task is {_TASKS[annotations.task]}"
    return "it needs at least two classes, and the images have one" if annotations.class_count == 1 else ""


def refusals_of(metrics: Iterable[Metric], samples: Samples, *, arrays: bool = False) -> dict[str, str]:
    """By name, the metrics that cannot run on these samples, and why."""
    refusals = {}
    for metric in metrics:
        roles = roles_of([metric], samples.settings)
        lacking = next((cause for role, cause in samples.unavailable.items() if role in roles), "")
        if reason := lacking or why_not(metric, samples.annotations, arrays=arrays):
            refusals[metric.name] = reason
    return refusals


def check_measure(name: str, annotations: Annotations) -> None:
    if name != "auto" and annotations.task != "classification":
        has = (
            f"this task is {_TASKS[annotations.task]}"
            if annotations.task in _TASKS
            else "there are no labels"
        )
        raise InputError(f"The measure {name} is for classes, and {has}. Leave measure out.")


def check_hub_size(models: int, metrics: Sequence[Metric]) -> None:
    if metrics and {metric.name for metric in metrics} <= {"rest", "triangles_prior"}:
        require_several(models, metrics[0].label)
