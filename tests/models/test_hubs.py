"""Every entry of the paper's hubs, built as its real architecture from a file in its real layout."""

import argparse
import csv
from importlib.resources import files

import pytest
import timm
import torch
import torchvision
from made_models import assert_same_logits, layers_of, noise, perturbed, prefixed, saved

from rest_repro._presets import preset_names, read_preset
from rest_repro.models import hub_entries, load, locate, parse_models

DENSE = "features.denseblock4.denselayer{}.conv2"
# Penultimate weight and its shape as a matrix; classifier and its inputs.
CNN = {
    "resnet34": ("layer4.2.conv2", (512, 512 * 9), "fc", 512),
    **dict.fromkeys(("resnet50", "resnet101", "resnet152"), ("layer4.2.conv3", (2048, 512), "fc", 2048)),
    "densenet121": (DENSE.format(16), (32, 128 * 9), "classifier", 1024),
    "densenet169": (DENSE.format(32), (32, 128 * 9), "classifier", 1664),
    "densenet201": (DENSE.format(32), (32, 128 * 9), "classifier", 1920),
    "mnasnet1_0": ("layers.14", (1280, 320), "classifier.1", 1280),
    "mobilenet_v2": ("features.18.0", (1280, 320), "classifier.1", 1280),
    "googlenet": ("inception5b.branch4.1.conv", (128, 832), "fc", 1024),
    "inception_v3": ("Mixed_7c.branch_pool.conv", (192, 2048), "fc", 2048),
}
# Penultimate weight, classifier, width of the features, millions of parameters.
VIT = {
    "deit_tiny": ("blocks.11.mlp.fc2", "head", 192, 5.7),
    "deit_small": ("blocks.11.mlp.fc2", "head", 384, 22.1),
    "deit_base": ("blocks.11.mlp.fc2", "head", 768, 86.6),
    "pvtv2_b2": ("stages.3.blocks.2.mlp.fc2", "head", 512, 25.4),
    "pvt_tiny": ("pvt.encoder.block.3.1.mlp.dense2", "classifier", 512, 13.2),
    "pvt_small": ("pvt.encoder.block.3.2.mlp.dense2", "classifier", 512, 24.5),
    "pvt_medium": ("pvt.encoder.block.3.2.mlp.dense2", "classifier", 512, 44.2),
    "swin_t": ("layers.3.blocks.1.mlp.fc2", "head.fc", 768, 28.3),
    "mocov3_small": ("blocks.11.mlp.fc2", None, 384, 21.7),
    "dino_small": ("blocks.11.mlp.fc2", None, 384, 21.7),
}
PVT_DEPTHS = {"pvt_tiny": [2, 2, 2, 2], "pvt_small": [3, 4, 6, 3], "pvt_medium": [3, 4, 18, 3]}
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def specs_of(hub, folder=None):
    return {spec.name: spec for spec in parse_models(hub_entries(read_preset("hub", hub)), folder=folder)}


@pytest.fixture
def from_file(tmp_path):
    def build(hub, name, content=None):
        file = tmp_path / f"{name}.pth"
        if content is not None:
            saved(content, file)
        spec = specs_of(hub, tmp_path)[name]
        network = load(spec, locate(spec, download=False))
        file.unlink(missing_ok=True)
        return network

    return build


def test_hubs_have_the_names_and_labels_of_the_ground_truth():
    table = (files("rest_repro.published") / "finetune_accuracy.csv").read_text(encoding="utf-8")
    rows = list(csv.DictReader(table.splitlines()))
    for hub in ("cnn", "ssl", "vit", "mixed"):
        expected = [(row["model"], row["label"]) for row in rows if hub in (row["hub"], "mixed")]
        assert [(spec.name, spec.label) for spec in specs_of(hub).values()] == expected
    assert len(specs_of("mixed")) == 33


def test_the_two_cnn_hubs_differ_as_documented():
    paper, released = specs_of("cnn"), specs_of("cnn_released")
    assert all(spec.model == f"{name}.IMAGENET1K_V1" for name, spec in paper.items())
    assert paper.keys() - released.keys() == {"inception_v3"}
    second = {name for name, spec in released.items() if spec.model.endswith("V2")}
    assert second == {"resnet50", "resnet101", "resnet152", "mobilenet_v2"}
    protocol = read_preset("hub", "cnn_released")
    assert (protocol["preprocess"], protocol["shift"], protocol["samples"]) == ("squash", "signed", 200)


