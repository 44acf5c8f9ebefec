from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from toys import class_folders, picture, small_network

from rest_repro import models
from rest_repro import train as finetune
from rest_repro._records import Settings
from rest_repro.features import Execution, embed, locate_models, sample
from rest_repro.inputs import DataSpec, Sampler, read_images
from rest_repro.scoring import measure_of
from rest_repro.train import _transfer
from rest_repro.train._frozen import FrozenModel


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


@pytest.fixture
def learner_of(few_steps, private_cache, tmp_path):
    """Makes a learner of these images, each in a file that is named for its row."""

    def learner(images, labels, model=None, size=32, **options):
        paths = [tmp_path / f"{row}.png" for row in range(len(images))]
        for image, path in zip(images, paths, strict=True):
            Image.fromarray(np.asarray(image)).save(path)
        entry = {"model": small_network(0) if model is None else model, "size": size}
        (spec,), execution = models.parse_models([entry]), Execution(device="cpu", cache=private_cache)
        target = Sampler(read_images(paths, labels=np.asarray(labels).tolist(), **options))
        samples, located = (
            sample(target, None, Settings(source="none"), ["data"]),
            locate_models([spec], download=False),
        )
        ((_, weights),) = located.models
        frozen = FrozenModel(spec.name, embed(samples, located, execution), measure_of(samples, "auto"))
        return _transfer.Learner(spec, weights, frozen, samples.settings, execution)

    return learner


@pytest.fixture
def tints(learner_of):
    return learner_of([picture(row, row) for row in range(30)], np.arange(30) % 3)
