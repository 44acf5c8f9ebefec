"""The published measurements: fine-tuned accuracies, stable ranks and baseline scores."""

import os
from importlib.resources import files
from pathlib import Path

import pandas as pd

from rest_repro._errors import unknown_name

# The benchmark's eleven targets, headed as in the ReST paper's tables.
TARGET_LABELS = {
    "aircraft": "Aircraft",
    "caltech101": "Caltech",
    "cars": "Cars",
    "cifar10": "C10",
    "cifar100": "C100",
    "dtd": "DTD",
    "flowers": "Flowers",
    "food": "Food",
    "pets": "Pets",
    "sun397": "SUN",
    "voc2007": "VOC",
}
# The file that each `published:NAME` stands for.
_TABLES = {"medical": "medical", "sfda": "finetune_accuracy", "spider": "spider", "torchgeo": "torchgeo"}


def table_path(name: str | os.PathLike[str]) -> Path:
    """A user's file, or for `published:NAME` one of the other people's tables that ship here."""
    if not os.fspath(name).startswith("published:"):
        return Path(name).expanduser()
    if (stem := os.fspath(name).removeprefix("published:")) not in _TABLES:
        raise unknown_name("published table", stem, _TABLES)
    return Path(__file__).with_name(f"{_TABLES[stem]}.csv")


def read_shipped(name: str) -> pd.DataFrame:
    with (files("rest_repro.published") / f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file)


def finetune_accuracy() -> pd.DataFrame:
    """SFDA's fine-tuned accuracies in percent, as rows of model, target and accuracy."""
    return read_shipped("finetune_accuracy").melt("model", list(TARGET_LABELS), "target", "accuracy")


def is_published(accuracies: pd.DataFrame) -> bool:
    """Whether every one of these rows of model, target and accuracy is SFDA's."""
    ours, theirs = (
        set(zip(table["model"], table["target"], table["accuracy"], strict=True))
        for table in (accuracies, finetune_accuracy())
    )
    return ours <= theirs


def hub_accuracy(hub: str) -> pd.DataFrame:
    """The same accuracies for `cnn`, `cnn_released`, `ssl` or `vit`: models down, targets across."""
    table = read_shipped("finetune_accuracy").set_index("model")
    models = authors_stable_ranks().index if hub == "cnn_released" else table.index[table["hub"] == hub]
    return table.loc[models, list(TARGET_LABELS)]


def authors_stable_ranks() -> pd.DataFrame:
    """The raw stable ranks that the ReST authors recorded for hub `cnn_released`, indexed by model."""
    return read_shipped("authors_stable_ranks").set_index("model")


def baseline_scores() -> pd.DataFrame:
    """Per-model scores from the baselines' own repositories, which `origin` names."""
    return read_shipped("baseline_scores")
