"""Pretrained models on real photographs, against values from an independent, plain implementation."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from rest_repro import embed, models, rank, read_results

pytestmark = pytest.mark.slow

CASE = json.loads((Path(__file__).parents[1] / "cases" / "stable_ranks.json").read_bytes())
RANKS = [
    f"{kind}_{layer}" for kind in ("weight", "source", "target") for layer in ("penultimate", "classifier")
]


@pytest.fixture
def photographs(shared_images, tmp_path):
    chosen = {
        "source": sorted((shared_images / "imagenet").iterdir())[::25],
        "target": [
            path
            for one in (shared_images / "cifar10" / "test").iterdir()
            for path in sorted(one.iterdir())[:2]
        ],
    }
    for role, paths in chosen.items():
        (tmp_path / role).mkdir()
        for path in paths:
            shutil.copy(path, tmp_path / role / f"{path.parent.name}-{path.name}")
    return tmp_path / "target", tmp_path / "source"


def test_hub_small_gives_the_expected_stable_ranks_and_scores(hydra_main, photographs):
    target, source = photographs
    places = ["target=folder", f"target.path={target}", "source=folder", f"source.path={source}"]
    hydra_main("hub=small", *places, "preprocess=squash", "out=out")
    results = read_results("out")
    components, scores = results.components.set_index("model"), results.scores.set_index("model")["score"]
    assert set(components.index) == set(CASE["models"])
    for model, expected in CASE["models"].items():
        wanted = [float("nan") if expected[name] is None else expected[name] for name in RANKS]
        assert list(components.loc[model, RANKS]) == pytest.approx(
            wanted, rel=CASE["about"]["rtol"], nan_ok=True
        )
        assert scores[model] == pytest.approx(expected["rest"], abs=CASE["about"]["rest_atol"])


def test_the_same_weights_from_two_libraries_give_the_same_components_and_tie(photographs):
    target, source = photographs
    twins = ["hf:microsoft/resnet-50", "timm:resnet50.a1_in1k"]
    ranking = rank(target, [*twins, "resnet18.a1_in1k"], source=source, preprocess="squash", metrics="rest")
    components = ranking.results.components.set_index("model")[RANKS]
    pd.testing.assert_series_equal(*(components.loc[name] for name in twins), check_names=False, rtol=1e-5)
    assert ranking.to_dataframe().set_index("model").loc[twins, "rank"].nunique() == 1


def test_a_training_checkpoint_gives_the_components_of_the_original(photographs, tmp_path):
    import timm
    import torch

    target, source = photographs
    state = timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict()
    torch.save(
        {"epoch": 3, "state_dict": {f"module.{key}": value for key, value in state.items()}},
        tmp_path / "epoch=3.ckpt",
    )
    ranking = rank(
        target, ["timm:resnet18.a1_in1k", f"timm:resnet18@{tmp_path / 'epoch=3.ckpt'}"], source=source
    )
    original, saved = ranking.results.components[RANKS].to_numpy()
    assert saved == pytest.approx(original, rel=1e-5)
    assert ranking.winner is None


@pytest.mark.parametrize(
    "name", ["timm:resnet18.a1_in1k", "hf:microsoft/resnet-50", "timm:resnet50@hf:facebook/detr-resnet-50"]
)
def test_trained_weights_pass_the_check_of_the_fast_path(name):
    """A failed check changes no answer, so only this shows that the speed is still there."""
    from rest_repro.features._kernels import Prepacked, has_onednn
    from rest_repro.features._tuning import tuned

    (spec,) = models.parse_models([name])
    module = models.load(spec, models.locate(spec, download=True)).module
    faster, _ = tuned(module, (224, 224), cpu_batch=8)
    assert faster is not module
    assert any(isinstance(layer, Prepacked) for layer in faster.modules()) == has_onednn()


def test_saved_embeddings_of_real_models_give_the_same_scores_without_images_cache_or_torch(
    shared_images, tmp_path, private_cache
):
    images = tmp_path / "photos"
    for one in sorted((shared_images / "cifar10" / "test").iterdir())[:4]:
        (images / one.name).mkdir(parents=True)
        for path in sorted(one.iterdir())[:6]:
            shutil.copy(path, images / one.name)
    hub, options = (
        ["resnet18.a1_in1k", "resnet50.a1_in1k", "facebook/dinov2-small"],
        {"metrics": "all", "resamples": 0},
    )
    expected = rank(images, hub, **options).results.scores
    embed(images, hub).save("saved")
    shutil.rmtree(images)
    shutil.rmtree(private_cache)
    code = (
        f"import sys, rest_repro as r; r.rank(r.read_embeddings('saved'), **{options}, out='out');"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    pd.testing.assert_frame_equal(read_results("out").scores, expected, rtol=1e-9)
    assert {"rest", "leep"} <= set(expected["metric"])
