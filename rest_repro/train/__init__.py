"""Trains models on a target: to measure ground truth for any hub, and to hand a user the trained model.

`open_splits` lists a target's train and test images, and `measure` trains one model on them. A `Fitting`
fine-tunes one model from a `LinearHead`, and saves either.
"""

from rest_repro.train._cell import measure
from rest_repro.train._config import TruthConfig, check, describe
from rest_repro.train._fit import fit
from rest_repro.train._fitted import MODEL_FOLDER, Fitting, LinearHead
from rest_repro.train._splits import Examples, Splits, open_splits
from rest_repro.train._test_split import with_test_split
