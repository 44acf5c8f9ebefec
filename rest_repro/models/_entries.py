"""The catalogue's table of timm's checkpoints, which experiments/build_catalogue.py writes."""

import csv
import functools
from dataclasses import dataclass
from pathlib import Path

import msgspec

from rest_repro.models._spec import model_of
from rest_repro.models._terms import corrected

TABLE = Path(__file__).with_name("catalogue.csv")


@dataclass(frozen=True)
class Entry:
    """One checkpoint. Nothing here was measured by running its weights."""

    name: str  # as `rest-rank --models` takes it
    family: str
    pretraining: str  # the largest data set that its name mentions
    licence: str
    parameters: int
    download_bytes: int  # as float32
    size: int  # the side of its input, in pixels
    resizable: bool  # whether its weights load and run at another size
    gmacs: float  # billions of multiply-accumulates for one image of `size`
    cpu_ms: float  # for one image of `size`, on the processor of timm's benchmark
    accuracy: float | None  # ImageNet top-1 at `size`, in percent
    promise: float  # its expected quality in points, which only orders the candidates
    reported: str  # the columns that are published figures, with spaces between; other numbers are derived


@functools.cache
def entries() -> dict[str, Entry]:
    with TABLE.open(encoding="utf-8", newline="") as file:
        rows = [
            row | {"accuracy": row["accuracy"] or None, "licence": corrected(row["name"], row["licence"])}
            for row in csv.DictReader(file)
        ]
    return {entry.name: entry for entry in msgspec.convert(rows, list[Entry], strict=False)}


def entry_of(name: str) -> Entry | None:
    """The entry of a full name, as `ModelSpec.name` spells it."""
    return entries().get(name)


def promise_of(name: str) -> float | None:
    """By a model's name in results, at any size."""
    entry = entry_of(model_of(name))
    return entry.promise if entry else None
