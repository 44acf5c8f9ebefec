"""Saved models, loaded by the code of their README in a process that cannot import this package."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from saved_models import NAMES, batch_of, measured, with_random_head
from scipy.special import expit, softmax
from toys import picture, save_checkpoint, with_trained_norms

from rest_repro import models
from rest_repro._records import LinearHead
from rest_repro.features import ModelError
from rest_repro.saved import _rebuild, check_savable, open_model, write_model

USER = """
import gc, json, os, sys
gc.disable()  # it would slow the imports
sys.modules["rest_repro"] = None
from saved_models import readme_code
image, *folders = sys.argv[1:]
for folder in folders:
    code = readme_code(folder)
    probabilities = code["probabilities"](image) if "probabilities" in code else None
    print(json.dumps([*code["predict"](image), code["names"], probabilities]), flush=True)
os._exit(0)  # without the slow unloading of the libraries
"""
BLOCKS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = {**BLOCKS, "patch_size": 32}
RESNET = {"embedding_size": 8, "depths": [1, 1], "hidden_sizes": [8, 16]}
PVT = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "image_size": 64}
LEVIT = {"depths": [1] * 3, "hidden_sizes": [16] * 3, "num_attention_heads": [1] * 3, "image_size": 64}
MOBILEVIT = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7}
IMAGE = picture(0).resize((91, 60))


def from_timm(architecture, path, options=""):
    import timm

    state = with_trained_norms(timm.create_model(architecture, num_classes=10)).state_dict()
    torch.save(state, file := path.with_suffix(".pth"))
    return f"timm:{architecture}@{file}{options}"


def from_torchvision(architecture, path, options="", without=()):
    from torchvision.models import get_model

    state = with_trained_norms(get_model(architecture, num_classes=3)).state_dict()
    file = path.with_suffix(".safetensors")
    save_file({key: tensor for key, tensor in state.items() if not key.startswith(without)}, file)
    return f"torchvision:{architecture}@{file}{options}"


def from_transformers(kind, settings, path, options="", processor=None):
    import transformers

    kind = getattr(transformers, kind)
    with_trained_norms(kind(kind.config_class(**settings))).save_pretrained(path)
    if processor:
        getattr(transformers, processor)().save_pretrained(path)
    return f"{path}{options}"


def case(make, *arguments, task="classification", preprocess="native", separate=False, **options):
    return partial(make, *arguments, **options), task, preprocess, separate


CASES = {
    "timm resnet": case(from_timm, "test_resnet"),
    "timm own mean": case(
        from_timm, "test_convnext", options="#mean=0.3,std=0.4", task="multilabel", preprocess="squash"
    ),
    "timm vit": case(from_timm, "test_vit", task="regression", preprocess="crop"),
    "timm vit resized": case(
        lambda path: save_checkpoint("test_vit", path.with_suffix(".safetensors"), size=64)
    ),
    "timm resized": case(from_timm, "test_efficientnet", options="#size=70"),
    "timm shared tensors": case(from_timm, "coat_lite_tiny"),
    "timm two heads": case(from_timm, "repvit_m0_9", options="#size=64"),
    "timm distillation token": case(from_timm, "deit_tiny_distilled_patch16_224", task="regression"),
    "timm penultimate": case(from_timm, "test_resnet", options="#penultimate=layer1.0.conv1,size=32"),
    "timm no classifier": case(from_timm, "test_resnet", options="#classifier=none,size=32"),
    "timm early convolution": case(
        from_timm, "test_resnet", options="#classifier=layer4.0.conv1,size=32", separate=True
    ),
    "timm early tokens": case(from_timm, "test_vit", options="#classifier=blocks.3.mlp.fc2", separate=True),
    "torchvision": case(from_torchvision, "shufflenet_v2_x0_5"),
    "torchvision headless": case(
        from_torchvision, "shufflenet_v2_x0_5", without="fc.", task="multilabel", preprocess="squash"
    ),
    "torchvision resized": case(
        from_torchvision, "mobilenet_v3_small", options="#size=64", task="regression"
    ),
    "torchvision headless mlp": case(
        from_torchvision, "mobilenet_v3_small", options="#size=64", without="classifier.", separate=True
    ),
    "torchvision squeezenet": case(from_torchvision, "squeezenet1_1", options="#size=64", separate=True),
    "transformers resnet": case(from_transformers, "ResNetForImageClassification", RESNET, preprocess="crop"),
    "transformers dinov2": case(
        from_transformers, "Dinov2Model", VIT, processor="BitImageProcessor", task="multilabel"
    ),
    "transformers resized": case(from_transformers, "ViTModel", VIT, options="#size=96", task="regression"),
    "transformers clip": case(from_transformers, "CLIPVisionModel", VIT, preprocess="squash", separate=True),
    "transformers siglip": case(from_transformers, "SiglipVisionModel", VIT, separate=True),
    "transformers mae": case(from_transformers, "ViTMAEModel", VIT, separate=True),
    "transformers bgr": case(
        from_transformers, "MobileViTForImageClassification", MOBILEVIT, processor="MobileViTImageProcessor"
    ),
    "transformers pvt": case(from_transformers, "PvtForImageClassification", PVT),
    "transformers deit": case(from_transformers, "DeiTForImageClassificationWithTeacher", VIT),
    "transformers levit": case(from_transformers, "LevitForImageClassificationWithTeacher", LEVIT),
    "transformers early layer": case(
        from_transformers,
        "ResNetForImageClassification",
        RESNET,
        options="#classifier=resnet.encoder.stages.1.layers.0.layer.1.convolution,size=32",
        separate=True,
    ),
}


def run_as_user(image, folders):
    command = [sys.executable, "-c", USER, image, *folders]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert ran.returncode == 0, ran.stderr
    return list(map(json.loads, ran.stdout.splitlines()))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each case's folder, trained model, and what its README's code gives.

    One process loads them all, because importing the libraries takes longer than the rest.
    """
    root, trained = tmp_path_factory.mktemp("saved"), {}
    IMAGE.save(root / "image.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REST_REPRO_CACHE", str(root / "cache"))
        for number, (name, (make, task, preprocess, _)) in enumerate(CASES.items()):
            torch.manual_seed(0)
            trained[name] = with_random_head(make(root / f"pretrained{number}"), task, preprocess)
            write_model(trained[name], root / name, [])
    found = run_as_user(root / "image.png", [root / name for name in CASES])
    return {name: (root / name, trained[name], one) for name, one in zip(CASES, found, strict=True)}


