"""The schema of `manifest.json`: all that a run records beside its tables."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec

from rest_repro._records import ModelCard
from rest_repro.inputs import DataSummary
from rest_repro.results._mistakes import Mistakes

FORMAT_VERSION = 1
ESTIMATE = "estimate"  # stands in place of a metric's name where the estimate orders the models
TO_LABEL = "to_label.csv"  # in the result folder of a search without labels


@dataclass
class Experiment:
    """The tables and figures to write. Also the schema of the configuration's `experiment`."""

    name: str = ""
    title: str = ""
    tables: list[str] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)  # printed tables to set beside ours
    fresh_cache: bool = False
    rows: list[str] = field(default_factory=list)  # the methods to show; all by default
    columns: list[str] = field(default_factory=list)  # the targets to show, likewise
    focus: list[str] = field(default_factory=list)  # the metrics that figures and audits are about
    lower_is_better: list[str] = field(default_factory=list)  # of the metrics in a file of scores
    captions: bool = True  # false leaves a figure's title and notes to the paper's own caption


@dataclass(frozen=True)
class HubRecord:
    models: dict[str, str]  # each name's label; of the whole hub, even where only a part was measured
    note: str = ""
    verified: dict[str, str] = field(default_factory=dict)  # the models shown to be SFDA's, and by what


@dataclass(frozen=True)
class MetricRecord:
    label: str
    caveat: str = ""
    baseline: bool = False  # a ranking that needs no images, such as by parameter count
    reads: tuple[str, ...] = ()  # its inputs, and the keys of the configuration that it depends on


@dataclass(frozen=True)
class Baselines:
    """One hub's scores under the free baselines."""

    fixed_ranking: dict[str, dict[str, float]] = field(default_factory=dict)  # by target and model
    parameter_count: dict[str, int | float] = field(default_factory=dict)  # a scores file may give millions
    imagenet_accuracy: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class GroundTruthRecord:
    """How a run trained its own accuracies."""

    method: str
    label: str
    # The method's own settings, and each model's training on each target. The file has them beside `method`.
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> Self:
        details = dict(plain)
        return cls(details.pop("method"), details.pop("label"), details)

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.method, "label": self.label, **self.details}


@dataclass(frozen=True)
class SampleRecord:
    hub: str
    target: str
    variant: str
    seed: int
    role: str
    images: int
    fingerprint: str


@dataclass(frozen=True)
class Gap:
    """Something that was asked for and not measured."""

    hub: str
    target: str
    what: str
    reason: str
    model: str | None = None  # where a model was left out
    cause: str = ""  # equal for models that were left out for the same kind of reason


@dataclass
class _Measured:
    measure: str  # by its name in `metrics`, which is all that the file stores of it

    @property
    def is_multi_label(self) -> bool:
        return self.measure == "mean average precision"

    def text(self, value: float) -> str:
        return f"{value:.2f}" if self.measure == "R²" else f"{value:.1f}%"

    def as_shown(self, value: float) -> float:
        return float(self.text(value).rstrip("%"))

    def difference(self, gap: float) -> str:
        return f"{abs(gap):.2f}" if self.measure == "R²" else f"{abs(gap):.1f} points"


@dataclass
class OtherAccuracy(_Measured):
    """Plain accuracy beside balanced, or the reverse, of the same predictions."""

    value: float
    baseline: float


@dataclass
class _WithInterval(_Measured):
    value: float
    low: float  # of the 95% interval
    high: float
    baseline: float  # the chance level

    def with_interval(self) -> str:
        return f"{self.text(self.value)} ({self.text(self.low)} to {self.text(self.high)})".replace(
            "% to", " to"
        )


@dataclass
class Estimate(_WithInterval):
    """The cross-validated performance of a linear head on one model's frozen features."""

    curve: list[tuple[int, float]]  # the value by the number of labelled images
    weakest: dict[str, float]  # the classes with the lowest recall, or average precision if multi-label
    other: OtherAccuracy | None = None


@dataclass
class HeldOutScore(_WithInterval):
    """One model on the test split, less the copies of training images."""

    model: str
    split: str
    images: int  # that the value is of
    split_images: int  # more than those and the copies, where a search's budget allowed only a sample
    training_images: int
    copies: int
    with_copies: float | None  # the value with them, where they were left out
    other: OtherAccuracy | None
    missing: list[str]  # the classes or labels that no test image has
    few_groups: int  # where the groups are so few that the interval holds for them alone, and else 0
    finetuned: bool = False
    mean_error: float | None = None  # a regression's mean absolute error, in the labels' units

    @property
    def is_of_copies(self) -> bool:
        return bool(self.copies) and self.with_copies is None


@dataclass
class Candidate:
    """A model with a linear head, or fine-tuned. A value is None if it is undefined for these labels."""

    model: str
    finetuned: bool
    validation: float | None
    test: float | None
    chosen: bool = False


