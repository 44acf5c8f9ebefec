"""timm's copies of torchvision's checkpoints. Every server here is the test's own, on loopback."""

import hashlib

import pytest
import timm
import torch
import torchvision
from loopback import Loopback, unreachable_url
from tiny_sets import serve_model, use_endpoint

from rest_repro import published
from rest_repro._errors import UnavailableError
from rest_repro.models import _locate, download_sizes, locate, parse_models
from rest_repro.models._catalog import Release, release_of
from rest_repro.models._copies import TIMM_COPIES
from rest_repro.published._numbers import read_shipped

FIRST, COPY = b"torchvision's file", b"timm's file"
FILE = f"resnet34-{hashlib.sha256(FIRST).hexdigest()[:8]}.pth"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with Loopback() as server:
        use_endpoint(monkeypatch, server.url)
        yield server


@pytest.fixture
def resnet34(monkeypatch):
    def at(url):
        monkeypatch.setattr(_locate, "release_of", lambda *names: Release(url, size=len(FIRST)))
        return parse_models(["cnn"])[0]

    return at


def test_the_first_host_is_used_where_it_answers(server, resnet34):
    serve_model(server, "timm/resnet34.tv_in1k", COPY)
    url = server.add(FILE, FIRST)
    weights = locate(resnet34(url), download=True)
    assert (weights.files[0].read_bytes(), weights.address, weights.notes) == (FIRST, url, ())


def test_the_copy_stands_in_when_the_host_is_down_and_then_serves_offline(server, resnet34):
    serve_model(server, "timm/resnet34.tv_in1k", COPY)
    with unreachable_url() as nowhere:
        weights = locate(resnet34(f"{nowhere}/{FILE}"), download=True)
    assert (weights.files[0].read_bytes(), weights.address) == (COPY, "hf:timm/resnet34.tv_in1k")
    assert "timm's copy" in weights.notes[0]

    spec, before = resnet34(server.add(FILE, FIRST)), len(server.requests)
    assert download_sizes([spec], download=True) == [0]
    assert locate(spec, download=False) == locate(spec, download=True) == weights
    assert len(server.requests) == before


def test_where_both_fail_the_error_has_both_causes(server, resnet34):
    with pytest.raises(UnavailableError, match=rf"(?s)Cannot get resnet34: .*{FILE}.*timm's copy failed too"):
        locate(resnet34(f"{server.url}/{FILE}"), download=True)


def test_a_users_address_has_no_copy_and_is_recorded_without_its_secrets(server):
    serve_model(server, "timm/resnet34.tv_in1k", COPY)
    url = server.add("mine.pth", b"mine")
    mine, missing = parse_models(
        {"model": "torchvision:resnet34.IMAGENET1K_V1", "url": one} for one in (f"{url}?token=abc", f"{url}x")
    )
    assert locate(mine, download=True).address == url
    with pytest.raises(UnavailableError):
        locate(missing, download=True)


@pytest.mark.parametrize(("name", "copy"), TIMM_COPIES.items())
def test_timms_own_config_confirms_the_copy(name, copy):
    config = timm.get_pretrained_cfg(copy)
    assert config.hf_hub_id == f"timm/{copy}"
    if name.startswith("densenet"):
        assert (config.url, config.tag) == ("", "tv_in1k")
    elif name.startswith("inception"):  # the name of the file before torchvision saved it in a newer format
        assert config.url == "https://download.pytorch.org/models/inception_v3_google-1a9a5a14.pth"
    else:
        assert config.url == release_of("torchvision", name).url


@pytest.mark.parametrize("name", ["resnet34", "resnet152", "densenet169", "inception_v3"])
def test_timm_names_the_tensors_as_torchvision_does(name):
    options = {"aux_logits": False, "init_weights": False} if name == "inception_v3" else {}
    with torch.device("meta"):
        built = timm.create_model(name), torchvision.models.get_model(name, **options)
    ours, theirs = ({key: tensor.shape for key, tensor in one.state_dict().items()} for one in built)
    assert ours == theirs


@pytest.mark.parametrize("hub", ["cnn", "cnn_released", "ssl", "vit"])
def test_every_download_of_a_published_hub_can_be_verified(hub):
    """By its pinned hash, by the authors' records, or else by an address that is listed."""
    known, recorded = read_shipped("checkpoints").fillna(""), published.authors_stable_ranks().index
    for spec in (spec for spec in parse_models([hub]) if not spec.by_hand):
        first, *copies = _locate._homes(spec, _locate._sources(spec)[0])
        pins = known[known["model"] == spec.name].set_index("address")["sha256"]
        address = _locate._address(first, getattr(first, "destination", None))
        assert pins[address] == (getattr(first, "sha256_prefix", None) or "")
        has_record = spec.name in recorded and (
            "V2" in spec.model or spec.name not in published.recorded_with_v2()
        )
        assert all(f"hf:{copy.name}" in pins or has_record for copy in copies)


def test_no_file_is_pinned_for_two_models():
    known = read_shipped("checkpoints")
    assert known["address"].is_unique
    assert known["sha256"].dropna().is_unique
