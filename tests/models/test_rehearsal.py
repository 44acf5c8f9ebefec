"""What a model's architecture shows is known before its weights are downloaded."""

import pytest
import timm
import torch

from rest_repro._errors import InputError, UnavailableError
from rest_repro.features import locate_models
from rest_repro.models import _locate, locate, parameter_count, parse_models
from rest_repro.search import with_sizes


@pytest.fixture
def downloads(monkeypatch):
    """The sources that were asked for weights. None is at hand, and none answers."""
    asked = []

    def download(source):
        asked.append(source)
        raise UnavailableError("no answer")

    for kind in (_locate.Repository, _locate.Link):
        monkeypatch.setattr(kind, "cached", lambda _: None)
        monkeypatch.setattr(kind, "download", download)
    return asked


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("crossvit_tiny_240", "combines several classifiers"),
        ("efficientvim_m1", "Cannot choose the layers"),
        ("maxvit_nano_rw_256#size=112", "112x112"),
        ("hrnet_w18_small#size=112", "112x112"),
        ("twins_svt_small#size=112", "112x112"),
        ("dla34#size=112", "112x112"),
        ("coat_tiny#size=112", "112x112"),
        ("vit_tiny_r_s16_p8_224#size=112", "112x112"),
        ("torchvision:vit_b_32#size=64", "64x64"),
        ("dla34@https://example.org/own.pth#size=112", "112x112"),
        ("resnet18#classifier=fcc", "no convolution or linear layer 'fcc'"),
    ],
)
def test_a_model_that_would_fail_is_refused_before_its_download(name, cause, downloads):
    with pytest.raises(InputError, match=cause):
        locate(*parse_models(name), download=True)
    assert downloads == []


@pytest.mark.parametrize(
    "name",
    [
        "crossvit_tiny_240#classifier=head.1,name=crossvit",
        "crossvit_tiny_240@https://example.org/headless.pth#size=240",
        "resnet18#size=112",
        "vit_tiny_patch16_224#size=112",
        "dla34#size=128",
        "torchvision:resnet18#size=112",
    ],
)
def test_a_model_that_would_load_is_downloaded(name, downloads):
    random_state = torch.get_rng_state()
    with pytest.raises(UnavailableError, match="no answer"):
        locate(*parse_models(name), download=True)
    assert len(downloads) == 1
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_model_that_reads_its_tensors_values_is_not_refused(downloads, monkeypatch):
    forward = timm.models.ResNet.forward
    monkeypatch.setattr(timm.models.ResNet, "forward", lambda model, x: forward(model, x + x.max().item()))
    with pytest.raises(UnavailableError, match="no answer"):
        locate(*parse_models("resnet10t#size=32"), download=True)


def test_of_several_sizes_only_the_wrong_one_is_left_out(downloads):
    specs = with_sizes(parse_models("dla34"), [112, 128])
    failures = locate_models(specs, download=True).failures
    assert "112x112" in failures["timm:dla34.in1k#size=112"].reason
    assert failures["timm:dla34.in1k#size=128"].cause == "unavailable"
    assert len(downloads) == 1


def test_a_size_that_cannot_be_built_has_no_parameter_count():
    assert parameter_count(*parse_models("twins_svt_small#size=112")) is None
