"""Checkpoints as people save them."""

import argparse
import collections
import json
import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from made_models import TINY, assert_same_logits, layers_of, loaded, noise, perturbed, prefixed, saved, tiny
from omegaconf import OmegaConf
from safetensors.torch import save_file
from tiny_sets import tar_of

from rest_repro._errors import InputError


class AttributeDict(dict):
    """Lightning keeps hyperparameters in such a class."""


class Calls:
    def __init__(self, function, *args):
        self.call = (function, args)

    def __reduce__(self):
        return self.call


@pytest.fixture(scope="module")
def model():
    return tiny(num_classes=5)


@pytest.fixture
def from_content(tmp_path):
    def load(content, options="", name=f"timm:{TINY}", **saving):
        return loaded(f"{name}@{saved(content, tmp_path / 'épochs (1)' / 'epoch=3.ckpt', **saving)}{options}")

    return load


EXTRAS = {
    "args": argparse.Namespace(rate=0.1, data=Path("data")),
    "hyper_parameters": AttributeDict(rate=0.1, config=OmegaConf.create({"sizes": [1, 2]})),
    "best": np.float64(0.5),
    "history": [np.arange(3), collections.deque([1.0]), collections.defaultdict(list, loss=[1]), {1, 2}],
    "optimizer": {"state": {0: {"exp_avg": torch.zeros(3)}}},
}
LAYOUTS = {
    "plain": lambda state: state,
    "ddp": lambda state: {"model": prefixed("module.", state), "epoch": 3},
    "lightning": lambda state: {"state_dict": prefixed("net.backbone.", state), **EXTRAS},
    "compiled": lambda state: {"model_state_dict": prefixed("module._orig_mod.", state)},
    "weighted loss": lambda state: {**prefixed("model.", state), "criterion.weight": torch.ones(5)},
    "double": lambda state: {key: tensor.double() for key, tensor in state.items()},
    "no counters": lambda state: {key: state[key] for key in state if "num_batches" not in key},
    "head after dropout": lambda state: {key.replace("fc.", "fc.1."): state[key] for key in state},
    "head beside backbone": lambda state: {
        key.replace("backbone.fc.", "classifier."): tensor
        for key, tensor in prefixed("backbone.", state).items()
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_trained_model(layout, model, from_content):
    network = from_content(LAYOUTS[layout](model.state_dict()))
    assert_same_logits(network, model)
    assert network.card.classifier.rows == 5


def test_the_old_file_format_with_training_arguments(model, from_content):
    content = LAYOUTS["lightning"](model.state_dict())
    assert_same_logits(from_content(content, _use_new_zipfile_serialization=False), model)


def test_a_whole_pickled_model_gives_its_tensors(model, from_content):
    assert_same_logits(from_content(model), model)


def test_safetensors_under_any_name(model, tmp_path):
    save_file(model.state_dict(), tmp_path / "a#b@c.bin")
    assert_same_logits(loaded(f"timm:{TINY}@{tmp_path}/a#b@c.bin"), model)


def test_a_folder_that_timm_wrote(model, tmp_path):
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": TINY, "pretrained_cfg": {"mean": [0.1, 0.2, 0.3]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    network = loaded(tmp_path)
    assert_same_logits(network, model)
    assert network.mean == (0.1, 0.2, 0.3)


def test_a_timm_folder_at_another_fixed_size(tmp_path):
    name, arguments = "vit_tiny_patch16_224", {"depth": 1, "embed_dim": 24}
    model = perturbed(timm.create_model(name, img_size=64, **arguments))
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    stated = {"input_size": [3, 64, 64], "fixed_input_size": True}
    config = {"architecture": name, "model_args": arguments, "pretrained_cfg": stated}
    (tmp_path / "config.json").write_text(json.dumps(config))
    network = loaded(f"timm:local-dir:{tmp_path}")
    assert_same_logits(network, model)
    assert network.geometry("native").size == network.geometry("crop").size == (64, 64)


def test_a_head_without_a_bias(from_content):
    model = tiny(num_classes=5)
    model.fc.bias = None
    assert_same_logits(from_content(model.state_dict()), model)


def test_pickled_code_never_runs(model, from_content, tmp_path):
    marker = tmp_path / "marker"
    for call in (Calls(open, str(marker), "w"), Calls(exec, f"open({str(marker)!r}, 'w')")):
        assert_same_logits(from_content({"model": model.state_dict(), "extra": call}), model)
    with pytest.raises(InputError, match="pickled code"):
        from_content({"model": model.state_dict(), "extra": Calls(os.mkdir, str(marker))})
    saved({**model.state_dict(), "extra": Calls(os.mkdir, str(marker))}, tmp_path / "stand-in.pth")
    with pytest.raises(InputError, match="pickled code"):
        loaded({"model": TINY, "name": "stand-in"}, folder=tmp_path)
    assert not marker.exists()


def test_the_trained_copy_is_preferred_and_the_other_can_be_named(model, from_content):
    average = tiny(seed=1, num_classes=5)
    content = {"state_dict_ema": average.state_dict(), "state_dict": model.state_dict()}
    network = from_content(content)
    assert_same_logits(network, model)
    assert "state_dict_ema" in network.card.notes[0]
    assert_same_logits(from_content(content, "#prefix=state_dict_ema"), average)


def test_a_prefix_finds_its_network_under_one_more_wrapper(model, from_content):
    average = tiny(seed=1, num_classes=5)
    content = {"state_dict": model.state_dict(), "ema": prefixed("module.", average.state_dict())}
    assert_same_logits(from_content(content, "#prefix=ema"), average)


def test_a_backbone_with_numbered_layers_is_not_taken_for_several_networks(from_content):
    body = torch.nn.Sequential(*list(torchvision.models.resnet18().children())[:-1])
    with pytest.raises(InputError, match=r"backbone\.0\.weight.*nn\.Sequential"):
        from_content(prefixed("backbone.", body.state_dict()), name="torchvision:resnet18")


def test_a_model_of_grey_images_is_refused_for_that(from_content):
    grey = tiny(in_chans=1)
    with pytest.raises(InputError, match="takes 1-channel images"):
        from_content(grey.state_dict())
    with pytest.raises(InputError, match="takes 1-channel images"):
        loaded(grey)


def test_equal_candidates_and_wrong_prefixes_are_refused(model, from_content):
    content = {"left": model.state_dict(), "right": model.state_dict()}
    with pytest.raises(InputError, match=r"several networks.*#prefix=left\."):
        from_content(content)
    with pytest.raises(InputError, match=r"Try 'left\.'"):
        from_content(content, "#prefix=lfet")


@pytest.mark.parametrize(
    "layout",
    [
        lambda state: {key: state[key] for key in state if not key.startswith("fc.")},
        lambda state: {"state_dict": prefixed("module.encoder_q.", state)},
        lambda state: {key.replace("fc.", "projection_head."): state[key] for key in state},
        lambda state: {
            **{key.replace("fc.", "fc.0."): state[key] for key in state},
            "fc.2.weight": torch.eye(5),
        },
    ],
    ids=["absent", "moco", "projection", "two layers"],
)
def test_without_a_trained_head_there_are_no_logits(layout, model, from_content):
    network = from_content(layout(model.state_dict()))
    features, logits = network.module(noise())
    assert (logits, network.card.classifier) == (None, None)
    torch.testing.assert_close(features, model.forward_head(model.forward_features(noise()), pre_logits=True))


def test_a_stand_in_without_its_head_is_headless(tmp_path):
    saved(tiny(num_classes=0).state_dict(), tmp_path / f"{TINY}.r160_in1k.pth")
    assert loaded(TINY, folder=tmp_path).card.classifier is None


def test_an_image_text_projection_is_not_a_classifier(tmp_path):
    arguments = {"depth": 1, "embed_dim": 24}
    name = "vit_base_patch32_clip_224.openai"
    saved(timm.create_model(name, **arguments).state_dict(), tmp_path / f"{name}.pth")
    network = loaded({"model": name, "arguments": arguments}, folder=tmp_path)
    assert layers_of(network) == ("blocks.0.mlp.fc2", None)
    features, logits = network.module(noise(size=(224, 224)))
    assert (features.shape, logits) == ((2, 24), None)


def test_misfits_are_named(model, from_content):
    state = model.state_dict()
    with pytest.raises(InputError, match=r"lacks layer3\.0\.conv1\.weight, layer3\.0\.bn1\.weight"):
        from_content({key: state[key] for key in state if not key.startswith("layer3.")})
    with pytest.raises(InputError, match=r"surplus layer3\.1\.conv1\.weight"):
        from_content({**state, "layer3.1.conv1.weight": state["layer3.0.conv1.weight"]})
    with pytest.raises(InputError, match=r"another shape for bn1\.weight \(\(3,\), not"):
        from_content({**state, "bn1.weight": torch.ones(3)})
    with pytest.raises(InputError, match=r"bn1\.weight are missing or not finite"):
        from_content({**state, "bn1.weight": state["bn1.weight"] * torch.nan})
    with pytest.raises(InputError, match="no tensor of the checkpoint fits"):
        from_content({"encoder.w": torch.ones(3)})
    with pytest.raises(InputError, match="no named tensors"):
        from_content([torch.ones(3)])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: b"<!DOCTYPE html>", "web page"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (
            lambda data: tar_of({"sys_info": b"", "pickle": b"", "tensors": b""}, "w"),
            "oldest format",
        ),
    ],
)
def test_other_files_are_refused_with_the_cause(damage, cause, model, tmp_path):
    file = saved(model.state_dict(), tmp_path / "model.pth")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=cause):
        loaded(f"timm:{TINY}@{file}")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_refused(tmp_path):
    torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(tmp_path / "script.pt")
    with pytest.raises(InputError, match="TorchScript"):
        loaded(f"timm:{TINY}@{tmp_path}/script.pt")


@pytest.mark.slow
def test_densenets_published_key_names(from_content):
    model = perturbed(torchvision.models.densenet121())
    state = {
        key.replace(".conv1.", ".conv.1.").replace(".norm2.", ".norm.2."): tensor
        for key, tensor in model.state_dict().items()
    }
    assert_same_logits(from_content(state, name="torchvision:densenet121"), model)


@pytest.mark.slow
def test_vits_published_key_names(from_content):
    model = perturbed(torchvision.models.vit_b_32())
    state = {
        key.replace("mlp.0.", "mlp.linear_1.").replace("mlp.3.", "mlp.linear_2."): tensor
        for key, tensor in model.state_dict().items()
    }
    assert_same_logits(from_content(state, name="torchvision:vit_b_32"), model, size=(224, 224))


def test_a_torchvision_model_without_its_two_layer_head(from_content):
    state = torchvision.models.mobilenet_v3_small().state_dict()
    backbone = {key: state[key] for key in state if key.startswith("features.")}
    network = from_content(backbone, name="torchvision:mobilenet_v3_small")
    assert layers_of(network) == ("features.12.0", None)
    assert network.module(noise())[0].shape == (2, 576)
