"""All that a run is asked to do, checked and resolved before any long work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rest_repro._errors import InputError
from rest_repro._records import DEFAULT_LABELLED_SAMPLES, DEFAULT_RESAMPLES, Metric, Settings
from rest_repro.features import Draw, Embedded, Execution, Samples
from rest_repro.inputs import DataSpec, ImageSet
from rest_repro.models import ModelSpec
from rest_repro.results import Experiment, Search
from rest_repro.run._config import HubConfig
from rest_repro.train import TruthConfig

# A set of images that is open already, or that is opened when a metric first reads it.
Images = ImageSet | DataSpec


@dataclass(frozen=True)
class Hub:
    """Models that are compared with each other, under one or more settings."""

    name: str
    variants: Sequence[Settings]
    specs: Sequence[ModelSpec] = ()
    embedded: Embedded | None = None  # their features of the study's target, in place of `specs`
    note: str = ""
    has_published_accuracy: bool = False
    config: HubConfig | None = None  # where Hydra made the hub
    # For `embeddings=DIR`: the folder of each target. `embedded` and `draws` are read from one at a time.
    folders: Mapping[str, Path] = field(default_factory=dict)
    draws: Sequence[Draw] = ()
    search: Search | None = None  # where these models are the finalists of one

    @property
    def model_labels(self) -> dict[str, str]:
        """What each model is called in tables, by its name."""
        if self.embedded is None:
            return {spec.name: spec.label for spec in self.specs}
        embedded = {model.name: model.label for model in self.embedded.models}
        return embedded | {name: name for name in self.embedded.failures}

    @property
    def is_arrays(self) -> bool:
        """Whether the features came without their models."""
        return self.embedded is not None and not any(model.card for model in self.embedded.models)

    def check_size(self, metrics: Sequence[Metric]) -> None:
        if (count := len(self.model_labels)) < 2 and [metric.name for metric in metrics] == ["rest"]:
            raise InputError(
                f"ReST scores models relative to each other, so it needs at least two; got {count}."
            )


@dataclass(frozen=True)
class Study:
    hubs: Sequence[Hub]
    targets: Sequence[Images]
    source: Images | None
    execution: Execution
    metrics: Sequence[Metric] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # as the user gave them, for the manifest
    download: bool = True
    repeats: int = 1  # of every variant, each with the next seed
    resamples: int | None = None  # None leaves the choice to `halves`
    ground_truth: pd.DataFrame | None = None  # the user's own accuracies
    truth: TruthConfig = field(default_factory=TruthConfig)  # how to measure accuracies by training
    experiment: Experiment = field(default_factory=Experiment)
    # A benchmark scores a hub whole or not at all, since without one model every z-score would move.
    whole_hubs: bool = False
    save_to: Path | None = None  # gets a folder of embeddings for each hub and target

    @property
    def trains(self) -> bool:
        """Whether the run makes its own ground truth."""
        return self.truth.method != "none"

    @property
    def paper_targets(self) -> list[str]:
        """A user's folder that is called cifar10 is not the set that the published numbers are about."""
        return [one.name for one in self.targets if isinstance(one, DataSpec) and one.kind == "named"]

    @property
    def rankings(self) -> int:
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
