"""Folders that earlier releases wrote must open whole."""

import csv
from pathlib import Path

import pytest

from rest_repro import Ranking, read_results
from rest_repro.published import read_ground_truth
from rest_repro.report._publish import publish

ROOT = Path(__file__).parents[1]
RELEASED = sorted(path.parent for path in (ROOT / "tests" / "formats").glob("*/*/manifest.json"))


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_released_folder_opens_whole_and_can_be_drawn_again(folder, tmp_path):
    results = read_results(folder)
    for name in ("scores", "components", "agreement", "ground_truth", "timings"):
        with (folder / f"{name}.csv").open(encoding="utf-8") as file:
            heading, *rows = csv.reader(file)
        assert len(getattr(results, name)) == len(rows)
        assert set(heading) <= set(getattr(results, name))
    assert len(read_ground_truth(folder / "ground_truth.csv")) == len(
        results.ground_truth.drop_duplicates(["model", "target"])
    )
    publish(results, tmp_path / "again")
    assert (tmp_path / "again" / "table_agreement.tex").is_file()


def test_version_1_keeps_its_values():
    replay = read_results(ROOT / "tests/formats/v1/replay").agreement.query(
        "metric == 'rest' and origin == 'replayed'"
    )
    assert list(replay["tau_w"].round(4)) == [0.9214, 0.8727]
    ranking = Ranking(read_results(ROOT / "tests/formats/v1/ranking"))
    assert list(ranking.to_dataframe()["model"]) == ["timm:resnet18.a1_in1k", "timm:resnet50.a1_in1k"]
