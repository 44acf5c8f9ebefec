"""The settings of training, and the schema of `conf/truth/*.yaml`."""

import math
from dataclasses import dataclass, field
from typing import Any

from rest_repro._errors import InputError, unknown_name

_LABELS = {"none": "", "probe": "a linear probe's test accuracy", "finetune": "fine-tuned test accuracy"}
_SFDA_VALUES = ("recipe", "learning_rates", "weight_decays", "steps", "batch_size", "repeats", "image_size")
_VALUES = {"none": (), "probe": ("penalties", "validation"), "finetune": (*_SFDA_VALUES, "validation")}
_RECIPES = ("sfda", "short")
_SFDA_IMAGE_SIZE = 224


@dataclass
class TruthConfig:
    """How ground truth is measured. The defaults for fine-tuning are SFDA's. See docs/training.md."""

    method: str = "none"
    validation: float = 0.2  # the share of the training images on which the grid is evaluated

    penalties: list[float] = field(default_factory=lambda: [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9])

    recipe: str = "sfda"  # the optimiser, the schedule and the augmentation
    learning_rates: list[float] = field(default_factory=lambda: [1e-1, 1e-2, 1e-3, 1e-4])
    weight_decays: list[float] = field(default_factory=lambda: [1e-3, 1e-4, 1e-5, 1e-6, 0.0])
    steps: int = 5000
    batch_size: int = 128
    repeats: int = 3
    image_size: int | None = None  # None is the model's size under `crop`
    checkpoint_seconds: float = 300


@dataclass(frozen=True)
class Hyperparameters:
    """Those of one fine-tuning: a point of the grid, and its seeds."""

    learning_rate: float
    weight_decay: float
    steps: int
    batch_size: int
    seed: int
    repeat: int = 0


def check(config: TruthConfig) -> None:
    """Refuse values that could not be trained with."""
    if config.method not in _LABELS:
        raise unknown_name("truth method", config.method, _LABELS)
    if config.recipe not in _RECIPES:
        raise unknown_name("truth recipe", config.recipe, _RECIPES)
    if not 0 < config.validation < 1:
        raise InputError(f"truth.validation must be a fraction between 0 and 1; got {config.validation}.")
    for name in ("penalties", "learning_rates", "weight_decays"):
        values, zero = list(getattr(config, name)), name == "weight_decays"
        if not values or not all(0 < value < math.inf or (zero and value == 0) for value in values):
            kind = "numbers of 0 or more" if zero else "positive numbers"
            raise InputError(f"truth.{name} must list {kind}, as in [0.01,0.001]; got {values}.")
    # Batch normalisation cannot train on one image.
    lowest = {"steps": 1, "batch_size": 2, "repeats": 1, "image_size": 8, "checkpoint_seconds": 0}
    for name, bound in lowest.items():
        value = getattr(config, name)
        if value is not None and not value >= bound:
            raise InputError(f"truth.{name} must be at least {bound}; got {value}.")


def describe(config: TruthConfig) -> dict[str, Any]:
    """What the manifest records: the method, its values, and how they depart from SFDA's."""
    check(config)
    values = protocol(config)
    description = {"method": config.method, "label": _LABELS[config.method], **values}
    if config.method != "finetune":
        return description
    sfda = protocol(TruthConfig("finetune")) | {"image_size": _SFDA_IMAGE_SIZE}
    reductions = [
        f"{name} is {values[name]}, not {sfda[name]}"
        for name in _SFDA_VALUES
        if values[name] not in (None, sfda[name])
    ]
    return description | {"protocol": "reduced" if reductions else "full", "reductions": reductions}


def protocol(config: TruthConfig) -> dict[str, Any]:
    """The values that the method's result depends on. A grid is a set, so it is sorted, largest first."""
    values = {name: getattr(config, name) for name in _VALUES[config.method]}
    for name in values.keys() & {"penalties", "learning_rates", "weight_decays"}:
        values[name] = sorted({float(value) for value in values[name]}, reverse=True)
    return values
