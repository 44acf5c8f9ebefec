"""The frozen types that the other modules hand to each other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rest_repro._errors import InputError, unknown_name

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

PREPROCESS = ("native", "crop", "squash")
SHIFTS = ("absolute", "signed")
MEASURED, REPLAYED, REPORTED = ORIGINS = ("measured", "replayed", "reported")
DEFAULT_SAMPLES = 200
DEFAULT_LABELLED_SAMPLES = 2000  # of `rank`; Hydra reads the whole split, as the paper does
DEFAULT_RESAMPLES = 30
# Ridge leads where there are labels, and ReST where there are none: docs/benchmark.md says why.
DEFAULT_METRICS = ("ridge", "rest", "knn", "leep", "logme")
HEADLESS_NOTE = "It has no trained classifier, so it is scored without one."

# What is to be predicted for an image: its class, its tags, a number, or nothing.
Task = Literal["classification", "multilabel", "regression", "none"]


def whole_number(name: str, value: Any, least: int) -> int:
    """An option's value as a plain int, from any type of number."""
    if not (isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())):
        raise InputError(f"{name} must be a whole number; got {value!r}.")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}; got {value}.")
    return int(value)


@dataclass(frozen=True)
class Settings:
    """What tells one row of results from another, besides hub, target, model and metric."""

    variant: str = ""  # the row's label where an experiment or a sweep has several settings
    source: str = "photos"
    preprocess: str = "native"
    k: int = 2
    samples: int | None = None  # ReST's unlabelled sample; None means k for each class
    labelled_samples: int | None = None  # cap on the labelled sample; None means the whole split
    labelled_per_class: int | None = None
    alpha: float = 0.51
    gamma: float = 0.21
    shift: str = "absolute"
    logarithm: bool = True  # of LEEP and NLEEP
    seed: int = 0

    def __post_init__(self) -> None:
        # Kept as plain numbers, since they go into cache keys and manifests.
        for name in ("alpha", "gamma"):
            value = getattr(self, name)
            if not 0 <= value <= 1:
                raise InputError(f"{name} is a weight, so it must lie in 0..1; got {value}.")
            object.__setattr__(self, name, float(value))
        lowest = {"k": 0, "seed": 0, "samples": 2, "labelled_samples": 2, "labelled_per_class": 1}
        for name, least in lowest.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        if self.preprocess not in PREPROCESS:
            raise unknown_name("preprocess", self.preprocess, PREPROCESS)
        if self.shift not in SHIFTS:
            raise unknown_name("shift", self.shift, SHIFTS)

    @property
    def zero_shot(self) -> bool:
        """Whether ReST uses the weights alone and reads no image."""
        return self.gamma == 0 or (self.k == 0 and self.samples is None)

    def sample_size(self, classes: int | None) -> int:
        """How many images ReST draws from a target with this many classes."""
        if self.zero_shot:
            return 0
        if self.samples is not None:
            return self.samples
        return self.k * classes if classes and classes > 1 else DEFAULT_SAMPLES


@dataclass(frozen=True)
class Geometry:
    """How an image of any size becomes a network's input. Equal geometries share decoded pixels."""

    size: tuple[int, int]  # height and width of the input
    resize: int | tuple[int, int]  # an int is the shorter side, a pair is exact; a centre crop follows
    interpolation: str = "bicubic"  # the name of a Pillow filter, in lower case


@dataclass(frozen=True)
class Preprocessing:
    """What one model's images went through."""

    geometry: Geometry
    mean: tuple[float, float, float]  # of red, green and blue, on a scale of 0 to 1
    std: tuple[float, float, float]


@dataclass(frozen=True)
class LazyImage:
    """One image, not yet decoded."""

    name: str  # for people: a path relative to its folder, or a row number
    digest: str  # SHA-256 of the content, in hex
    # Gives 8-bit upright RGB or raises UnreadableImageError. Safe to call from several threads.
    decode: Callable[[], Image] = field(compare=False, repr=False)
    path: Path | None = field(default=None, compare=False)  # where it is a file of its own


