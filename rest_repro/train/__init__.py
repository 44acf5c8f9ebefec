"""Trains models on labelled images, for two purposes.

After a ranking, `cross_validated` or `tested` examines the recommended model, `finetune_first` or
`finetune_within` may choose another, and `save` writes it for the user.
`measure` gives one model's ground-truth accuracy on the train and test images that `open_splits` reads.
"""

from rest_repro.train._cell import measure
from rest_repro.train._choice import Choice, finetune_first, finetune_within
from rest_repro.train._config import TruthConfig, check, describe
from rest_repro.train._examine import cross_validated, tested
from rest_repro.train._fit import save
from rest_repro.train._schedule import Prospect
from rest_repro.train._splits import Splits, open_splits
from rest_repro.train._training import Training
