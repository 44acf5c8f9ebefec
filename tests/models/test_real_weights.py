"""Real pretrained weights, which are downloaded where the Hugging Face cache lacks them."""

import argparse
import functools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from made_models import layers_of, loaded, noise, prefixed, saved
from PIL import Image
from safetensors.torch import load_file

from rest_repro._errors import InputError
from rest_repro.metrics import stable_rank
from rest_repro.models import locate, parse_models

pytestmark = pytest.mark.slow

CASES = json.loads((Path(__file__).parents[1] / "cases" / "stable_ranks.json").read_text(encoding="utf-8"))
RTOL = CASES["about"]["rtol"]
RESNET18, RESNET50 = "timm:resnet18.a1_in1k", "timm:resnet50.a1_in1k"


def close_to(value, tolerance):
    return None if value is None else pytest.approx(value, rel=tolerance)


def pinned(name):
    return next(spec for spec in parse_models(["small"]) if spec.name == name)


@functools.lru_cache(maxsize=2)
def network_of(name):
    return loaded(pinned(name), download=True)


@pytest.mark.parametrize("name", CASES["models"])
def test_weight_ranks(name):
    for layer in ("penultimate", "classifier"):
        rank, expected = getattr(network_of(name).card, layer), CASES["models"][name]
        assert (rank and [rank.rows, rank.columns]) == expected[f"weight_{layer}_shape"]
        assert (rank and rank.stable_rank) == close_to(expected[f"weight_{layer}"], 1e-5)


@pytest.mark.parametrize("name", CASES["models"])
def test_activation_ranks(name, shared_images):
    network = network_of(name)
    classes = sorted((shared_images / "cifar10" / "test").iterdir())
    samples = {
        "source": sorted(path for path in (shared_images / "imagenet").rglob("*") if path.is_file())[::25],
        "target": [path for folder in classes for path in sorted(folder.iterdir())[:2]],
    }
    for sample, paths in samples.items():
        images = [Image.open(path).convert("RGB").resize((224, 224), Image.BILINEAR) for path in paths]
        pixels = (np.stack(images) / 255 - network.mean) / network.std
        outputs = network.module(torch.from_numpy(pixels).float().permute(0, 3, 1, 2))
        for layer, output in zip(("penultimate", "classifier"), outputs, strict=True):
            found = None if output is None else stable_rank(output.numpy())
            assert found == close_to(CASES["models"][name][f"{sample}_{layer}"], RTOL)


def test_the_same_weights_in_two_libraries():
    ours, theirs = network_of(RESNET50), loaded("hf:microsoft/resnet-50", download=True)
    assert theirs.card.penultimate.stable_rank == pytest.approx(ours.card.penultimate.stable_rank)
    assert theirs.card.classifier.stable_rank == pytest.approx(ours.card.classifier.stable_rank)
    assert theirs.geometry("squash") == ours.geometry("squash")
    assert (*theirs.mean, *theirs.std) == pytest.approx((*ours.mean, *ours.std))
    torch.testing.assert_close(theirs.module(noise()), ours.module(noise()), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("architecture", ["timm:resnet18", "torchvision:resnet18"])
def test_a_training_checkpoint_gives_the_original(architecture, tmp_path):
    state = prefixed("module.", load_file(locate(pinned(RESNET18), download=True).files[0]))
    file = saved({"state_dict": state, "args": argparse.Namespace(rate=0.1)}, tmp_path / "epoch=3.ckpt")
    network, original = loaded(f"{architecture}@{file}"), network_of(RESNET18)
    assert (network.card, network.mean, network.std) == (original.card, original.mean, original.std)
    torch.testing.assert_close(network.module(noise()), original.module(noise()))

    block = [key for key in state if key.startswith("module.layer3.1.") and "num_batches" not in key]
    saved({"state_dict": {key: state[key] for key in state if key not in block}}, file)
    with pytest.raises(InputError, match=r"epoch=3\.ckpt: the checkpoint lacks") as failure:
        loaded(f"{architecture}@{file}")
    assert len(block) == 10
    assert all(key.removeprefix("module.") in str(failure.value) for key in block)


def test_the_backbone_inside_detr():
    prefix = "model.backbone.conv_encoder.model."
    (spec,) = parse_models(["timm:resnet50@hf:facebook/detr-resnet-50"])
    weight = load_file(locate(spec, download=True).files[0])[f"{prefix}layer4.2.conv3.weight"]
    for entry in (spec, {"model": "torchvision:resnet50", "repo": spec.repo, "prefix": prefix}):
        network = loaded(entry)
        assert layers_of(network) == ("layer4.2.conv3", None)
        assert network.card.penultimate.stable_rank == pytest.approx(stable_rank(weight.flatten(1).numpy()))
