"""Names, patterns and hub entries."""

import pytest
from made_models import tiny

from rest_repro._errors import InputError
from rest_repro.models import parse_models


def names(*entries):
    return [spec.name for spec in parse_models(entries)]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("resnet18", "timm:resnet18.a1_in1k"),
        (" timm:ResNet50.tv_in1k ", "timm:resnet50.tv_in1k"),
        ("torchvision:resnet50", "torchvision:resnet50.IMAGENET1K_V2"),
        ("torchvision:resnet50.DEFAULT", "torchvision:resnet50.IMAGENET1K_V2"),
        ("torchvision:resnet50.imagenet1k_v1", "torchvision:resnet50.IMAGENET1K_V1"),
        ("google/vit-base-patch16-224", "hf:google/vit-base-patch16-224"),
        ("timm:hf-hub:lab/model", "hf:lab/model"),
        ("timm/resnet18.a2_in1k", "timm:resnet18.a2_in1k"),
        ("resnet18@https://example.org/a/last.pth?dl=1", "timm:resnet18@last.pth"),
        ("resnet50@hf:facebook/detr-resnet-50", "timm:resnet50@hf:facebook/detr-resnet-50"),
        ("resnet18#name=mine,classifier=none", "mine"),
    ],
)
def test_names_take_their_full_form(text, name):
    assert names(text) == [name]


@pytest.mark.parametrize("text", ["hf-hub:lab/model@v1.0", "timm:hf-hub:timm/resnet18.a1_in1k@v1.0"])
def test_timms_way_to_name_a_revision(text):
    (spec,) = parse_models([text])
    assert (spec.revision, spec.published) == ("v1.0", True)


def test_patterns_expand_to_pretrained_names():
    assert names("torchvision:resnet5*") == [f"torchvision:resnet50.IMAGENET1K_V{n}" for n in (1, 2)]
    found = names("timm:convnext_*")
    assert "timm:convnext_tiny.fb_in1k" in found
    assert all(name.startswith("timm:convnext_") and "." in name for name in found)
    assert names("timm:convnext_tiny*.fb_in1k") == ["timm:convnext_tiny.fb_in1k"]


def test_repeats_are_dropped_and_the_pinned_one_stays():
    specs = parse_models(["small", "resnet18", "timm:resnet18.a1_in1k", "small"])
    assert len(specs) == 4
    assert all(len(spec.revision) == 40 for spec in specs)


def test_namesakes_are_told_apart_by_as_little_as_will_do(tmp_path):
    files = [tmp_path / run / "checkpoints" / "last.ckpt" for run in ("a", "b")] + [tmp_path / "best.pt"]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert names(*(f"resnet18@{file}" for file in files), f"resnet18@{tmp_path}/a/../best.pt") == [
        "timm:resnet18@a/checkpoints/last.ckpt",
        "timm:resnet18@b/checkpoints/last.ckpt",
        "timm:resnet18@best.pt",
    ]
    first, second = tiny(), tiny()
    assert names(first, second, first) == ["module:test_resnet", "module:test_resnet (2)"]
    assert names("resnet18", "resnet18#classifier=none")[1] == "timm:resnet18.a1_in1k (2)"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("resnett18", "Did you mean resnet18"),
        ("timm:resnet18.a1_in1", r"Did you mean resnet18\.a1_in1k"),
        ("vit_small_patch16_224.mocov3", "Unknown timm model"),
        ("mobilenet_v2", "torchvision:mobilenet_v2"),
        ("smal", "Did you mean small"),
        ("tim:resnet18", "Did you mean timm"),
        ("timm:convnxt_*", "pattern 'convnxt_"),
        ("hf:google/vit-*", "Patterns work for"),
        ("timm:cs3darknet_focus_x", "publishes no weights"),
        ("runs/epoch=3.ckpt", "timm:ARCH@PATH"),
        ("timm:resnet18@nowhere.pth", "no checkpoint at 'nowhere.pth'"),
        ("hf:./nowhere", "no checkpoint"),
        ("timm:local-dir:nowhere", "no checkpoint"),
        ("resnet18#penultimat=fc", "Did you mean penultimate"),
        ("cnn_both", "cnn, cnn_released"),
        ("", "empty"),
        (3, "got int"),
        ({"name": "x"}, "needs the key 'model'"),
        ({"model": "resnet18", "prefx": "a"}, "Did you mean prefix"),
        ({"model": "resnet18", "std": [1, 0, 1]}, "positive"),
        ({"model": "resnet18", "mean": [1, 2]}, "one number or three"),
        ({"model": "resnet18", "url": "model.pth"}, "http"),
        ({"model": "resnet18@hf:a/b", "url": "https://example.org/a"}, "two sources"),
        ({"model": "torchvision:resnet18", "revision": "abc"}, "revision"),
    ],
)
def test_mistakes_are_refused_with_a_remedy(entry, message):
    with pytest.raises(InputError, match=message):
        parse_models([entry])


def test_an_empty_hub_and_a_missing_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="No models"):
        parse_models([])
    with pytest.raises(InputError, match="not a folder"):
        parse_models(["small"], folder=tmp_path / "nowhere")
