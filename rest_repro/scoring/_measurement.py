"""What one metric measured on one model, and its form in the cache."""

from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from rest_repro._records import Parts
from rest_repro._store import Entry


@dataclass(frozen=True)
class Measurement:
    # On the whole sample first, then on each resampled half. Empty if the metric was refused.
    parts: tuple[Parts, ...] = ()
    refusal: str = ""
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0

    def to_entry(self) -> Entry:
        """Numbers go in the header, and arrays beside it."""
        numbers = [{k: None if np.ndim(v) else float(v) for k, v in one.items()} for one in self.parts]
        arrays = {
            f"{index}/{name}": np.asarray(value)
            for index, parts in enumerate(self.parts)
            for name, value in parts.items()
            if np.ndim(value)
        }
        return Entry(vars(self) | {"parts": numbers}, arrays)

    @classmethod
    def from_entry(cls, entry: Entry) -> Self:
        stored = msgspec.convert(entry.header, cls)
        parts = (
            {name: entry.arrays.get(f"{index}/{name}", number) for name, number in numbers.items()}
            for index, numbers in enumerate(stored.parts)
        )
        return replace(stored, parts=tuple(parts))
