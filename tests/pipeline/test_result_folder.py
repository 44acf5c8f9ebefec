import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toys import class_folders, networks

from rest_repro import Embeddings, RestError, rank, read_results
from rest_repro.results import TABLE_COLUMNS


@pytest.fixture(scope="module")
def rankings(tmp_path_factory, source):
    root = tmp_path_factory.mktemp("rankings")
    images = class_folders(root / "shapes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REST_REPRO_CACHE", str(root / "cache"))
        return [rank(images, networks(), source=source, alpha=alpha, resamples=2) for alpha in (0.1, 0.9)]


def content(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_folder_reads_back_exactly(rankings):
    written, read = rankings[0].results, read_results(rankings[0].save("out"))
    for name in TABLE_COLUMNS:
        pd.testing.assert_frame_equal(getattr(read, name), getattr(written, name), check_exact=True)
    assert read.manifest["format_version"] == 1
    assert {len(model["sha256"]) for model in read.manifest["models"]["custom"].values()} == {64}


def test_a_new_result_replaces_the_old_and_keeps_the_users_own_files(rankings):
    rankings[0].save("out")
    Path("out/my notes.txt").write_text("mine")
    rankings[1].save("out")
    assert set(read_results("out").scores["alpha"]) == {0.9}
    assert Path("out/my notes.txt").read_text() == "mine"
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_a_failure_while_writing_leaves_the_old_folder_whole(rankings, monkeypatch):
    before, write_text = content(rankings[0].save("out")), Path.write_text
    monkeypatch.setattr(
        Path,
        "write_text",
        lambda path, *a, **k: 1 / 0 if path.suffix == ".html" else write_text(path, *a, **k),
    )
    with pytest.raises(ZeroDivisionError):
        rankings[1].save("out")
    assert content("out") == before
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_the_only_copy_that_an_earlier_release_swapped_out_is_restored(rankings):
    rankings[0].save("out")
    Path("out/my notes.txt").write_text("mine")
    Path("out").rename(".out.replaced")
    rankings[1].save("out")
    assert Path("out/my notes.txt").read_text() == "mine"


@pytest.mark.parametrize("place", ["images", "file", "above"])
def test_a_place_that_holds_something_else_is_refused_before_any_work(labelled, toy_models, forwarded, place):
    out = {"images": labelled, "file": labelled / "class0" / "0.png", "above": ".."}[place]
    with pytest.raises(RestError, match="Name a"):
        rank(labelled, toy_models, out=out)
    assert not forwarded


def test_a_newer_format_is_refused_and_not_misread(rankings):
    manifest = rankings[0].save("out") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"format_version": 2}))
    with pytest.raises(RestError, match="Upgrade"):
        read_results("out")


def test_the_working_directory_can_be_the_folder(rankings):
    for ranking in rankings:
        ranking.save(".")
    assert set(read_results(".").scores["alpha"]) == {0.9}


def test_an_answer_redirected_into_the_folder_arrives():
    Embeddings.from_arrays({"a": np.tile(np.eye(3), (4, 1))}, labels=[0, 1, 2] * 4).save("saved")
    Path("out").mkdir()
    command = [sys.executable, "-c", "from rest_repro.cli import main; main()", "saved", "--out", "out"]
    with Path("out/answer.json").open("w") as answer:
        subprocess.run([*command, "--json", "--no-download"], stdout=answer, check=True)
    assert json.loads(Path("out/answer.json").read_bytes())["result_folder"] == "out"


def test_a_filled_list_of_images_to_label_stays_and_a_blank_one_goes(flat, rankings):
    search = rank(flat, networks(2), search=True, source="none")
    table = search.save("out") / "to_label.csv"
    assert list(read_results("out").manifest["templates"]) == [table.name]
    filled = table.read_text().replace(".png,", ".png,cat")
    rankings[0].save("out")
    assert not table.exists()
    search.save("out")
    table.write_text(filled)
    for ranking in (search, search, rankings[0]):
        ranking.save("out")
        assert {path.name: path.read_text() for path in Path("out").glob("to_label*")} == {table.name: filled}
    assert ",cat" in filled


def test_embeddings_are_not_saved_where_clearing_the_cache_deletes_them(private_cache):
    with pytest.raises(RestError, match="--clear-cache would delete it"):
        Embeddings.from_arrays({"a": np.eye(3)}).save(private_cache / "rest_repro-store" / "new")
