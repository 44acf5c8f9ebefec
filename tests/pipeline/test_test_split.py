"""The recommended model is checked on the test split, and the saved one learns from every image."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from saved_models import predictor
from toys import at_32_pixels, class_folders, networks, picture, small_network

from rest_repro import Ranking, rank, read_results
from rest_repro.api import _job
from rest_repro.report._recommendation import _disagreement
from rest_repro.results import Estimate, HeldOutScore

QUICK = {"source": "none"}


@pytest.fixture
def split(tmp_path):
    class_folders(tmp_path / "split/train", each=14)
    class_folders(tmp_path / "split/test", each=6, seed=1)
    return tmp_path / "split"


def swap_test_classes(split):
    for old, new in [("class0", "spare"), ("class1", "class0"), ("spare", "class1")]:
        (split / "test" / old).rename(split / "test" / new)


def readme_accuracy(folder, paths):
    predict = predictor(folder)
    return 100 * np.mean([predict(path)[1] == path.parent.name for path in paths])


def test_only_the_recommended_model_sees_the_test_images_and_its_figure_is_the_headline(split, forwarded):
    ranking = rank(split, networks(2), **QUICK)
    test = ranking.to_dict()["test"]
    assert sum(forwarded) == 2 * 42 + 18
    assert (test["model"], test["measure"], test["images"]) == (ranking.recommended, "accuracy", 18)
    assert test["low"] < test["value"] <= test["high"]
    assert f"accuracy on the 18 test images is {test['value']:.1f}%" in ranking.to_dict()["verdict"][0]
    assert Ranking(read_results(ranking.save("out"))).to_dict() == ranking.to_dict()


def test_a_test_split_unlike_train_changes_no_choice_and_is_pointed_out(split, toy_models):
    before = rank(split, toy_models, **QUICK).to_dict()
    swap_test_classes(split)
    ranking = rank(split, toy_models, save_model="model", **QUICK)
    after = ranking.to_dict()
    assert [one["estimate"] for one in after["models"]] == [one["estimate"] for one in before["models"]]
    assert after["recommended"] == before["recommended"]
    assert after["test"]["value"] == pytest.approx(readme_accuracy("model", split.glob("test/*/*.png")))
    assert after["test"]["value"] < 50 < before["test"]["value"]
    readme = Path("model/README.md").read_text(encoding="utf-8")
    for text in (ranking.verdict, readme):
        assert "lies below the cross-validated interval" in text
        assert text.index(f"test images is {after['test']['value']:.1f}%") < text.index("Its cross-validated")
    assert "lies below" not in " ".join(before["verdict"])


def test_copies_of_training_images_are_counted_and_left_out_of_the_test_figure(split):
    swap_test_classes(split)
    for number, path in enumerate(sorted(split.glob("train/*/[0-3].png"))):
        turned = Image.open(path).rotate(90 * (number % 4))
        turned.save(split / "test" / path.parent.name / f"copy{number}.jpg", quality=90)
    ranking = rank(split, networks(2), **QUICK)
    test = ranking.to_dict()["test"]
    assert (test["copies"], test["images"]) == (12, 18)
    assert test["value"] < test["with_copies"] - 15
    assert "leaves out 12 test images with a copy" in ranking.verdict


def test_a_test_split_of_nothing_but_copies_is_called_that(split):
    shutil.rmtree(split / "test")
    shutil.copytree(split / "train", split / "test")
    first, second, *_ = rank(split, networks(2), **QUICK).to_dict()["verdict"]
    assert "cross-validated" in first
    assert "42 of the 42 test images are copies" in second


@pytest.mark.parametrize("options", [{"test_split": "none"}, {"split": "all"}])
def test_without_a_test_split_there_is_no_test_figure(split, options):
    assert rank(split, networks(2), **options, **QUICK).to_dict()["test"] is None


def test_fine_tuning_sets_nothing_aside_when_no_test_is_wanted(split, toy_models, few_steps):
    answer = rank(split, toy_models[:1], test_split="none", finetune=1, **QUICK).to_dict()
    assert (answer["test"], answer["data"]["images"]) == (None, 42)
    assert [one["test"] for one in answer["trained"]["candidates"]] == [None, None]


def test_an_unreadable_test_split_costs_only_the_test_figure(split):
    for path in split.glob("test/*/*.png"):
        path.write_bytes(path.read_bytes()[:90])
    answer = rank(split, networks(2), **QUICK).to_dict()
    assert answer["recommended"]
    assert answer["test"] is None
    assert any(line.startswith("The test split:") for line in answer["not_measured"])


def test_a_search_and_hydra_test_their_answers_too(split, toy_models, toy_hub, hydra_main):
    searched = rank(split, toy_models, search=True, budget="1h", **QUICK).to_dict()
    assert (searched["test"]["model"], searched["test"]["images"]) == (searched["recommended"], 18)
    hydra_main(*toy_hub, "target=folder", f"target.path={split}", "source=none", "out=out")
    plain = rank(split, toy_models, **QUICK).to_dict()["test"]
    assert json.loads(Path("out/manifest.json").read_bytes())["verdict"]["test"] == plain


def test_embeddings_say_that_they_hold_no_test_images(split):
    rank(split, networks(2), save_embeddings="saved", **QUICK)
    answer = rank("saved").to_dict()
    assert answer["test"] is None
    assert any("no test images" in note for note in answer["notes"])


@pytest.mark.parametrize(("options", "learnt_from"), [({}, 42), ({"labelled_samples": 24}, 24)])
def test_the_saved_model_learns_from_every_image_unless_a_cap_was_given(
    split, toy_models, monkeypatch, options, learnt_from
):
    monkeypatch.setattr(_job, "default_cap", lambda _: 24)
    swap_test_classes(split)
    answer = rank(split, toy_models[:2], save_model="model", **options, **QUICK).to_dict()
    assert {model["images_seen"] for model in answer["models"]} == {24}
    assert (answer["test"]["training_images"], answer["test"]["images"]) == (learnt_from, 18)
    assert f"trained on {learnt_from} images" in Path("model/README.md").read_text(encoding="utf-8")
    assert answer["test"]["value"] == pytest.approx(readme_accuracy("model", split.glob("test/*/*.png")))


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_every_task_is_tested(tmp_path, task):
    rows = ["path,label,split"]
    for number in range(90):
        picture(number, number).save(tmp_path / f"{number}.png")
        label = ["a;b", "b;c", "c"][number % 3] if task == "multilabel" else number % 3 + number / 1000
        rows.append(f"{number}.png,{label},{'train' if number < 60 else 'test'}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    answer = rank(tmp_path / "labels.csv", networks(2), task=task, **QUICK).to_dict()
    test, estimate = answer["test"], answer["models"][0]["estimate"]
    assert (test["measure"], test["images"]) == (estimate["measure"], 30)
    assert test["low"] <= test["value"] <= test["high"]
    assert test["value"] > estimate["low"] > estimate["baseline"]


def test_a_test_figure_that_rounds_to_the_intervals_end_is_not_outside_it():
    estimate = Estimate("accuracy", 99.7, 98.0, 99.97, 10, [(400, 99.7)], {})
    test = HeldOutScore("accuracy", 100, 98, 100, 10, "a", "test", 200, 200, 400, 0, None, None, [], 0)
    assert not list(_disagreement(test, estimate, None))


def test_a_metric_that_reads_no_labels_is_tested_too(split):
    ranking = rank(split, networks(), metrics="rest", **QUICK)
    assert ranking.to_dict()["test"]["model"] == ranking.recommended == ranking.to_dataframe()["model"][0]
    assert "on the 18 test images" in ranking.verdict


def test_classes_that_the_test_split_lacks_are_named(split):
    for name in ("class0", "class2"):
        shutil.rmtree(split / "test" / name)
    ranking = rank(split, networks(2), **QUICK)
    assert ranking.to_dict()["test"]["missing"] == ["class0", "class2"]
    assert "No test image is of class0, class2" in ranking.verdict
    assert "chance level 100" not in ranking.verdict


def test_a_gap_from_classes_that_the_estimate_left_out_is_not_blamed_on_the_source(split):
    for number, name in enumerate(["rare", "rarer", "rarest"]):
        for side, count in (("train", 1), ("test", 6)):
            (split / side / name).mkdir()
            for index in range(count):
                picture([9, number, count, index]).save(split / side / name / f"{index}.png")
    verdict = rank(split, at_32_pixels({"wide": small_network(0, 48)}), **QUICK).verdict
    assert "The two cover different classes" in verdict
    assert "another source" not in verdict
    assert "biased low" not in verdict


def test_one_held_out_site_gives_an_interval_for_that_site(split):
    ranking = rank(split, networks(2), group_pattern=r"^(test)|train/class./(\d+)", **QUICK)
    test = ranking.to_dict()["test"]
    assert test["few_groups"] == 1
    assert test["low"] > 50
    assert "The test images form 1 group" in ranking.verdict


def test_the_readme_keeps_the_check_after_fine_tuning(split, toy_models, few_steps):
    swap_test_classes(split)
    rank(split, toy_models[:1], finetune=1, save_model="model", **QUICK)
    assert "lies below the cross-validated interval" in Path("model/README.md").read_text(encoding="utf-8")