@pytest.mark.parametrize("name", CASES)
def test_the_library_alone_gives_the_outputs_that_were_measured(saved, name):
    folder, trained, (scores, answer, names, probabilities) = saved[name]
    np.testing.assert_allclose(scores, measured(trained, IMAGE), atol=1e-4)
    assert names == NAMES[trained.task]
    if trained.task == "regression":
        assert (answer, probabilities) == (scores[0], None)
    else:
        single = trained.task == "classification"
        above = [name for name, score in zip(names, scores, strict=True) if score > 0]
        assert answer == (names[np.argmax(scores)] if single else above)
        expected = softmax(scores) if single else expit(scores)
        assert probabilities == pytest.approx(dict(zip(names, expected, strict=True)), abs=1e-6)
    assert json.loads((folder / "manifest.json").read_text())["library"] == name.split()[0]
    assert (folder / "head.safetensors").exists() == CASES[name][-1]


@pytest.mark.parametrize("name", CASES)
def test_the_opened_folder_is_the_model_that_was_measured(saved, name):
    folder, trained, _ = saved[name]
    opened = open_model(folder)
    assert (opened.preprocessing, opened.task, opened.licence) == (trained.preprocessing, trained.task, "mit")
    assert list(opened.output_names) == trained.output_names
    outputs = opened.module(batch_of(IMAGE, opened.preprocessing))[0]
    np.testing.assert_allclose(outputs, measured(trained, IMAGE), atol=1e-4)


