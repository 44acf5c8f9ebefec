"""The cache of what each metric measured on one model, so that a sweep or a rerun only combines."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from rest_repro._records import Parts
from rest_repro._store import Store


@dataclass(frozen=True)
class Measurement:
    """One metric on one model."""

    # On the whole draw first, then on each resampled half. Empty if the metric was refused.
    parts: tuple[Parts, ...] = ()
    refusal: str = ""
    warnings: tuple[str, ...] = ()
    images: int = 0
    extraction_seconds: float = 0.0
    scoring_seconds: float = 0.0
    devices: tuple[str, ...] = ()


class MeasurementStore:
    def __init__(self, cache: Path) -> None:
        self._store = Store("measurements", cache)

    def read(self, key: str) -> Measurement | None:
        entry = self._store.read(key)
        if entry is None:
            return None
        header, arrays = entry
        header["parts"] = [
            {name: arrays.get(f"{index}/{name}", value) for name, value in parts.items()}
            for index, parts in enumerate(header["parts"])
        ]
        return Measurement(
            **header | {name: tuple(header[name]) for name in ("parts", "warnings", "devices")}
        )

    def write(self, key: str, measurement: Measurement) -> None:
        header = {field.name: getattr(measurement, field.name) for field in fields(measurement)}
        header["parts"] = [
            {name: None if np.ndim(value) else float(value) for name, value in parts.items()}
            for parts in measurement.parts
        ]
        arrays = {
            f"{index}/{name}": np.asarray(value)
            for index, parts in enumerate(measurement.parts)
            for name, value in parts.items()
            if np.ndim(value)
        }
        self._store.offer(key, header, arrays)
