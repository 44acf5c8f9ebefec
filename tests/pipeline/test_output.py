"""What `rest-rank` shows: the reading, a short answer, JSON, and the report."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from toys import TOY_NAMES, small_network

from rest_repro import rank, read_results
from rest_repro.cli import main

pytestmark = pytest.mark.usefixtures("shared_cache")


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


def test_a_dry_run_reads_and_plans_without_torch_and_writes_nothing(labelled, cold_cache):
    program = "import sys; from rest_repro.cli import main; main(); assert 'torch' not in sys.modules"
    output = subprocess.check_output([sys.executable, "-c", program, labelled, "--dry-run"], text=True)
    for text in ("24 images", "class0 (8)", "Plan: 4 models", "timm:resnet50.a1_in1k"):
        assert text in output
    assert not list(Path().iterdir())


def test_a_dry_run_as_json_has_only_the_data_and_the_names(labelled, toy_models, printed):
    answer = json.loads(printed(labelled, "--models", *toy_models, "--dry-run", "--json"))
    assert answer["models"] == [{"name": name} for name in TOY_NAMES]
    assert answer["data"]["classes"] == {"class0": 8, "class1": 8, "class2": 8}
    assert set(answer) == {"data", "models"}


def test_json_is_one_object_even_where_a_metric_prints(labelled, toy_models, printed):
    Path("loud.py").write_text("def loud(features):\n    print('hello')\n    return features.shape[1]\n")
    output = printed(labelled, "--models", *toy_models, "--metrics", "ridge", "loud.py:loud", "--json")
    answer = json.loads(output, parse_constant=pytest.fail)
    assert (answer["metric"], answer["data"]["task"], answer["data"]["images"]) == (
        "ridge",
        "classification",
        24,
    )
    assert answer["recommended"] in answer["shortlist"]
    stored = read_results(answer["result_folder"]).scores.set_index(["model", "metric"])["score"]
    for model in answer["models"]:
        assert model["scores"] == pytest.approx(stored[model["name"]].to_dict())
        assert model["estimate"]["low"] <= model["estimate"]["value"] <= model["estimate"]["high"]
        assert min(model[key] for key in ("rank", "size", "parameters", "latency_ms")) > 0
        assert model["images_seen"] == 24


def test_the_default_output_is_short_and_verbose_has_the_rest(labelled, toy_models, printed):
    short, long = (printed(labelled, "--models", *toy_models[:2], *flag) for flag in ([], ["--verbose"]))
    short = " ".join(short.split())
    assert short.index("class0 (8)") < short.index("Accuracy (95% interval)") < short.index("chance level")
    assert "ReST" in short
    for text in ("LogME", "Win rate", "The highest scores", "ImageNet"):
        assert text in long
        assert text not in short


def test_only_verbose_says_that_a_model_has_no_classifier(labelled):
    models = {"headless": {"model": small_network(0), "classifier_layer": "none"}, "whole": small_network(1)}
    note = "headless: It is scored without a trained classifier."
    assert note not in str(rank(labelled, models))
    assert str(rank(labelled, models, verbose=True)).count("without a trained classifier") == 1
    assert note in rank(labelled, models).to_dict()["notes"]


def test_many_models_that_fail_alike_take_one_line(labelled, toy_models, printed):
    output = printed(labelled, "--models", *toy_models, "timm:resnet1*", "--no-download")
    _, _, missing = output.partition("Not measured:")
    assert missing.count("\n- ") == 1


def test_the_report_shows_each_class_the_learning_curve_and_each_classes_recall(labelled):
    folder = rank(labelled, {"a": small_network(0, 24), "b": small_network(1, 24)}).save("out")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count("<figure><figcaption>class") == 3
    assert page.count('src="data:image/jpeg;base64,') == page.count("src=") >= 9
    for heading in ("Would more labels help?", "Precision and recall", "one image at a time"):
        assert heading in page
