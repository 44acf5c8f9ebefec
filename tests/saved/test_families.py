"""The smallest model of every catalogue family, with random weights, is saved and opened again."""

import csv
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from saved_models import batch_of, measured, network_with_random_head
from toys import picture

from rest_repro import models
from rest_repro._errors import InputError
from rest_repro.models._built import SkipInitialisation
from rest_repro.saved import open_model, write_model

with Path(models.__file__).with_name("catalogue.csv").open(encoding="utf-8") as file:
    ROWS = sorted(csv.DictReader(file), key=lambda row: -int(row["parameters"]))
SMALLEST = {row["family"]: row["name"] for row in ROWS}
# The catalogue lists neither, but a user may name them.
SMALLEST |= {"crossvit": "timm:crossvit_tiny_240", "efficientvim": "timm:efficientvim_m1"}
# These combine classifiers on different features, and so are ranked only once one is named.
OPTIONS = {"crossvit": "#classifier=head.0", "efficientvim": "#classifier=heads.3"}
SEPARATE_HEAD = {"efficientvim", "volo"}
# To save time, these stacks of identical blocks, of 90 to 410 million parameters, are cut to two blocks.
SHALLOW = {"deepseek_vit", "gemma4_vit", "vision_transformer_sam"}


def on_small_images(spec):
    for size in (64, 84, 96):
        with suppress(InputError, AssertionError):
            return (small := replace(spec, size=size)), models.load_for_timing(small)
    return spec, models.load_for_timing(spec)


@pytest.mark.slow
@pytest.mark.parametrize("family", sorted(SMALLEST))
def test_a_family_can_be_saved(family, tmp_path):
    (spec,) = models.parse_models([SMALLEST[family] + OPTIONS.get(family, "")])
    spec, network = on_small_images(replace(spec, arguments={"depth": 2}) if family in SHALLOW else spec)
    trained, folder = network_with_random_head(spec, models.Weights("", ""), network), tmp_path / "model"
    with SkipInitialisation():  # quicker, and a tensor that is not loaded is NaN
        write_model(trained, folder, [])
        opened = open_model(folder)
    outputs = opened.module(batch_of(picture(0), opened.preprocessing))[0]
    np.testing.assert_allclose(outputs, measured(trained, picture(0)), rtol=1e-3, atol=1e-3)
    assert (folder / "head.safetensors").exists() == (family in SEPARATE_HEAD)
    shutil.rmtree(folder)  # together they would take 10 GB
