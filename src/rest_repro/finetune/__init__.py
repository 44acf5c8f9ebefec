"""Internal. Ground truth for any hub: the test accuracy of a linear probe, or of the fine-tuned network."""

from rest_repro.finetune._cell import measure
from rest_repro.finetune._config import TruthConfig, check, describe
from rest_repro.finetune._splits import Splits, open_splits

__all__ = ["Splits", "TruthConfig", "check", "describe", "measure", "open_splits"]
