"""Published hubs in part: `hub.only`, missing members, and weights that are not the published ones."""

import hashlib
import shutil

import pandas as pd
import pytest
import torch
import yaml
from toys import ARCHITECTURES, save_checkpoint

from rest_repro import read_results
from rest_repro.published import _checkpoints

pytestmark = pytest.mark.usefixtures("shared_cache")

NAMES = ["resnet34", "resnet50", "densenet121"]
ZERO_SHOT = ["target=cifar", "gamma=0", "metrics.names=[rest]", "download=false"]


@pytest.fixture
def folder(tmp_path, toy_models):
    """Toy checkpoints under the names of three of the paper's models."""
    (tmp_path / "weights").mkdir()
    for name, toy in zip(NAMES, toy_models, strict=True):
        shutil.copy(toy.partition("@")[2].partition("#")[0], tmp_path / "weights" / f"{name}.safetensors")
    return tmp_path / "weights"


@pytest.fixture
def pin(folder, monkeypatch):
    """Take these of the toys for the published weights."""

    def pin(*names):
        hashes = [hashlib.sha256((folder / f"{name}.safetensors").read_bytes()).hexdigest() for name in names]
        table = pd.DataFrame({"model": names, "finetuned": True, "address": "", "sha256": hashes})
        monkeypatch.setattr(_checkpoints, "_checkpoints", lambda: table)

    return pin


