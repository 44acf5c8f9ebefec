"""The typed schema of the configuration. Its groups are in `conf/`; docs/configuration.md explains them."""

from dataclasses import dataclass, field
from typing import Any

from rest_repro._options import (
    DEFAULT_METRICS,
    EmbedOptions,
    JudgeOptions,
    SampleOptions,
    ScoreOptions,
    WriteOptions,
)
from rest_repro.inputs import DataSpec
from rest_repro.results import Experiment
from rest_repro.train import TruthConfig


@dataclass
class HubConfig:
    name: str = "custom"
    models: list[Any] = field(default_factory=list)
    only: list[str] = field(default_factory=list)  # the members to run; all by default
    include: list[str] = field(default_factory=list)  # hubs whose models join this one
    each: list[str] = field(default_factory=list)  # hubs that run side by side
    ground_truth: bool = False  # whether the shipped accuracies are about these models
    size: int | None = None  # the input size of every member that sets none
    preprocess: str | None = None
    shift: str | None = None
    samples: int | None = None
    order: str | None = None
    path: str | None = None
    note: str | None = None


@dataclass
class MetricsConfig:
    names: list[str] = field(default_factory=lambda: list(DEFAULT_METRICS))


@dataclass
class VariantConfig:
    """One row of an experiment that compares several settings."""

    label: str = ""
    k: int | None = None
    samples: int | None = None
    labelled_per_class: int | None = None
    alpha: float | None = None
    gamma: float | None = None
    # The keys that the label speaks of; by default, all that this variant sets. The label is dropped when
    # the command line sets one of them.
    named_for: list[str] | None = None


@dataclass(kw_only=True)
class Config(WriteOptions, JudgeOptions, ScoreOptions, EmbedOptions, SampleOptions):
    """The stages' options, and the keys that only an experiment has."""

    hub: HubConfig = field(default_factory=HubConfig)
    target: DataSpec = field(default_factory=DataSpec)
    source: DataSpec = field(default_factory=DataSpec)
    metrics: MetricsConfig = field(default_factory=MetricsConfig)
    params: dict[str, Any] = field(default_factory=dict)  # of the users' own metrics
    truth: TruthConfig = field(default_factory=TruthConfig)
    experiment: Experiment = field(default_factory=Experiment)
    variants: list[VariantConfig] = field(default_factory=list)

    # Unlike in `rank`, these have no value by default: the hub or the experiment chooses.
    labelled_samples: int | None = None
    preprocess: str | None = None  # type: ignore[assignment]
    resamples: int | None = None  # type: ignore[assignment]

    k: int | None = None
    labelled_per_class: int | None = None
    shift: str | None = None
    order: str | None = None
    logarithm: bool = True
    repeats: int = 1
    keep_features: int | None = None
    check_disk: bool = True
    strict: bool = False
    scores: str | None = None
    second_ground_truth: str | None = None  # also judges `scores`
    redraw: str | None = None
    embeddings: str | None = None
    shards: int = 1
    shard: int | None = None

    def __post_init__(self) -> None:
        # To Hydra, `out=` means no value, and a folder called 2024 is a number.
        for name, value in self.only(WriteOptions).items():
            setattr(self, name, None if value in (None, "") else str(value))
        super().__post_init__()