@pytest.mark.parametrize("hub", preset_names("hub"))
def test_a_hub_file_carries_its_own_name(hub):
    assert read_preset("hub", hub)["name"] == hub


@pytest.mark.parametrize("name", CNN)
def test_cnn_layers(name, from_file):
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    with torch.device("meta"):
        shapes = torchvision.models.get_model(name, **options).state_dict()
    # One zero stands for every tensor, which keeps the file tiny and the stable ranks quick.
    zero = torch.zeros(())
    network = from_file("cnn", name, {key: zero.expand(t.shape) for key, t in shapes.items()})
    penultimate, classifier = network.card.penultimate, network.card.classifier
    found = (penultimate.name, (penultimate.rows, penultimate.columns), classifier.name, classifier.columns)
    assert found == CNN[name]
    assert (classifier.rows, network.card.notes) == (1000, ())
    assert (network.mean, network.std, network.geometry("crop").size) == (*IMAGENET, (224, 224))


def test_the_released_googlenet_keeps_its_auxiliary_head_and_input_transform(from_file):
    model = perturbed(torchvision.models.googlenet(transform_input=True, init_weights=False))
    network = from_file("cnn_released", "googlenet", model.state_dict())
    assert layers_of(network) == ("aux2.fc2", "fc")
    assert (network.card.penultimate.rows, network.card.penultimate.columns) == (1000, 1024)
    assert network.card.notes == ("The penultimate layer is set to aux2.fc2, which does not run on images.",)
    assert_same_logits(network, model)


@pytest.fixture(scope="module")
def backbone():
    model = perturbed(torchvision.models.resnet50())
    model.fc = torch.nn.Identity()
    return model


@pytest.mark.slow
@pytest.mark.parametrize("name", [entry["name"] for entry in read_preset("hub", "ssl")["models"]])
def test_ssl_entries(name, backbone, from_file):
    prefix, content = specs_of("ssl")[name].prefix, backbone.state_dict()
    if prefix:
        state = prefixed(prefix, {**content, "fc.weight": torch.ones(128, 2048), "fc.bias": torch.ones(128)})
        momentum = prefixed("module.encoder_k.", {key: tensor * 0 for key, tensor in content.items()})
        content = {"state_dict": {**momentum, **state}, "opt": argparse.Namespace(epochs=200)}
    network = from_file("ssl", name, content)
    features, logits = network.module(noise())
    assert (*layers_of(network), logits) == ("layer4.2.conv3", None, None)
    torch.testing.assert_close(features, backbone(noise()))
    assert (network.mean, network.std) == (((0, 0, 0), (1, 1, 1)) if "simclr" in name else IMAGENET)


@pytest.mark.slow
def test_an_entry_with_a_prefix_also_takes_the_converted_file(backbone, from_file):
    features, _ = from_file("ssl", "swav", backbone.state_dict()).module(noise())
    torch.testing.assert_close(features, backbone(noise()))


@pytest.mark.slow
@pytest.mark.parametrize("name", VIT)
def test_vit_entries(name, from_file, tmp_path):
    images, content = noise(size=(224, 224)), None
    if name in PVT_DEPTHS:
        import transformers

        config = transformers.PvtConfig(depths=PVT_DEPTHS[name], num_labels=1000)
        model = transformers.PvtForImageClassification(config).eval()
        model.save_pretrained(tmp_path / name)
        transformers.PvtImageProcessor().save_pretrained(tmp_path / name)
        expected = model(images).logits
    elif name == "mocov3_small":
        model = timm.create_model("vit_small_patch16_224", num_classes=0, num_heads=12).eval()
        state = {**model.state_dict(), "head.0.weight": torch.ones(4096, 384)}
        content, expected = {"state_dict": prefixed("module.base_encoder.", state)}, model(images)
    else:
        model = timm.create_model(specs_of("vit")[name].model).eval()
        content, expected = model.state_dict(), model(images)

    network = from_file("vit", name, content)
    features, logits = network.module(images)
    assert (*layers_of(network), features.shape[1], round(network.card.parameters / 1e6, 1)) == VIT[name]
    torch.testing.assert_close(features if logits is None else logits, expected, rtol=1e-4, atol=1e-5)
    assert (*network.mean, *network.std) == pytest.approx((*IMAGENET[0], *IMAGENET[1]))
