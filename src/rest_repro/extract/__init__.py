"""Internal. A model and some pictures in, features out, through the only cache."""

from rest_repro.extract._entry import read_entry, write_entry
from rest_repro.extract._execution import PRECISIONS, Execution
from rest_repro.extract._extractor import Extractor, ModelError
from rest_repro.extract._measurements import Measurement, MeasurementStore
from rest_repro.extract._pixels import PixelStore
from rest_repro.extract._threads import map_ahead, usable_cores
from rest_repro.extract._upkeep import cache_usage, clear_cache

__all__ = [
    "PRECISIONS",
    "Execution",
    "Extractor",
    "Measurement",
    "MeasurementStore",
    "ModelError",
    "PixelStore",
    "cache_usage",
    "clear_cache",
    "map_ahead",
    "read_entry",
    "usable_cores",
    "write_entry",
]
