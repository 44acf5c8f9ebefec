"""The paper's real checkpoints, from timm's copies, which are downloaded where the cache lacks them."""

import shutil

import pytest

import rest_repro
from rest_repro import models, published, read_results
from rest_repro.metrics import stable_rank

pytestmark = pytest.mark.slow

PART = ["hub=cnn", "hub.only=[resnet34,resnet50]", "target=paper", "gamma=0", "metrics.names=[rest]"]


def file_of(name):
    return models.locate(models.parse_models([name])[0], download=True).files[0]


@pytest.fixture(autouse=True)
def _only_timms_copies(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    for name in ("resnet34", "resnet50"):
        file_of(f"timm:{name}.tv_in1k")


def test_two_members_are_measured_offline_and_resnet34_has_the_authors_record(hydra_main):
    hydra_main(*PART, "download=false", "out=out")
    results = read_results("out")
    cards = results.record.models["cnn"]
    assert [card.weights_from for card in cards.values()] == [f"hf:timm/{name}.tv_in1k" for name in cards]
    assert results.record.hubs["cnn"].verified == {"resnet34": "hash", "resnet50": "hash"}
    accuracy = results.ground_truth.set_index(["model", "target"])["accuracy"]
    assert (len(accuracy), accuracy["resnet50", "cifar100"]) == (22, 82.8)
    record = published.authors_stable_ranks().loc["resnet34"]
    assert cards["resnet34"].penultimate.stable_rank == pytest.approx(record["weight_penultimate"], abs=2e-4)
    assert cards["resnet34"].classifier.stable_rank == pytest.approx(record["weight_classifier"], abs=2e-4)


def test_a1_weights_do_not_join_and_a_resaved_resnet34_is_known_by_its_ranks(hydra_main, tmp_path):
    import torch
    from safetensors.torch import load_file

    shutil.copy(file_of("timm:resnet50.a1_in1k"), tmp_path / "resnet50.safetensors")
    torch.save(load_file(file_of("timm:resnet34.tv_in1k")), tmp_path / "resnet34.pth")
    text = hydra_main(*PART, f"hub.path={tmp_path}", "download=false", "out=out")
    results = read_results("out")
    assert results.record.hubs["cnn"].verified == {"resnet34": "stable ranks"}
    assert set(results.scores["model"]) == {"resnet34", "resnet50"}
    assert set(results.ground_truth["model"]) == {"resnet34"}
    assert results.agreement.empty
    assert "the weights of resnet50 are not verified" in " ".join(text.split())


def test_resnet34_has_the_authors_activations_on_cifar100(shared_images):
    """On other images than theirs. Samples of 200 differ by a few percent."""
    paths = sorted((shared_images / "cifar100" / "train").glob("*/*"))[::3]
    name = "torchvision:resnet34.IMAGENET1K_V1"
    (model,) = rest_repro.embed(paths, [name], preprocess="squash", source="none").entries
    features, record = model.load(), published.authors_stable_ranks().loc["resnet34"]
    assert stable_rank(features.penultimate) == pytest.approx(record["cifar100_penultimate"], rel=0.05)
    assert stable_rank(features.logits) == pytest.approx(record["cifar100_classifier"], rel=0.05)
