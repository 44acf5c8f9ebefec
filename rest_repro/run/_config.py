"""The typed schema of the configuration. Its values are in `conf/`; docs/configuration.md explains them."""

from dataclasses import dataclass, field
from typing import Any

from rest_repro._records import DEFAULT_METRICS, Settings
from rest_repro.inputs import DataSpec
from rest_repro.results import Experiment
from rest_repro.train import TruthConfig


@dataclass
class HubConfig:
    name: str = "custom"
    models: list[Any] = field(default_factory=list)
    include: list[str] = field(default_factory=list)  # hubs whose models join this one
    each: list[str] = field(default_factory=list)  # hubs that run side by side
    ground_truth: bool = False  # whether the shipped accuracies are about these models
    preprocess: str | None = None
    shift: str | None = None
    samples: int | None = None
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


@dataclass
class Config:
    hub: HubConfig = field(default_factory=HubConfig)
    target: DataSpec = field(default_factory=DataSpec)
    source: DataSpec = field(default_factory=DataSpec)
    metrics: MetricsConfig = field(default_factory=MetricsConfig)
    params: dict[str, Any] = field(default_factory=dict)  # of the users' own metrics
    truth: TruthConfig = field(default_factory=TruthConfig)
    experiment: Experiment = field(default_factory=Experiment)
    variants: list[VariantConfig] = field(default_factory=list)

    k: int | None = None
    samples: int | None = None
    labelled_samples: int | None = None
    labelled_per_class: int | None = None
    alpha: float = Settings.alpha
    gamma: float = Settings.gamma
    preprocess: str | None = None
    shift: str | None = None
    logarithm: bool = True
    seed: int = 0
    repeats: int = 1
    resamples: int | None = None

    device: str = "auto"
    precision: str = "float32"
    download: bool = True
    keep_features: int | None = None
    check_disk: bool = True
    strict: bool = False
    ground_truth: str | None = None
    scores: str | None = None
    out: str | None = None
    redraw: str | None = None
    save_embeddings: str | None = None
    embeddings: str | None = None
    shards: int = 1
    shard: int | None = None
