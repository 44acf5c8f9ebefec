"""Internal. A model and some pictures in, features out, through the only cache."""

from rest_repro.features._execution import PRECISIONS, Execution
from rest_repro.features._extractor import Extractor, ModelError
from rest_repro.features._measurements import Measurement, MeasurementStore
from rest_repro.features._pixels import PixelStore
from rest_repro.features._threads import map_ahead, usable_cores

__all__ = [
    "PRECISIONS",
    "Execution",
    "Extractor",
    "Measurement",
    "MeasurementStore",
    "ModelError",
    "PixelStore",
    "map_ahead",
    "usable_cores",
]
