"""Internal. Measure a hub on one target, and `rank`, the library's front door."""

from rest_repro.ranking._cell import Cell, measure_cell
from rest_repro.ranking._draws import Draws, reads_images
from rest_repro.ranking._ledger import Ledger
from rest_repro.ranking._measure import measure_models
from rest_repro.ranking._plan import describe_downloads, locate_all
from rest_repro.ranking._rank import Ranking, rank

__all__ = [
    "Cell",
    "Draws",
    "Ledger",
    "Ranking",
    "describe_downloads",
    "locate_all",
    "measure_cell",
    "measure_models",
    "rank",
    "reads_images",
]
