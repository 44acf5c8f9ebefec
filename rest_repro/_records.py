"""The types that the other modules hand to each other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rest_repro._option import at_least, one_of, option
from rest_repro._options import SampleOptions, ScoreOptions, Task

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

SHIFTS = ("absolute", "signed")
ORDERS = ("hashed", "randperm", "first")
MEASURED, REPLAYED, REPORTED = ORIGINS = ("measured", "replayed", "reported")
DEFAULT_SAMPLES = 200


@dataclass(kw_only=True, unsafe_hash=True)
class Settings(SampleOptions, ScoreOptions):
    """The options of sampling and scoring: what tells one row of results from another."""

    variant: str = ""  # the row's label where an experiment or a sweep has several settings
    source: str = "photos"  # the source's name
    k: int = option(2, "ReST's images for each class, unless `samples` is set.", check=at_least(0))
    labelled_per_class: int | None = option(None, "The most labelled images of a class.", check=at_least(1))
    shift: str = option("absolute", "Whether ReST keeps the sign of the shift.", check=one_of(SHIFTS))
    order: str = option("hashed", "How ReST's images are sampled.", check=one_of(ORDERS))
    logarithm: bool = True  # of LEEP and NLEEP

    @property
    def zero_shot(self) -> bool:
        """Whether ReST uses the weights alone and reads no image."""
        return self.gamma == 0 or (self.k == 0 and self.samples is None)

    def sample_size(self, classes: int | None) -> int:
        """The size of the unlabelled sample, which other metrics need even where ReST is zero-shot."""
        if self.samples is not None:
            return self.samples
        return max(self.k, 1) * classes if classes and classes > 1 else DEFAULT_SAMPLES


@dataclass(frozen=True)
class Note:
    """Something that a reader of the results should know."""

    text: str
    minor: bool = False  # it does not bear on the answer, so only a verbose report shows it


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
class LayerRank:
    """A chosen layer, and the raw stable rank of its weight as a (rows, columns) matrix."""

    name: str
    rows: int
    columns: int
    stable_rank: float


@dataclass(frozen=True)
class ModelCard:
    """What is known of a model. Features that a user brings as arrays have an empty card."""

    parameters: int | None = None
    penultimate: LayerRank | None = None
    classifier: LayerRank | None = None  # None without a trained head
    notes: tuple[str, ...] = ()  # what a reader should know, such as an overridden layer
    sha256: str | None = None  # of the weights
    preprocessing: Preprocessing | None = None
    latency_ms: float | None = None  # of one image alone, through the plain network, on the run's device
    imagenet_accuracy: float | None = None  # top-1, as the model's library publishes it
    licence: str | None = None  # of the weights, as their publisher names it; None where it is unknown
    weights_from: str | None = None  # the address that they were downloaded from; None for a user's own file


@dataclass(frozen=True)
class LinearHead:
    """One linear layer on a model's features: its own classifier, or one fitted to a user's labels."""

    weight: NDArray[Any]  # (outputs, width)
    bias: NDArray[Any]

    def outputs(self, features: NDArray[Any]) -> NDArray[Any]:
        outputs = features @ self.weight.T
        outputs += self.bias
        return outputs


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

    card: ModelCard
    target: Features | None = None  # ReST's unlabelled sample; None when zero-shot
    source: Features | None = None  # as many rows as `target`; None when zero-shot or source=none
    data: Features | None = None  # the other metrics' sample: the labelled one, or else the unlabelled one
    labels: NDArray[Any] | None = None  # of `data`: class numbers, a matrix of tags, or numbers
    task: Task = "classification"
    groups: NDArray[np.intp] | None = None  # of `data`: shared by a group's images, and by near-copies
    unlabelled: Features | None = None  # of a partly labelled set; joins `data` for the label-free metrics
    promise: float | None = None  # the catalogue's, where it lists the model
    matrices: Callable[[], Mapping[str, NDArray[np.float32]]] = dict  # the weights of the card's layers


# "pair" stands for ReST's two samples, and "source" for the same unless it is zero-shot.
# "features" and "logits" are those of `Evidence.data`.
Need = Literal["weights", "source", "pair", "features", "logits", "labels", "groups", "promise"]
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
    fewest_images: int = 0  # that a resampled half must hold for its score to mean anything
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