@pytest.fixture
def run(hydra_main, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    entries = [
        {"name": name, "label": name.upper(), "model": f"timm:{architecture}", "size": 32, "by_hand": "Ask."}
        for name, architecture in zip(NAMES, ARCHITECTURES, strict=True)
    ]
    (tmp_path / "conf" / "hub").mkdir(parents=True)
    hub = {"name": "three", "ground_truth": True, "path": str(folder), "models": entries}
    (tmp_path / "conf" / "hub" / "three.yaml").write_text(yaml.safe_dump(hub))

    def run(*arguments, hub=("hub=three",)):
        text = hydra_main(f"--config-dir={tmp_path / 'conf'}", *hub, *arguments, "out=out")
        return read_results("out"), " ".join(text.split())

    return run


def measured(table):
    return table[table["origin"] == "measured"]


def test_other_weights_under_a_papers_name_are_scored_and_do_not_join(run, pin):
    pin("resnet34", "densenet121")
    results, text = run(*ZERO_SHOT)
    assert set(results.scores["model"]) == set(NAMES)
    assert set(results.ground_truth["model"]) == {"resnet34", "densenet121"}
    assert set(measured(results.agreement)["models"]) == {2}
    assert results.record.hubs["three"].verified == {"resnet34": "hash", "densenet121": "hash"}
    assert "the weights of resnet50 are not verified" in text


def test_a_name_alone_joins_nothing(run, toy_models):
    named = [f"'{toy},name={name}'" for toy, name in zip(toy_models, ["ResNet34", *NAMES[1:]], strict=True)]
    results, text = run(f"hub.models=[{','.join(named)}]", *ZERO_SHOT, hub=["hub=cnn"])
    assert results.ground_truth.empty
    assert results.agreement.empty
    assert "the weights of ResNet34, resnet50, densenet121 are not verified" in text


def test_a_user_may_vouch_for_their_weights(run):
    results, text = run(*ZERO_SHOT, "ground_truth=published:sfda")
    assert set(measured(results.agreement)["models"]) == {3}
    assert "judged by SFDA's accuracies on your word" in text


def test_only_runs_those_members_and_marks_the_tau(run, pin):
    pin(*NAMES)
    results, text = run("hub.only=[RESNET34,densenet121]", *ZERO_SHOT, "strict=true")
    assert set(results.scores["model"]) == set(results.ground_truth["model"]) == {"resnet34", "densenet121"}
    assert set(results.agreement["models"]) == {2}
    assert "2 of 3 models" in pd.read_csv("out/table_agreement.csv").to_csv()
    assert "hub.only runs 2 of hub three's 3 models" in text


def test_a_hub_that_is_partly_at_hand_is_measured_beside_the_records_and_outside_table_1(run, pin, folder):
    pin("resnet34", "densenet121")
    (folder / "resnet50.safetensors").unlink()
    results, _ = run("+experiment=table1", *ZERO_SHOT)
    assert {gap.model for gap in results.record.not_measured} == {"resnet50"}
    assert set(measured(results.agreement)["models"]) == {2}
    assert "measured" not in pd.read_csv("out/table_paper.csv").to_csv()
    assert "measured" in pd.read_csv("out/table_paper_other.csv").to_csv()
    records = (
        pd.read_csv("out/table_records.csv")
        .set_index(["quantity", "model", "origin"])["weights"]
        .sort_index()
    )
    own = results.record.models["three"]["resnet34"].penultimate.stable_rank
    assert records["stable_rank_penultimate", "resnet34"].to_dict() == {
        "measured": pytest.approx(own),
        "reported": 100.3973,
    }


@pytest.mark.parametrize("settings", [ZERO_SHOT, ["+experiment=checkpoints", "download=false"]])
def test_one_member_gives_its_stable_ranks_even_without_images(run, pin, settings):
    pin(*NAMES)
    results, text = run("hub.only=[densenet121]", *settings)
    assert results.scores.empty
    assert f"{results.record.models['three']['densenet121'].classifier.stable_rank:.4f}" in text
    assert "40.1784" in text


def test_an_unknown_member_is_refused_with_the_nearest_name(run, capsys):
    with pytest.raises(SystemExit) as stop:
        run("hub.only=[resnet43]", *ZERO_SHOT)
    assert "resnet34" in f"{stop.value}{capsys.readouterr().err}"


def test_only_drops_a_hub_that_has_none_of_the_members(plan_of):
    plan = plan_of("hub=cnn_both", "hub.only=[inception_v3]", *ZERO_SHOT)
    assert "hub cnn: 1 model" in plan
    assert "cnn_released" not in plan


def test_a_members_name_in_hub_models_points_to_hub_only(plan_of, warned):
    plan_of("hub=cnn", "hub.models=[resnet34,resnet50]", *ZERO_SHOT)
    assert "'hub.only=[resnet34,resnet50]'" in warned[0][0]


def test_a_saved_part_is_still_a_part_and_can_be_narrowed(run, pin, labelled, source):
    images = ["target=folder", f"target.path={labelled}", "source=folder", f"source.path={source}"]
    direct, _ = run("hub.only=[resnet34,resnet50]", *images, "save_embeddings=saved")
    again, _ = run("embeddings=saved", hub=())
    assert list(again.record.hubs["three"].models) == NAMES
    assert again.scores["score"].tolist() == pytest.approx(direct.scores["score"].tolist())
    one, _ = run("embeddings=saved", "hub.only=[resnet50]", "metrics.names=[logme]", hub=())
    assert list(one.scores["model"]) == ["resnet50"]


@pytest.mark.parametrize(("order", "seed"), [("randperm", 0), ("randperm", 3), ("first", 0)])
def test_the_authors_order_samples_as_torch_does(run, flat, source, order, seed):
    images = ["target=folder", f"target.path={flat}", "source=folder", f"source.path={source}", "samples=5"]
    results, _ = run(*images, "metrics.names=[rest]", f"order={order}", f"seed={seed}")
    for role, place in (("target", flat), ("source", source)):
        names = sorted(path.name for path in place.iterdir())
        rows = torch.randperm(len(names), generator=torch.Generator().manual_seed(1234 + seed))
        assert results.manifest["images"][role] == [
            names[row] for row in (rows[:5] if order == "randperm" else range(5))
        ]


def test_a_run_with_a_ground_truth_gives_no_advice(run, labelled, source, tmp_path):
    images = ["target=folder", f"target.path={labelled}", "source=folder", f"source.path={source}"]
    assert "Take " in run(*images)[1]
    (tmp_path / "truth.csv").write_text("model,accuracy\nresnet34,80\nresnet50,70\ndensenet121,60\n")
    _, text = run(*images, f"ground_truth={tmp_path / 'truth.csv'}")
    assert "Take " not in text + (tmp_path / "cwd" / "out" / "report.html").read_text()


def test_the_baselines_are_the_same_whatever_the_metrics(run, labelled, source):
    images = ["target=folder", f"target.path={labelled}", "source=folder", f"source.path={source}"]
    counts = [
        run(*images, "truth=probe", metrics)[0].record.baselines["three"].parameter_count
        for metrics in ("metrics=none", "metrics.names=[logme]")
    ]
    assert list(counts[0]) == NAMES
    assert counts[0] == counts[1]


def test_unreadable_images_are_an_error_and_the_earlier_result_stays(run, pin):
    pin(*NAMES)
    earlier, _ = run("hub.only=[resnet34,resnet50]", *ZERO_SHOT)
    with pytest.raises(SystemExit, match="Cannot get cifar10"):
        run("hub.only=[resnet34,resnet50]", "target=cifar10", "download=false")
    assert read_results("out").scores.equals(earlier.scores)


def test_a_sweep_over_members_has_baselines_for_each_part(run, pin):
    pin(*NAMES)
    results, _ = run("-m", "hub.only=[resnet34,resnet50],[resnet34,resnet50,densenet121]", *ZERO_SHOT)
    fixed = results.agreement.query("metric == 'fixed_ranking' and target == 'cifar10'")
    assert fixed["variant"].is_unique
    assert list(fixed["models"]) == [2, 3]


def test_a_sweep_does_not_lend_one_jobs_proof_to_anothers_weights(run, pin, folder, tmp_path):
    pin(*NAMES)
    other = shutil.copytree(folder, tmp_path / "other")
    save_checkpoint(ARCHITECTURES[1], other / "resnet50.safetensors", seed=1)
    with pytest.raises(SystemExit, match="different ground truths"):
        run("-m", f"hub.path={folder},{other}", *ZERO_SHOT)