@dataclass
class Trained(_Measured):
    """What `finetune` and `save_model` did."""

    candidates: list[Candidate] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    saved: str | None = None  # the model's name
    folder: str | None = None  # that it was saved in, as the user named it
    problem: str | None = None  # why the request could not be met
    estimate: Estimate | None = None  # of a fine-tuned winner, on the validation images

    @property
    def lines(self) -> list[str]:
        return [*self.sentences, *filter(None, [self.problem])]


@dataclass(frozen=True)
class VerdictRecord:
    """How far one ranking can be trusted."""

    metric: str  # the ranking metric, or `ESTIMATE`
    winner: str | None
    shortlist: list[str]
    first_share: dict[str, dict[str, float]]  # win rates over resampled halves, by metric and model
    sentences: list[str]
    hub: str = ""
    target: str = ""
    variant: str = ""
    seed: int | None = None
    recommended: str | None = None
    cheaper: str | None = None  # a markedly cheaper model that cannot be told from the recommended one
    test: HeldOutScore | None = None  # of the recommended model
    estimates: dict[str, Estimate] = field(default_factory=dict)  # by model, best first
    details: list[str] = field(default_factory=list)  # what the other metrics say
    asides: list[str] = field(default_factory=list)  # the notes that only a verbose report shows


@dataclass(frozen=True)
class Entrant:
    """A candidate that finished a round of a search."""

    name: str
    images: int  # in the last round that it finished
    scores: list[float]  # in each round. Only those of one round can be compared
    finalist: bool
    behind: bool  # significantly worse than the best model of its last round
    batched_ms: float  # for an image
    licence: str | None = None


@dataclass(frozen=True)
class Search:
    candidates: int
    rounds: list[int]  # the planned number of images in each
    entrants: list[Entrant]  # those that finished the most rounds come first
    luck: float  # the selection bias subtracted from the finalists' estimates, in standard errors
    stopped: bool = False  # by the user
    to_label: list[str] = field(default_factory=list)  # a diverse sample of image paths, if none has a label
    metric: str = "ridge"  # of the entrants' scores. Folders that do not name it hold ridge's


@dataclass(frozen=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    created: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # as given to `rank` or resolved by Hydra
    experiment: Experiment = field(default_factory=Experiment)
    versions: dict[str, str] = field(default_factory=dict)
    devices: list[str] = field(default_factory=list)
    hubs: dict[str, HubRecord] = field(default_factory=dict)
    targets: list[str] = field(default_factory=list)
    paper_targets: list[str] = field(default_factory=list)  # those that are the benchmark's own data sets
    metrics: dict[str, MetricRecord] = field(default_factory=dict)
    variants: list[str] = field(default_factory=list)
    models: dict[str, dict[str, ModelCard]] = field(default_factory=dict)  # by hub and model
    baselines: dict[str, Baselines] = field(default_factory=dict)  # by hub
    data: dict[str, dict[str, Any]] = field(default_factory=dict)  # each image set's route, split and size
    samples: list[SampleRecord] = field(default_factory=list)
    skipped_images: dict[str, dict[str, str]] = field(default_factory=dict)  # by image set: name and reason
    not_measured: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    # The file leaves out those below that are None.
    overrides: list[str] | None = None  # Hydra's command line
    jobs: list[dict[str, Any]] | None = None  # of a sweep: what each job was given, and where it differs
    ground_truth: GroundTruthRecord | None = None  # where the run trained its own
    verdict: VerdictRecord | None = None  # where the run holds just one ranking
    reading: DataSummary | None = None  # how that ranking's images and labels were read
    images: dict[str, list[str]] | None = None  # the names in that ranking's samples, by role
    previews: dict[str, list[str]] | None = None  # a few of those images for each class: JPEG files in base64
    search: Search | None = None  # that led to that ranking
    trained: Trained | None = None  # after that ranking
    mistakes: Mistakes | None = None  # of the model that it recommends
    verdicts: list[VerdictRecord] | None = None  # where it holds several
    files: list[str] | None = None  # all that this program wrote into the folder

    @property
    def every_verdict(self) -> list[VerdictRecord]:
        return [self.verdict] if self.verdict else self.verdicts or []

    def is_estimate(self, metric: str) -> bool:
        """A user's own metric may have that name too."""
        return metric == ESTIMATE and metric not in self.metrics

    @property
    def scored_elsewhere(self) -> bool:
        """Whether the scores were read from a user's file."""
        return bool(self.settings.get("scores"))

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> Self:
        manifest = msgspec.convert(plain, cls)
        if manifest.ground_truth:
            return replace(manifest, ground_truth=GroundTruthRecord.from_dict(plain["ground_truth"]))
        return manifest

    def to_dict(self) -> dict[str, Any]:
        values = vars(self) | {"ground_truth": self.ground_truth and self.ground_truth.to_dict()}
        plain = msgspec.to_builtins(values, enc_hook=str)  # options may be paths, or text of a subclass
        return {key: value for key, value in plain.items() if value is not None}
