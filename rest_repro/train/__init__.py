"""Internal. Ground truth for any hub: the test accuracy of a linear probe, or of the fine-tuned network."""

from rest_repro.train._cell import measure
from rest_repro.train._config import TruthConfig, check, describe
from rest_repro.train._splits import Splits, open_splits

__all__ = ["Splits", "TruthConfig", "check", "describe", "measure", "open_splits"]
