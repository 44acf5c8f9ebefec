"""Where a licence comes from, and what it allows. test_locate.py fetches model cards."""

import json

import pytest
from made_models import TINY, tiny

from rest_repro.models import commercial_use, entries, licence_of, parse_models
from rest_repro.report import describe_licence


def spec_of(entry, **options):
    return parse_models([entry], **options)[0]


def card(front):
    return f"---\n{front}\n---\n# A model\n".encode()


def licence(entry, **options):
    return licence_of(spec_of(entry, **options), download=False)


@pytest.mark.parametrize(
    ("name", "allowed", "words"),
    [
        ("Apache-2.0", True, "allows commercial use."),
        ("cc-by-4.0", True, "allows commercial use."),
        ("agpl-3.0", True, "copyleft conditions"),
        ("cc-by-nc-sa-4.0", False, "does not allow commercial use"),
        ("apple-amlr", False, "does not allow commercial use"),
        ("cc-by-nd-4.0", None, "read its terms"),
        ("mit-for-research-only", None, "read its terms"),
        ("dinov3-license", None, "read its terms"),
        *((name, None, "is unknown") for name in (None, "", "unknown", "other")),
    ],
)
def test_only_whole_known_names_allow_commercial_use(name, allowed, words):
    assert commercial_use(name) is allowed
    assert words in describe_licence(name)


def test_the_catalogue_allows_only_these():
    allowed = {entry.licence for entry in entries().values() if commercial_use(entry.licence)}
    assert allowed == {"apache-2.0", "mit", "bsd-3-clause", "cc-by-4.0"}


def test_the_libraries_weights_have_the_licence_that_they_state():
    expected = {
        "resnet18": "apache-2.0",
        "convnextv2_atto.fcmae#size=64": "cc-by-nc-4.0",
        "gcvit_tiny": "cc-by-nc-sa-4.0",  # against its config
        "res2net50d": None,  # timm's word is "unknown"
        "test_resnet": "apache-2.0",  # outside the catalogue
        "torchvision:vit_b_16.IMAGENET1K_SWAG_E2E_V1": "cc-by-nc-4.0",
        "torchvision:resnet50": None,
        "facebook/dinov2-small": "apache-2.0",
    }
    assert {name: licence(name) for name in expected} == expected


def test_other_weights_do_not_inherit_their_architectures_licence(tmp_path):
    file = tmp_path / "resnet18.a1_in1k.pth"
    file.write_bytes(b"mine")
    (tmp_path / "README.md").write_bytes(card("license: mit"))  # of whatever project the file lies in
    others = [f"resnet18.a1_in1k@{file}", f"facebook/dinov2-small@{file}", "resnet18@http://127.0.0.1/a.pth"]
    assert [licence(entry) for entry in (*others, tiny())] == [None] * 4
    assert licence("resnet18.a1_in1k", folder=tmp_path) is None


@pytest.mark.parametrize(
    ("front", "config", "expected"),
    [
        ("license: MIT", {"license": "gpl-3.0"}, "mit"),
        ("tags: [vision]", {"license": "gpl-3.0"}, "gpl-3.0"),
        ("license: other\nlicense_name: Lab Terms", {}, "lab-terms"),
        ("license: other", {"license": "mit"}, None),
        ("license: [mit, cc-by-nc-4.0]", {}, "cc-by-nc-4.0"),
        ("license: '<b>mit</b>'", {}, "-b-mit-b-"),
        ("license: [unclosed", {}, None),
        ("license: {a: 1}", {}, None),
        ("- a list", {}, None),
        ("tags: [timm]", {"pretrained_cfg": {"license": "apache-2.0"}}, None),
        ("license: apache-2.0", {"pretrained_cfg": {"license": "cc-by-nc-4.0"}}, "cc-by-nc-4.0"),
    ],
)
def test_a_folder_has_the_licence_of_its_card_or_config(front, config, expected, tmp_path):
    (tmp_path / "README.md").write_bytes(card(front))
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert licence(f"hf:{tmp_path}") == expected


@pytest.mark.parametrize(
    ("stored", "expected"),
    [({"licence": "gpl-3.0"}, "gpl-3.0"), ({"licence": None}, None), ({}, "cc-by-nc-4.0")],
)
def test_a_folder_that_we_saved_keeps_its_licence(stored, expected, tmp_path):
    manifest = {"pretrained_model": "timm:convnextv2_atto.fcmae", "files": ["model.safetensors"]} | stored
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    for name in ("config.json", "model.safetensors", "other.pth"):
        (tmp_path / name).write_text('{"license": "mit"}')
    assert licence(f"hf:{tmp_path}") == licence(f"{TINY}@{tmp_path}/model.safetensors") == expected
    assert licence(f"{TINY}@{tmp_path}/other.pth") is None
