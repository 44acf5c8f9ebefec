"""Saved models, loaded by the lines of their README in a process that cannot import this package."""

import json
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from toys import picture, save_checkpoint, with_trained_norms

from rest_repro import models
from rest_repro._errors import RestError
from rest_repro._records import LinearHead, Preprocessing
from rest_repro.inputs import fit
from rest_repro.saved import TrainedModel
from rest_repro.train._export import write_model

NAMES = {
    "classification": ["crack", 'ok, "sûr"', "```"],
    "multilabel": ["rust", "miner", "spot"],
    "regression": ["age"],
}
USER = """
import gc, json, os, sys
gc.disable()  # it would slow the imports
sys.modules["rest_repro"] = None
image, *folders = sys.argv[1:]
for folder in folders:
    os.chdir(folder)
    lines = open("README.md", encoding="utf-8").read().split("```python")[1].split("```")[0]
    exec(lines.replace("    return ", "    return scores.tolist(), names, "))
    print(json.dumps(predict(image)), flush=True)
os._exit(0)  # without the slow unloading of the libraries
"""
BLOCKS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = {**BLOCKS, "patch_size": 32}
RESNET = {"embedding_size": 8, "depths": [1, 1], "hidden_sizes": [8, 16]}


def from_timm(architecture, path, options=""):
    return save_checkpoint(architecture, path.with_suffix(".safetensors")) + options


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


def save(entry, folder, task, preprocess, image):
    """Saves the model under a random head, and returns the outputs that this package gives for the image."""
    (spec,) = models.parse_models([entry])
    weights = models.locate(spec, download=False)
    network = models.load(spec, weights)
    pixels = (fit(image, network.geometry(preprocess)) / 255 - network.mean) / network.std
    features = network.module(torch.tensor(pixels).permute(2, 0, 1)[None].float())[0].numpy()
    generator, outputs = np.random.default_rng(0), len(NAMES[task])
    weight = generator.normal(size=(outputs, features.shape[1])) / np.linalg.norm(features)
    head = LinearHead(weight, generator.normal(size=outputs))
    preprocessing = Preprocessing(network.geometry(preprocess), network.mean, network.std)
    trained = TrainedModel(spec, weights, network.module, head, preprocessing, NAMES[task], task)
    write_model(trained, folder, "")
    return head.outputs(features)[0]


CASES = {
    "timm": [
        (partial(from_timm, "test_resnet"), "classification", "native"),
        (partial(from_timm, "test_convnext", options="#mean=0.3,std=0.4"), "multilabel", "squash"),
        (partial(from_timm, "test_vit"), "regression", "crop"),
        (partial(from_timm, "test_efficientnet", options="#size=70"), "classification", "native"),
    ],
    "torchvision": [
        (partial(from_torchvision, "shufflenet_v2_x0_5"), "classification", "native"),
        (partial(from_torchvision, "shufflenet_v2_x0_5", without="fc."), "multilabel", "squash"),
        (partial(from_torchvision, "mobilenet_v3_small", options="#size=64"), "regression", "native"),
    ],
    "transformers": [
        (partial(from_transformers, "ResNetForImageClassification", RESNET), "classification", "crop"),
        (
            partial(from_transformers, "Dinov2Model", VIT, processor="BitImageProcessor"),
            "multilabel",
            "native",
        ),
        (partial(from_transformers, "ViTModel", VIT, options="#size=96"), "regression", "native"),
        (partial(from_transformers, "CLIPVisionModel", VIT), "classification", "squash"),
        (partial(from_transformers, "SiglipVisionModel", VIT), "classification", "native"),
        (partial(from_transformers, "ViTMAEModel", VIT), "classification", "native"),
        (
            partial(
                from_transformers,
                "MobileViTForImageClassification",
                {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7},
                processor="MobileViTImageProcessor",
            ),
            "classification",
            "native",
        ),
    ],
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """By library: each case's folder, task, measured outputs and what its README's code gives.

    One process loads them all, because importing the libraries takes longer than the rest.
    """
    root, image = tmp_path_factory.mktemp("export"), picture(0).resize((90, 60))
    image.save(root / "image.png")
    cases = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REST_REPRO_CACHE", str(root / "cache"))
        for library in CASES:
            torch.manual_seed(0)
            for number, (make, task, preprocess) in enumerate(CASES[library]):
                entry, folder = make(root / f"{library}{number}"), root / f"saved {library} {number}"
                cases.append((library, folder, task, save(entry, folder, task, preprocess, image)))
    command = [sys.executable, "-c", USER, root / "image.png", *(case[1] for case in cases)]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    by_library = {library: [] for library in CASES}
    for (library, *case), line in zip(cases, ran.stdout.splitlines(), strict=True):
        by_library[library].append((*case, json.loads(line)))
    return by_library


@pytest.mark.parametrize("library", CASES)
def test_the_library_alone_gives_the_outputs_that_were_measured(saved, library):
    for folder, task, outputs, found in saved[library]:
        scores, names, answer = found
        # The processors of transformers resize and crop by code of their own.
        np.testing.assert_allclose(scores, outputs, atol=0.02 if library == "transformers" else 1e-4)
        assert names == NAMES[task]
        assert (
            answer
            == {
                "classification": names[np.argmax(scores)],
                "multilabel": [name for name, score in zip(names, scores, strict=True) if score > 0],
                "regression": scores[0],
            }[task]
        )
        assert {"model.safetensors", "config.json", "README.md"} <= {file.name for file in folder.iterdir()}
        assert json.loads((folder / "manifest.json").read_text())["library"] == library


def test_a_model_whose_classifier_is_not_linear_is_refused_and_the_old_folder_stays(saved, tmp_path):
    folder = shutil.copytree(saved["timm"][0][0], tmp_path / "saved")
    before = (folder / "model.safetensors").read_bytes()
    with pytest.raises(RestError, match=r"cannot be saved.*one linear layer"):
        save(
            from_torchvision("squeezenet1_1", tmp_path / "b"), folder, "classification", "native", picture(0)
        )
    assert (folder / "model.safetensors").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "entry", ["timm:resnet18.a1_in1k", "facebook/dinov2-small", "google/vit-base-patch16-224#size=112"]
)
def test_published_weights_load_in_their_library(entry, tmp_path):
    image = picture(0, size=300)
    image.save(tmp_path / "image.png")
    models.locate(*models.parse_models([entry]), download=True)
    expected = save(entry, tmp_path / "saved", "classification", "native", image)
    printed = subprocess.check_output(
        [sys.executable, "-c", USER, tmp_path / "image.png", tmp_path / "saved"]
    )
    np.testing.assert_allclose(json.loads(printed)[0], expected, atol=0.02)
    assert not (tmp_path / "saved/head.safetensors").exists()
