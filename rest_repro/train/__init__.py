"""Measures ground truth for any hub: the test accuracy of a linear probe, or of the fine-tuned network.

`open_splits` lists a target's train and test images, and `measure` trains one model on them.
"""

from rest_repro.train._cell import measure
from rest_repro.train._config import TruthConfig, check, describe
from rest_repro.train._splits import Splits, open_splits
