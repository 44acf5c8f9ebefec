"""All that a Hydra run is asked to do, checked and resolved before any long work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rest_repro._options import DEFAULT_LABELLED_SAMPLES, DEFAULT_RESAMPLES
from rest_repro._records import Metric, Settings
from rest_repro.features import Execution, Samples
from rest_repro.grid._config import HubConfig
from rest_repro.inputs import DataSpec
from rest_repro.models import ModelSpec
from rest_repro.results import Experiment, GroundTruthRecord
from rest_repro.train import TruthConfig


@dataclass(frozen=True)
class Hub:
    """Models that are compared with each other, under one or more settings."""

    config: HubConfig
    variants: Sequence[Settings]
    members: Mapping[str, str]  # what tables call each model of the whole hub, by its name
    specs: Sequence[ModelSpec] = ()  # of those that run; none where the study reads saved embeddings

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def model_labels(self) -> dict[str, str]:
        """The members that run."""
        only = self.config.only
        return {name: label for name, label in self.members.items() if name in only or not only}


@dataclass(frozen=True)
class Study:
    """The grid. A cell is one hub on one target, under one variant and seed."""

    hubs: Sequence[Hub]
    targets: Sequence[DataSpec]
    source: DataSpec | None
    execution: Execution
    metrics: Sequence[Metric] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # as the user gave them, for the manifest
    repeats: int = 1  # of every variant, each with the next seed
    resamples: int | None = None  # None leaves the choice to `halves`
    measure: str = "auto"  # of the estimates
    ground_truth: pd.DataFrame | None = None  # the user's own accuracies
    truth: TruthConfig = field(default_factory=TruthConfig)  # how to measure accuracies by training
    # How an earlier run trained the accuracies: those of `ground_truth`, or else those saved with embeddings.
    earlier_truth: GroundTruthRecord | None = None
    experiment: Experiment = field(default_factory=Experiment)
    save_to: Path | None = None  # gets a folder of embeddings for each hub and target
    saved: Mapping[tuple[str, str], Path] | None = None  # for `embeddings=DIR`: folders by hub and target

    @property
    def trains(self) -> bool:
        """Whether the run makes its own ground truth."""
        return self.truth.method != "none"

    @property
    def judges_by_training(self) -> bool:
        """Whether the accuracies are trained cells: this run's, or those saved with its embeddings."""
        return self.trains or (self.earlier_truth is not None and self.ground_truth is None)

    @property
    def paper_targets(self) -> list[str]:
        """A user's folder that is called cifar10 is not the set that the published numbers are about."""
        return [one.name for one in self.targets if one.kind == "named"]

    def has_ground_truth(self, hub: Hub) -> bool:
        is_published = hub.config.ground_truth and bool(self.paper_targets)
        return self.ground_truth is not None or self.judges_by_training or is_published

    def chooses_a_model(self, hub: Hub) -> bool:
        """An experiment, or a run that knows the accuracies, is about the metrics, and gives no advice."""
        return not (self.experiment.name or self.has_ground_truth(hub))

    @property
    def cells(self) -> int:
        return len(self.targets) * sum(len(self.settings(hub)) for hub in self.hubs)

    def halves(self, samples: Samples) -> int:
        """How often to resample for the verdict. By default, wherever that costs no more than in `rank`."""
        if self.resamples is not None:
            return self.resamples
        # An experiment's answer is its tables, so it needs no verdict on each of its rankings.
        large = len(samples.rows.get("data", ())) > DEFAULT_LABELLED_SAMPLES
        return 0 if large or self.experiment.name else DEFAULT_RESAMPLES

    def settings(self, hub: Hub) -> list[Settings]:
        """Every variant with every seed."""
        return [replace(one, seed=one.seed + step) for one in hub.variants for step in range(self.repeats)]
