"""Each stage's options. The flags of `rest-rank`, the arguments of `rank` and Hydra's keys follow from these.

Hydra's schema inherits from them, and cannot express a union with a list or a path. Those are typed `Any`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from rest_repro._errors import InputError, unknown_name
from rest_repro._option import (
    Options,
    at_least,
    listed,
    one_of,
    option,
    or_none,
    path,
    required,
    text,
    weight,
    whole_number,
)

# What is to be predicted for an image: one class, several labels, a number, or nothing.
Task = Literal["classification", "multilabel", "regression", "none"]
PREPROCESS = ("native", "crop", "squash")
PRECISIONS = ("float32", "half", "float16", "bfloat16")
LARGEST_SIZE = 4096  # of a network's input, in pixels
DEFAULT_LABELLED_SAMPLES = 2000  # of `rank`; Hydra reads the whole split, as the paper does
DEFAULT_RESAMPLES = 30
# With these, the estimate orders the models where there are labels. With few or none, `rank` adds
# triangles_prior after the first.
DEFAULT_METRICS = ("ridge", "rest", "knn", "leep", "logme")


def _count_or_all(word: str) -> int | None:
    if word != "all" and not word.isdecimal():
        raise InputError(f"expected a number or 'all', got '{word}'")
    return None if word == "all" else int(word)


def _device(name: str, value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(value)):
        raise unknown_name(name, str(value), ("auto", "cpu", "cuda", "cuda:0", "mps"))
    return str(value)


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    sizes = tuple(whole_number(name, size, 1) for size in listed(value))
    if max(sizes, default=0) > LARGEST_SIZE:
        raise InputError(f"An input size may be {LARGEST_SIZE} pixels at most; got {max(sizes)}.")
    return sizes


@dataclass(kw_only=True)
class ReadOptions(Options):
    """What the user says of their images. The readers infer the rest."""

    path_column: str | None = option(None, "The column of a table that names the images.", "C", check=text)
    label_column: Any = option(None, "The column of the labels, or several for multi-label.", "C", many=True)
    group_column: str | None = option(
        None, "The column of the patient, part or video. A group is never split.", "C", check=text
    )
    group_pattern: str | None = option(
        None, "The group is what this captures from each file's relative path.", "REGEX", check=text
    )
    split: str | None = option(None, "The split to sample from: train (default), another, or all.", "NAME")
    test_split: str | None = option(
        None, "The split that checks the answer: test or else validation (default), another, or none.", "NAME"
    )
    exclude: Any = option(None, "Files and folders to leave out, such as *_mask.png.", "GLOB", many=True)
    task: str = option(
        "auto",
        "auto (default), classification, multilabel, regression or none.",
        "T",
        check=one_of(("auto", *get_args(Task))),
    )

    @property
    def label_columns(self) -> tuple[str, ...]:
        return tuple(map(str, listed(self.label_column)))

    @property
    def excluded(self) -> tuple[str, ...]:
        return tuple(map(str, listed(self.exclude)))


@dataclass(kw_only=True)
class SampleOptions(Options):
    """Which images the models see, and how they are resized. Embeddings keep these."""

    samples: int | None = option(
        None,
        "The sample that is scored without labels (default: 2 images a class, or 200 without classes).",
        "N",
        parse=int,
        check=at_least(2),
    )
    labelled_samples: int | None = option(
        DEFAULT_LABELLED_SAMPLES,
        "The labelled images on which models are compared (default: {default}, or more for many classes), or "
        "all. If it is given, a saved model learns from those alone. In Python, None is all.",
        "N",
        parse=_count_or_all,
        check=or_none(at_least(2)),
    )
    seed: int = option(0, "Fixes every sample (default: {default}).", "N", parse=int, check=at_least(0))
    preprocess: str = option(
        "native",
        "native (each model's own), crop or squash. By default, labelled images that are elongated are tried "
        "with both native and squash.",
        "P",
        check=one_of(PREPROCESS),
    )


@dataclass(kw_only=True)
class EmbedOptions(Options):
    device: str = option("auto", "auto (default), cpu, cuda, cuda:N or mps.", "D", check=_device)
    precision: str = option(
        "float32",
        "float32 (default), float16, bfloat16, or half for whichever of those two suits the device.",
        "P",
        check=one_of(PRECISIONS),
    )
    download: bool = option(True, "Use the network to fetch weights, images or their sizes.")


@dataclass(kw_only=True)
class ScoreOptions(Options):
    alpha: float = option(
        0.51,
        "ReST's weight on the penultimate layer, against the classifier (default: {default}).",
        "A",
        parse=float,
        check=weight,
    )
    gamma: float = option(
        0.21,
        "ReST's weight on the activations, against the weights (default: {default}).",
        "G",
        parse=float,
        check=weight,
    )


@dataclass(kw_only=True)
class JudgeOptions(Options):
    measure: str = option(
        "auto",
        "What the head is fitted for: accuracy, balanced_accuracy, or auto (default), which is balanced "
        "where the classes are uneven.",
        "M",
        check=one_of(("auto", "accuracy", "balanced_accuracy")),
    )
    resamples: int = option(
        DEFAULT_RESAMPLES,
        "The random halves of the images on which the win rate is counted (default: {default}).",
        "N",
        parse=int,
        check=at_least(0),
    )
    ground_truth: Any = option(None, "A table of fine-tuned accuracies to check the scores against.", "CSV")


@dataclass(kw_only=True)
class SearchOptions(Options):
    search: bool = option(False, "Race the named models, or else the catalogue's, and rank the finalists.")
    budget: str | float | None = option(
        None,
        "The time for a search, with its training and saving, such as 5m (default: 10m for the catalogue, "
        "else no limit).",
        "T",
    )
    max_latency: str | float | None = option(
        None, "The limit for one image on this machine, such as 30ms.", "T"
    )
    max_parameters: str | float | None = option(None, "The largest model, such as 30M.", "N")
    sizes: Sequence[int] = option(
        (), "Make each of these input sizes a candidate.", "N", parse=int, many=True, check=_sizes
    )


@dataclass(kw_only=True)
class FitOptions(Options):
    save_model: Any = option(
        None, "Where to save the recommended model, with a head fitted to your labels.", "DIR", check=path
    )
    onnx: bool = option(False, "With the saved model, also write model.onnx.")
    finetune: int = option(
        0,
        "Fine-tune the first N models; the best is the one saved. A search that saves a model tries as many "
        "as its budget allows, unless N is 0.",
        "N",
        parse=int,
        check=at_least(0),
    )


@dataclass(kw_only=True)
class WriteOptions(Options):
    out: Any = option(
        None, "The result folder (default: a new one under outputs/; in Python, none).", "DIR", check=path
    )
    save_embeddings: Any = option(
        None, "Where to save the features, to rank them again without models or images.", "DIR", check=path
    )


@dataclass
class Inputs(Options):
    """What `rank` and `embed` work on."""

    images: Any = required(
        "A folder (flat, or one for each class), a table of paths and labels, hf:NAME or, to rank, saved "
        "embeddings. In Python, also a sequence of PIL images, arrays or paths, a data frame or a data set."
    )
    models: Any = option(
        "starter",
        "Names, patterns, timm:ARCH@FILE or a hub (default: starter; for embeddings, all of theirs). "
        "In Python, also torch.nn.Module objects, or a dictionary that names the models.",
        "M",
        many=True,
    )
    _: KW_ONLY
    labels: Iterable[Any] | None = option(
        None, "Each image's class, list of labels or number, where `images` is a sequence. None is no label."
    )
    groups: Iterable[Any] | None = option(None, "Each image's patient, part or video, likewise.")
    source: Any = option(
        "photos",
        "For ReST: images like the models' training data, or photos (default), mini_imagenet or none.",
        "DIR",
    )


@dataclass(kw_only=True)
class EmbedRequest(EmbedOptions, SampleOptions, ReadOptions, Inputs):
    """The arguments of `embed`."""


@dataclass(kw_only=True)
class RankRequest(WriteOptions, FitOptions, SearchOptions, JudgeOptions, ScoreOptions, EmbedRequest):
    """The arguments of `rank`."""

    metrics: str | Callable[..., float] | Iterable[str | Callable[..., float]] = option(
        DEFAULT_METRICS,
        "Names, core, all or FILE.py:FUNCTION; in Python, also functions. The first that can run orders the "
        "table (default: the cross-validated estimate with labels, triangles_prior without).",
        "NAME",
        many=True,
    )
    commercial: bool = option(False, "Use only weights whose licence is known to allow commercial use.")
    verbose: bool = option(False, "Show every metric and note.")
    dry_run: bool = option(False, "Say what was read and what would run, and load no model.")
