"""`rest-predict`: what it writes, what it refuses to overwrite, and how it ends."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import toys

from rest_repro import load_model
from rest_repro._console import log_to_root
from rest_repro.predict.cli import main, make_parser
from rest_repro.results import unguard, write_csv

FORMATS = Path(__file__).parents[1] / "formats"
MODEL = FORMATS / "model" / "v1" / "timm"
COMMAND = [sys.executable, "-c", "from rest_repro.predict.cli import main; main()"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toys.flat_folder(tmp_path / "images", 3)
    yield
    log_to_root()


def run(*arguments):
    main(list(map(str, arguments)))


def failure(*arguments):
    with pytest.raises(SystemExit) as stopped:
        run(*arguments)
    return stopped.value.code


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_standard_output_and_the_file_hold_the_frame_of_predict(capsys, monkeypatch):
    monkeypatch.setattr("rest_repro.predict._predictor._FRAME_ROWS", 1)
    run(MODEL, "images")
    printed, status = capsys.readouterr()
    assert status.count("not calibrated") == 1
    run(MODEL, "images", "--out", "new/out.csv")
    assert (capsys.readouterr().out, Path("new/out.csv").read_text()) == ("", printed)
    pd.testing.assert_frame_equal(pd.read_csv("new/out.csv"), load_model(MODEL).predict("images"))


def test_one_file(capsys):
    run(MODEL, "images/1.png")
    assert [row[0] for row in rows_of(capsys.readouterr().out)] == ["path", "images/1.png"]


def test_names_and_labels_stay_text_and_negative_numbers_stay_numbers(capsys):
    labels = ["=1+1", 'a,"b"\r\nc', "-5"]
    config = Path(shutil.copytree(MODEL, "model"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"label_names": labels}))
    files = ["@x.png", "a\rb.png", 'a,"b"\n.png', os.fsdecode(b"caf\xe9.png"), "é.png"]
    Path("odd").mkdir()
    for number, name in enumerate(files):
        toys.picture(number, number).save(Path("odd", name))
    run("model", "odd")
    headings, *rows = rows_of(capsys.readouterr().out)
    assert headings[3:] == ["'=1+1", labels[1], "'-5"]
    assert [row[0] for row in rows] == ["'@x.png", *files[1:3], "caf\\udce9.png", "é.png"]
    assert {unguard(row[1]) for row in rows} == set(labels)
    assert min(float(cell) for row in rows for cell in row[3:]) < 0


def test_write_csv_ends_lines_with_a_line_feed_and_keeps_those_inside_cells():
    file = io.BytesIO()
    write_csv(pd.DataFrame({"a": ["x\r", '"\r\n'], "b": [-1.5, None]}), file)
    assert file.getvalue() == b'a,b\n"x\r",-1.5\n"""\r\n",\n'


def test_an_unreadable_file_is_named_and_has_an_empty_row(capsys):
    Path("images/1.png").write_bytes(b"")
    run(MODEL, "images")
    printed, status = capsys.readouterr()
    assert [bool(row[1]) for row in rows_of(printed)[1:]] == [True, False, True]
    assert "No prediction for 1.png: the file is empty" in status
    assert "No prediction for 1 of 3 images" in status


def test_an_earlier_file_gives_way_only_to_a_finished_run(capsys, monkeypatch):
    run(MODEL, "images/0.png", "--out", "out.csv")
    run(MODEL, "images", "--out", "out.csv")
    good = Path("out.csv").read_text()
    assert len(rows_of(good)) == 4

    Path("bad.png").write_text("junk")
    assert failure(MODEL, "bad.png", "--out", "out.csv").startswith("error: No image could be read")

    def interrupted(*arguments, **options):
        write_csv(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr("rest_repro.results.write_csv", interrupted)
    assert failure(MODEL, "images", "--out", "out.csv") == 130
    assert "cached" not in capsys.readouterr().err
    assert Path("out.csv").read_text() == good
    assert {path.name for path in Path().iterdir()} == {"images", "bad.png", "out.csv"}


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("list.csv", "is the input"),
        ("link.csv", "is the input"),
        ("labels.csv", "did not write it"),
        ("images/0.png", "did not write it"),
        ("images", "Is a directory"),
        ("labels.csv/out.csv", "Cannot write labels.csv/out.csv"),
    ],
)
def test_out_destroys_nothing(out, cause):
    Path("list.csv").write_text("path,predicted,confidence\nimages/0.png,red,1\n")
    Path("labels.csv").write_text("path,label\nimages/0.png,red\n")
    Path("link.csv").symlink_to("list.csv")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert cause in failure(MODEL, "list.csv", "--out", out)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["images", MODEL], f"The model comes first: rest-predict {MODEL} images"),
        (["images/0.png", MODEL], "The model comes first"),
        (
            [next(FORMATS.glob("v1/**/scores.csv")).parent, "images"],
            "holds a ranking's results, and no model",
        ),
        (["images", "images"], "images is not a model folder"),
        ([MODEL / "model.safetensors", "images"], "is a file"),
        (["nowhere", "images"], "nowhere does not exist"),
        ([MODEL, "nowhere"], "'nowhere' does not exist"),
        ([MODEL, ""], "'' does not exist"),
        ([MODEL, MODEL], "No images in"),
        ([MODEL, "images", "--device", "gpu"], "Unknown device 'gpu'"),
        ([MODEL, "images/0.png", "--split", "test"], "--split goes with a folder or a table"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, capsys):
    said = failure(*arguments)
    assert (message in said, said.count("\n"), capsys.readouterr().out) == (True, 0, "")


def test_a_mistyped_flag_gets_the_nearest(capsys):
    assert failure(MODEL, "images", "--output", "x.csv") == 2
    assert "Did you mean --out" in capsys.readouterr().err


def test_help_imports_nothing_slow():
    lines = subprocess.run(
        [COMMAND[0], "-Ximporttime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in lines.stderr.splitlines()}
    assert (lines.returncode, "argparse" in imported) == (0, True)
    assert imported.isdisjoint({"torch", "pandas", "numpy"})


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*COMMAND, MODEL, "images"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert ended.returncode == 141
    assert [word for word in ("error", "Error", "Exception") if word in ended.stderr] == []


def test_every_flag_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "predicting.md").read_text(encoding="utf-8")
    flags = set(make_parser()._option_string_actions) - {"-h", "--help"}
    assert [flag for flag in flags if f"`{flag}" not in page] == []
