"""Folders that earlier releases wrote must open whole, and draw their tables and figures again."""

import csv
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from released.common import assert_whole
from released.surface import COLUMNS, FIGURES, TABLES

from rest_repro import Ranking, read_results

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests" / "formats"
FOLDERS = sorted(
    path.parent for path in [*FORMATS.glob("*/*/manifest.json"), *ROOT.glob("results/*/manifest.json")]
)


def redraw(hydra_main, folder, place, figures):
    """Through a copy whose manifest asks for these figures only, since figures are slow."""
    copy = shutil.copytree(folder, place / "copy")
    manifest = json.loads((copy / "manifest.json").read_bytes())
    manifest["experiment"]["figures"] = figures
    (copy / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
    hydra_main(f"redraw={copy}", f"out={place / 'again'}")
    return place / "again"


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_released_folder_opens_whole(folder):
    results, written = read_results(folder), json.loads((folder / "manifest.json").read_bytes())
    assert_whole(results)
    assert {key: results.manifest[key] for key in written} == written
    for name in COLUMNS:
        with (folder / f"{name}.csv").open(encoding="utf-8") as file:
            heading, *rows = csv.reader(file)
        assert len(getattr(results, name)) == len(rows)
        assert set(heading) <= set(getattr(results, name))


@pytest.mark.parametrize(
    "folder",
    [
        pytest.param(one, id=one.name, marks=() if FORMATS in one.parents else pytest.mark.slow)
        for one in FOLDERS
    ],
)
def test_a_released_folder_draws_its_tables_again(folder, hydra_main, tmp_path):
    again = redraw(hydra_main, folder, tmp_path, figures=[])
    stored, redrawn = read_results(folder), read_results(again)
    for name in COLUMNS:
        pd.testing.assert_frame_equal(getattr(redrawn, name), getattr(stored, name))
    for name in stored.manifest["files"]:
        assert name.startswith("figure_") or (again / name).stat().st_size


def test_the_stored_folders_ask_for_every_released_table():
    manifests = [json.loads((folder / "manifest.json").read_bytes()) for folder in FOLDERS]
    asked = {name for manifest in manifests for name in manifest["experiment"]["tables"]}
    # test_configuration.py asks for this one.
    assert set(TABLES.split()) - asked <= {"scores"}


def test_a_released_ground_truth_file_is_still_read(hydra_main, tmp_path):
    stored = FORMATS / "v1" / "replay"
    hub = ["hub=cnn_released", "target=cifar", "download=false", "experiment.name=bare"]
    hydra_main(*hub, f"ground_truth={stored / 'ground_truth.csv'}", f"out={tmp_path / 'out'}")
    found, expected = (
        read_results(folder).ground_truth.set_index(["hub", "model", "target"])["accuracy"].to_dict()
        for folder in (tmp_path / "out", stored)
    )
    assert len(found) == 10 * 2
    assert found.items() <= expected.items()


@pytest.mark.slow
def test_every_kind_of_figure_is_drawn_again(hydra_main, tmp_path):
    again = redraw(hydra_main, FORMATS / "v1" / "replay", tmp_path, FIGURES.split())
    for name in FIGURES.split():
        assert {path.suffix for path in again.glob(f"figure_{name}*")} >= {".pdf", ".png"}


def test_version_1_keeps_its_values():
    replay = read_results(FORMATS / "v1/replay").agreement.query("metric == 'rest' and origin == 'replayed'")
    assert list(replay["tau_w"].round(4)) == [0.9214, 0.8727]
    ranking = Ranking(read_results(FORMATS / "v1/ranking"))
    assert list(ranking.to_dataframe()["model"]) == ["timm:resnet18.a1_in1k", "timm:resnet50.a1_in1k"]
