"""`--search` and its limits, as docs/search.md shows them."""

import csv
import json
from pathlib import Path

import pytest
import timm
import torch
from released.common import ANSWERS, MODELS, SMALL, assert_answer, assert_holds, facts, module, seeded, tinted
from safetensors.torch import save_file
from torch.optim.swa_utils import update_bn
from torchvision.transforms.functional import to_tensor

from rest_repro import RestError, rank, read_results

NAMED = f"--models {' '.join(MODELS)}"


def assert_raced(answer):
    """The race is run by another figure now, so it may have other finalists."""
    found, released = facts(answer), ANSWERS["search"]
    before, after = ({model["name"]: model for model in one["models"]} for one in (released, found))
    assert (set(after), found["data"], found["winner"]) == (set(before), released["data"], released["winner"])
    # Finalists with equal figures share a place.
    figures = [(model["images_seen"], model["scores"]["estimate"]) for model in found["models"]]
    places = [
        figures.index(figure) + 1 if model["estimate"] else row + 1
        for row, (model, figure) in enumerate(zip(found["models"], figures, strict=True))
    ]
    assert [model["rank"] for model in found["models"]] == places
    assert all(
        set(before[name]) <= set(model) and found["metric"] in model["scores"]
        for name, model in after.items()
    )
    finalists = [name for name, model in after.items() if model["estimate"]]
    both = [name for name in finalists if before[name]["estimate"]]
    assert both
    for name in both:  # ReST's score is relative to the other finalists
        scores = {key: value for key, value in before[name]["scores"].items() if key != "rest"}
        assert_holds(after[name]["scores"], scores, name)
    return finalists


def test_the_race_gives_every_candidate_a_row(rest_rank, tmp_path):
    limits = "--budget 1h30m --max-latency 10s --max-parameters 30M"
    command = f"colours --search {NAMED} --sizes 32 48 {limits} --json --out"
    answer = json.loads(rest_rank(command, tmp_path / "out"))
    finalists = assert_raced(answer)
    assert len({model["images_seen"] for model in answer["models"]}) > 1
    assert (tmp_path / "out" / "report.html").is_file()
    assert read_results(tmp_path / "out").manifest["verdict"]["first_share"] == {}

    limits = {"budget": "1h30m", "max_latency": "10s", "max_parameters": "30M"}
    ranking = rank("colours", MODELS, search=True, sizes=[32, 48], **limits)
    assert assert_raced(ranking.to_dict()) == finalists == list(ranking.to_dataframe()["model"])
    assert all(model["name"] in str(ranking) for model in answer["models"])


def test_sizes_work_without_a_search():
    assert_answer("sizes", facts(rank("colours", MODELS[0], sizes=[32, 48], metrics="ridge").to_dict()))


def test_a_model_over_max_parameters_is_left_out_by_name():
    models = {"small": module(6), "large": SMALL[0]}
    answer = rank("targets/first", models, search=True, max_parameters="0.1M", metrics="ridge").to_dict()
    assert [model["name"] for model in answer["models"]] == ["small"]
    assert "large" in " ".join(answer["not_measured"])


def test_it_is_an_error_if_every_model_is_over_max_latency():
    with pytest.raises(RestError, match="latency"):
        rank("targets/first", SMALL, search=True, max_latency="0.001ms")


@pytest.mark.parametrize("limit", [{"budget": "10m"}, {"max_latency": "30ms"}, {"max_parameters": "30M"}])
def test_a_limit_needs_a_search(limit):
    with pytest.raises(RestError, match="search"):
        rank("colours", SMALL, **limit)


def test_without_named_models_the_catalogue_is_searched_and_its_pick_saved(rest_rank, tmp_path):
    at_hand, commit = "timm:lcnet_050.ra2_in1k", 40 * "0"
    cached = tmp_path / "huggingface" / "models--timm--lcnet_050.ra2_in1k"
    for folder in ("refs", f"snapshots/{commit}"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs" / "main").write_text(commit)
    images = [tinted(seed, seed % 3, 0.97) for seed in range(24)]
    for seed, one in enumerate(images):
        (tmp_path / "images" / str(seed % 3)).mkdir(parents=True, exist_ok=True)
        one.save(tmp_path / "images" / str(seed % 3) / f"{seed}.png")
    network = seeded(timm.create_model("lcnet_050"), 0)
    # Without real statistics, so deep a network gives every image the same features.
    update_bn([torch.stack([to_tensor(one) * 4 - 2 for one in images])], network)
    save_file(network.state_dict(), cached / "snapshots" / commit / "model.safetensors")

    command = "--search --budget 10m --max-parameters 2M --sizes 32 --no-download --json"
    folders = (tmp_path / "images", "--out", tmp_path / "out", "--save-model", tmp_path / "model")
    answer = json.loads(rest_rank(command, *folders))
    assert [model["name"] for model in answer["models"]] == [f"{at_hand}#size=32"]
    assert answer["trained"]["saved"] == f"{at_hand}#size=32"
    assert answer["not_measured"]
    saved = timm.create_model(f"local-dir:{tmp_path / 'model'}", pretrained=True)
    assert tuple(saved.pretrained_cfg["input_size"]) == (3, 32, 32)


def test_without_labels_it_lists_images_to_label_and_a_rerun_keeps_the_labels(rest_rank, tmp_path):
    command = f"colours --task none --metrics rest --search {NAMED} --sizes 32 --json --out"
    table = tmp_path / "to_label.csv"
    assert_answer("search without labels", facts(json.loads(rest_rank(command, tmp_path))))
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(list(row), row["label"]) for row in rows] == 40 * [(["path", "label"], "")]

    filled = "\n".join(["path,label", *(f"{row['path']},{Path(row['path']).parent.name}" for row in rows)])
    table.write_text(filled, encoding="utf-8")
    data = rank(table, SMALL, dry_run=True).to_dict()["data"]
    assert (data["task"], data["images"]) == ("classification", 40)
    rest_rank(command, tmp_path)
    assert filled in [path.read_text(encoding="utf-8") for path in tmp_path.glob("to_label*.csv")]