@pytest.mark.parametrize(
    "name",
    ["timm resnet", "timm own mean", "timm vit", "timm vit resized", "timm two heads", "transformers dinov2"],
)
def test_the_pipeline_of_transformers_applies_the_right_activation(saved, name):
    import transformers

    folder, _, (scores, _, names, probabilities) = saved[name]
    found = transformers.pipeline("image-classification", model=str(folder), device="cpu")(IMAGE)
    # The processors of transformers resize and crop by code of their own.
    tolerance = 0.02 if name.startswith("transformers") else 1e-4
    expected = probabilities or {names[0]: scores[0]}
    assert {one["label"]: one["score"] for one in found} == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", ["timm resnet", "torchvision resized", "transformers resnet"])
def test_names_that_repeat_or_look_like_numbers_survive(saved, name, tmp_path):
    trained, names = saved[name][1], ["007", "1", "1", "1.0", "10", "2", "nan", "true", *"abcd"]
    head = LinearHead(trained.head.weight[[0] * len(names)], np.arange(len(names)))
    write_model(replace(trained, head=head, output_names=names, task="classification"), tmp_path, [])
    assert list(open_model(tmp_path).output_names) == names
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config.get("label_names") or [config["id2label"][str(n)] for n in range(len(names))]) == names


def test_positive_outputs_do_not_hide_the_relu_after_squeezenets_classifier(saved, tmp_path):
    trained = saved["torchvision squeezenet"][1]
    write_model(replace(trained, head=LinearHead(trained.head.weight, np.full(3, 1000.0))), tmp_path, [])
    assert (tmp_path / "head.safetensors").exists()


def test_what_does_not_load_as_it_was_measured_leaves_the_old_folder(saved, tmp_path, monkeypatch):
    folder = shutil.copytree(saved["timm resnet"][0], tmp_path / "saved")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr(
        _rebuild,
        "save_file",
        lambda state, path, metadata: save_file({key: 2 * value for key, value in state.items()}, path),
    )
    with pytest.raises(ModelError, match="cannot be saved: loaded again, it gives other outputs"):
        write_model(saved["timm no classifier"][1], folder, [])
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_a_model_that_its_library_cannot_rebuild_is_known_before_it_is_saved(tmp_path):
    trained = with_random_head(from_timm("test_resnet", tmp_path / "a", "#size=32"))
    check_savable(trained)
    trained.backbone.model.act1 = torch.nn.Tanh()
    with pytest.raises(ModelError, match=r"cannot be saved.*the features that were ranked"):
        check_savable(trained)


def test_saving_is_silent_and_leaves_the_model_and_the_random_numbers_alone(saved, tmp_path, capfd):
    folder, trained, (scores, *_) = saved["transformers bgr"]
    state = torch.get_rng_state()
    assert write_model(trained, tmp_path, []) == []
    assert torch.get_rng_state().equal(state)
    assert capfd.readouterr() == ("", "")
    np.testing.assert_allclose(measured(trained, IMAGE), scores, atol=1e-4)
    first, second = (load_file(place / "model.safetensors") for place in (folder, tmp_path))
    assert all(tensor.equal(second[key]) for key, tensor in first.items())


def test_a_folder_with_a_separate_head_gives_way_to_one_without(saved, tmp_path):
    write_model(saved["transformers clip"][1], tmp_path, [])
    write_model(saved["timm resnet"][1], tmp_path, [])
    files = {path.name for path in tmp_path.iterdir()}
    assert files == {"README.md", "config.json", "manifest.json", "model.safetensors"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "entry",
    [
        "timm:resnet18.a1_in1k",
        "facebook/dinov2-small",
        "google/vit-base-patch16-224#size=112",
        "timm:resnet50@hf:facebook/detr-resnet-50",
    ],
)
def test_published_weights_load_in_their_library(entry, tmp_path):
    image = picture(0, size=300)
    image.save(tmp_path / "image.png")
    models.locate(*models.parse_models([entry]), download=True)
    write_model(trained := with_random_head(entry), tmp_path / "saved", [])
    ((scores, *_),) = run_as_user(tmp_path / "image.png", [tmp_path / "saved"])
    np.testing.assert_allclose(scores, measured(trained, image), atol=1e-4)
    assert not (tmp_path / "saved/head.safetensors").exists()