@dataclass(frozen=True)
class Sample:
    """Images in a seeded order, with their class numbers where they were drawn by class."""

    images: tuple[LazyImage, ...]
    labels: tuple[int, ...] | None = None


@dataclass(frozen=True)
class LayerRank:
    """A chosen layer, and the raw stable rank of its weight as a (rows, columns) matrix."""

    name: str
    rows: int
    columns: int
    stable_rank: float


@dataclass(frozen=True)
class ModelCard:
    """What is known of a model before it sees an image."""

    parameters: int
    penultimate: LayerRank
    classifier: LayerRank | None  # None without a trained head
    notes: tuple[str, ...] = ()  # what a reader should know, such as an overridden layer


@dataclass(frozen=True)
class Features:
    """One float32 row for each image."""

    penultimate: NDArray[np.float32]
    logits: NDArray[np.float32] | None

    @classmethod
    def join(cls, parts: Sequence[Features]) -> Features:
        if len(parts) == 1:
            return parts[0]
        logits = [part.logits for part in parts if part.logits is not None]
        return cls(
            np.concatenate([part.penultimate for part in parts]), np.concatenate(logits) if logits else None
        )

    def take(self, rows: Sequence[int] | NDArray[np.intp]) -> Features:
        return Features(self.penultimate[rows], None if self.logits is None else self.logits[rows])

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        return {name: array for name, array in vars(self).items() if array is not None}


@dataclass(frozen=True)
class Evidence:
    """What a metric may look at for one model. Only what the metric `needs` is sure to be there."""

    card: ModelCard | None  # None for features that a user brought as arrays
    target: Features | None = None  # ReST's unlabelled sample; None when zero-shot
    source: Features | None = None  # as many rows as `target`; None when zero-shot or source=none
    data: Features | None = None  # the other metrics' sample: the labelled one, or else the unlabelled one
    labels: NDArray[Any] | None = None  # of `data`: class numbers, a matrix of tags, or numbers
    task: Task = "classification"
    groups: NDArray[np.intp] | None = None  # of `data`: shared by a group's images, and by near-copies
    unlabelled: Features | None = None  # of a partly labelled set; joins `data` for the label-free metrics
    matrices: Callable[[], Mapping[str, NDArray[np.float32]]] = dict  # the weights of the card's layers


# "pair" stands for ReST's two samples, and "source" for the same unless it is zero-shot.
# "features" and "logits" are those of `Evidence.data`.
Need = Literal["weights", "source", "pair", "features", "logits", "labels", "groups"]
# One model's measurements: plain numbers, or arrays where the hub step needs them.
Parts = Mapping[str, Any]


@dataclass(frozen=True)
class Metric:
    """Measures each model alone, then combines the measurements across the hub. Higher is better."""

    name: str
    label: str
    needs: frozenset[Need]
    # May read `seed` and `logarithm` of the settings, and nothing else: its result is cached on those.
    measure: Callable[[Evidence, Settings], Parts]
    combine: Callable[[Sequence[Parts], Settings], NDArray[np.float64]]
    caveat: str = ""  # printed wherever the metric appears
    tasks: tuple[Task, ...] = ("classification",)  # that it serves, if it needs labels
    slow: bool = False  # too costly to repeat on resampled images
    code: tuple[Callable[..., Any], ...] = ()  # the functions that `metrics.code_version` starts from
    version: str = ""  # of a user's metric that asks for the cache
    options: frozenset[str] = frozenset()  # the keys of the configuration that it reads, beside its samples'

    @property
    def is_cached(self) -> bool:
        return bool(self.code or self.version)


AGREEMENT_MEASURES = ("tau_w", "tau", "pearson", "pearson_w", "rel_at_1", "rel_at_3", "regret")
COMPONENT_COLUMNS = (
    "weight_penultimate",
    "weight_classifier",
    "source_penultimate",
    "source_classifier",
    "target_penultimate",
    "target_classifier",
    "weight_penultimate_rows",
    "weight_penultimate_cols",
    "weight_classifier_rows",
    "weight_classifier_cols",
    "penultimate_width",
)
