"""The paper's words for a figure's axes and caption, in place of the configuration's keys."""

import re
from collections.abc import Iterator, Mapping

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED
from rest_repro.analysis import MetricMethod, SweptMethod, settings_in, unswept
from rest_repro.report._report import Report, span

ALPHA, GAMMA = "\N{GREEK SMALL LETTER ALPHA}", "\N{GREEK SMALL LETTER GAMMA}"
TAU, MINUS = "\N{GREEK SMALL LETTER TAU}", "\N{MINUS SIGN}"
WEIGHTED_TAU = f"weighted Kendall {TAU}"
OPTIMISTIC = "It is chosen on the targets that it is measured on, so it is optimistic."
_HUBS = {
    "cnn": "the ReST paper's CNNs",
    "cnn_released": "the CNNs of ReST's released code",
    "ssl": "self-supervised models",
    "vit": "vision transformers",
}
_KEYS = {
    "alpha": ALPHA,
    "gamma": GAMMA,
    "samples": "images",
    "labelled_samples": "labelled images",
    "labelled_per_class": "labelled images per class",
    "preprocess": "images",
    "source.path": "source",
}
_AXES = {"alpha": f"{ALPHA} (penultimate vs. classifier layer)", "gamma": f"{GAMMA} (adaptation weight)"}
_VALUES = {
    "source": {
        "mini_imagenet": "mini-ImageNet",
        "photos": "built-in photographs (a stand-in for ImageNet)",
        "none": "none (the target's rank alone)",
    },
    "preprocess": {
        "squash": "resized without cropping",
        "crop": "centre-cropped",
        "native": "prepared as each model expects",
    },
}
_TRAINED_BY = {"finetune": "Fine-tuned accuracy", "probe": "Linear-probe accuracy"}


def key_label(key: str) -> str:
    """A user's own parameter keeps its name."""
    return _KEYS.get(key, key.removeprefix("params."))


def axis_label(key: str) -> str:
    return _AXES.get(key) or key_label(key)


def value_label(key: str, value: str | float) -> str:
    # Hydra's range(0,1,0.1) gives 0.7000000000000001.
    if isinstance(value, str) and not re.fullmatch(r"-?\d+\.\d{12,}", value):
        return _VALUES.get(key, {}).get(value, value)
    return f"{float(value):g}"


def describe_values(values: Mapping[str, str | float]) -> str:
    return ", ".join(f"{key_label(key)} = {value_label(key, value)}" for key, value in values.items())


def accuracy_label(report: Report, method: MetricMethod) -> str:
    """A user's file does not say how its accuracies were obtained."""
    if published.is_published(method.rows):
        return _TRAINED_BY["finetune"]
    trained = report.manifest.ground_truth
    return _TRAINED_BY.get(trained.method if trained else "", "Accuracy")


def part_of_hub(report: Report, method: MetricMethod) -> str:
    """How many models have a score and an accuracy, if some have not."""
    counts, whole = _model_counts(method), report.hub_size(method.hub)
    return f"{span(counts)} of {whole} models" if counts.min() < whole else ""


def describe_origin(report: Report, method: MetricMethod) -> str:
    """Origin, coverage and settings, for a caption."""
    if method.origin == MEASURED:
        origin = "Measured by this program"
    elif report.scored_elsewhere:
        origin = "Replayed from scores computed elsewhere"
    else:
        records = "the ReST authors' stable ranks" if method.metric == "rest" else "its authors' scores"
        origin = f"Replayed from {records}"
    if published.is_published(method.rows):
        accuracies = "Shao et al., ECCV 2022"
    else:
        trained = report.manifest.ground_truth
        accuracies = trained.label if trained else "the run's ground truth"
    hub = _HUBS.get(method.hub, f"hub {method.hub}")
    models = f"{span(_model_counts(method))} of {report.hub_size(method.hub)} models"
    settings = "; ".join(filter(None, _settings(method)))
    sentences = [
        f"{origin}: {hub}, {models}, {len(method.targets)} of {len(report.targets)} targets",
        settings and f"Settings: {settings}",
        report.size_note.removesuffix("."),
        f"Accuracies: {accuracies}.",
    ]
    return ". ".join(filter(None, sentences))


def _model_counts(method: MetricMethod) -> pd.Series:
    counts = pd.Series(method.covers.sum(axis=1))
    return counts[counts > 0]


def _settings(method: MetricMethod) -> Iterator[str]:
    """Of every job that the figure shows. Some are empty."""
    shown = method.candidates if isinstance(method, SweptMethod) else [method]
    rows = with_images = pd.concat([one.rows for one in shown])
    if method.metric == "rest" and rows["alpha"].notna().all():  # a file of scores names no settings
        yield describe_values({key: rows[key].iloc[0] for key in _AXES if rows[key].nunique() == 1})
        with_images = rows[rows["samples"].fillna(0) > 0]
        yield f"{span(with_images['samples'])} images" if len(with_images) else "no images"
        yield from (f"source {value_label('source', name)}" for name in with_images["source"].unique())
        yield from (f"{name} shift" for name in with_images["shift"].unique())
    else:
        yield unswept(method.variant)
        yield describe_values(settings_in(method.variant))
        if len(labelled := rows["labelled_samples"].dropna()):
            yield f"{span(labelled)} labelled images"
        if method.metric in ("leep", "nleep") and not rows["logarithm"].fillna(True).astype(bool).any():
            yield "without the logarithm"
    ways = [value_label("preprocess", name) for name in with_images["preprocess"].unique() if name]
    yield f"images {' or '.join(ways)}" if ways else ""
    if (seeds := rows["seed"].nunique()) > 1:
        yield f"mean over {seeds} seeds"
