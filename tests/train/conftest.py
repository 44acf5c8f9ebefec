from dataclasses import replace

import pytest
from toys import class_folders, small_network

from rest_repro import models
from rest_repro import train as finetune
from rest_repro.features import Execution
from rest_repro.inputs import DataSpec


@pytest.fixture
def target(tmp_path):
    """Three classes that differ in tint."""
    class_folders(tmp_path / "tints/train", each=10)
    class_folders(tmp_path / "tints/test", each=5, seed=1)
    return tmp_path / "tints"


@pytest.fixture
def cell(target, private_cache):
    """Measures one cell, on `target` and a small network unless told otherwise."""

    def measure(config, model=None, data=None, seed=0, cache=private_cache, precision="float32"):
        entry = {"model": small_network(0), "size": 32} if model is None else model
        (spec,) = models.parse_models([entry])
        splits = finetune.open_splits(data or DataSpec(kind="folder", path=str(target)), download=False)
        weights = models.locate(spec, download=False)
        if spec.module is not None:  # these differ only in their weights, so they may use the cache
            weights = replace(weights, fingerprint=weights.sha256, reusable=True)
        execution = Execution(device="cpu", precision=precision, cache=cache)
        return finetune.measure(
            spec, weights, splits, config, preprocess="crop", seed=seed, execution=execution
        )

    return measure
