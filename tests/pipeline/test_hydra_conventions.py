"""What any Hydra program does: the printed configuration, output folders, logging and sweeps."""

import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from toys import class_folders

from rest_repro import read_results
from rest_repro._presets import preset_names, read_preset
from rest_repro.metrics import resolve_metrics

pytestmark = pytest.mark.usefixtures("shared_cache")
ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests" / "formats" / "embeddings" / "v2"
QUICK = [f"embeddings={SAVED}", "metrics.names=[rest]", "resamples=0"]
OWN_METRIC = """
import os
import sys
import time

def score(features, fails="no"):
    if fails == "kill":
        while not os.path.exists("sweep/0/manifest.json"):
            time.sleep(0.1)
        time.sleep(2)  # for the other job to end
        os._exit(1)
    if fails == "exit":
        sys.exit(3)
    return float(features.std())
"""


@pytest.fixture
def printed(hydra_main):
    return lambda *arguments: yaml.safe_load(hydra_main(*arguments, "--cfg", "job"))


@pytest.fixture
def root_logger():
    """Hydra's job logging configures it for good."""
    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    yield
    for handler in set(root.handlers) - set(handlers):
        handler.close()
    root.handlers, root.level = handlers, level


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "rest_repro", *arguments], capture_output=True, text=True)


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def left_behind():
    return sorted(path.as_posix() for path in Path().rglob("*"))


@pytest.mark.parametrize("name", preset_names("experiment"))
def test_no_experiment_sets_what_a_group_would_choose(name):
    assert not {"metrics", "alpha", "gamma", "k", "truth"} & set(read_preset("experiment", name))


@pytest.mark.parametrize("name", sorted(set(preset_names("metrics")) - {"none"}))
def test_every_option_of_metrics_names_metrics(name):
    names = read_preset("metrics", name)["names"]
    assert resolve_metrics(names) == resolve_metrics(name if name == "core" else names)


def test_the_printed_metrics_are_those_that_run(hydra_main, printed, toy_hub, labelled):
    arguments = ["+experiment=table1", "metrics=core", *toy_hub, "target=folder", f"target.path={labelled}"]
    arguments += ["source=none", "experiment.tables=[scores]", "out=out"]
    hydra_main(*arguments)
    config, results = printed(*arguments), read_results("out")
    assert (
        config["metrics"]["names"] == list(results.manifest["metrics"]) == ["rest", "leep", "logme", "sfda"]
    )
    assert [config["hub"]["name"]] == list(results.manifest["hubs"]) == ["custom"]
    assert len(printed("+experiment=table1")["metrics"]["names"]) == 10


def test_the_printed_variants_and_truth_are_those_that_run(printed, hydra_main):
    config = printed("+experiment=sample_size", "weighting=cnn", "sampling=k1")
    (variant,) = config["variants"]
    assert [variant[key] for key in ("k", "alpha", "gamma")] == [None] * 3
    assert [config[key] for key in ("k", "alpha", "gamma")] == [1, 0.51, 0.21]
    variants = yaml.safe_load(hydra_main("+experiment=figure2", "alpha=0.3", "-c", "job", "-p", "variants"))
    assert [(one["label"], one["alpha"]) for one in variants] == [("with images", None), ("zero-shot", None)]
    assert printed("+experiment=benchmark", "ground_truth=mine.csv")["truth"]["method"] == "none"
    assert left_behind() == []


def test_an_overlay_of_the_users_sets_its_metrics_and_a_group_that_loses_to_it_is_named(
    hydra_main, printed, warned
):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/mine.yaml").write_text("# @package _global_\nmetrics:\n  names: [logme]\n")
    arguments = ["--config-dir", "mine", "+experiment=mine", f"embeddings={SAVED}", "resamples=0", "out=out"]
    for more, warnings in (([], 0), (["metrics=core"], 1)):
        hydra_main(*arguments, *more)
        assert printed(*arguments, *more)["metrics"]["names"] == list(read_results("out").manifest["metrics"])
        assert set(read_results("out").scores["metric"]) == {"logme"}
        assert len([text for text, _ in warned if "wins over metrics=core" in text]) == warnings


@pytest.mark.parametrize("folder", ["a/b", "Run (1)", "2024_01", "~/run"])
def test_results_go_to_hydras_folder_also_on_a_rerun(hydra_main, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    for alpha in (0.2, 0.9):
        hydra_main(*QUICK, f"hydra.run.dir={folder}", f"alpha={alpha}")
        assert set(read_results(folder).scores["alpha"]) == {alpha}
    assert not Path("outputs").exists()


def test_out_wins_over_hydras_folder_and_the_default_is_new_each_time(hydra_main):
    hydra_main(*QUICK, "hydra.run.dir=unused", "out=out")
    assert names_in(".") == ["out"]
    for _ in range(2):
        hydra_main(*QUICK, "experiment.name=mine")
    assert len(list(Path("outputs").glob("mine-*/manifest.json"))) == 2


@pytest.mark.parametrize("place", ["hydra.run.dir=run", "out=run"])
def test_hydras_own_files_lie_beside_the_results(hydra_main, root_logger, place):
    for _ in range(2):
        hydra_main(*QUICK, place, "hydra.output_subdir=.hydra", "hydra/job_logging=default")
    assert yaml.safe_load(Path("run/.hydra/config.yaml").read_text())["metrics"]["names"] == ["rest"]
    assert Path("run/rest_repro.log").read_text().count("Plan (from saved embeddings)") == 2
    assert len(read_results("run").scores) == 3
    assert names_in(".") == ["run"]


@pytest.mark.parametrize("mode", [[], ["-m", "alpha=0.2,0.8"]])
def test_relative_paths_start_where_the_command_was_typed(hydra_main, toy_models, monkeypatch, mode):
    class_folders(Path("images"), each=3)
    Path("mine.py").write_text(OWN_METRIC)
    monkeypatch.setenv("REST_REPRO_CACHE", "cache")
    models = []
    for name in toy_models[:2]:
        architecture, file, options = re.split("[@#]", name)
        models.append(f"'{architecture}@{shutil.copy(file, '.')}#{options}'")
    common = ["hydra.job.chdir=true", "metrics.names=[mine.py:score]", "resamples=0"]
    images = [f"hub.models=[{','.join(models)}]", "target=folder", "target.path=images", "source=none"]
    hydra_main(*common, *images, "save_embeddings=saved", "hydra.run.dir=first")
    hydra_main(*common, *mode, "embeddings=saved", "out=second")
    assert list(read_results("second").scores["score"]) == list(read_results("first").scores["score"])
    assert [path.parent.name for path in Path().rglob("rest_repro-store")] == ["cache"]


@pytest.mark.parametrize("more", [[], ["out=a/b"], ["hydra.run.dir=a/b"], ["-m", "k=1,2"]])
def test_a_refused_command_says_only_why_and_leaves_nothing(hydra_main, capsys, more):
    with pytest.raises(SystemExit, match=r"^error: nowhere holds no embeddings"):
        hydra_main("embeddings=nowhere", *more)
    assert "Error executing job" not in capsys.readouterr().err
    assert left_behind() == []


def test_a_file_is_refused_as_the_output_folder(hydra_main):
    Path("taken").touch()
    with pytest.raises(SystemExit, match="taken is a file"):
        hydra_main(*QUICK, "out=taken")


def test_a_sweep_has_hydras_layout_and_combines_only_its_own_jobs(hydra_main):
    hydra_main("-m", *QUICK, "alpha=0.1,0.2,0.3", "hydra.sweep.dir=sweep")
    hydra_main("-m", *QUICK, "alpha=0.7,0.8", "hydra.sweep.dir=sweep", "hydra.output_subdir=.hydra")
    assert names_in("sweep") == ["0", "1", "2", "combined", "multirun.yaml"]
    assert set(read_results("sweep/1").scores["alpha"]) == {0.8}
    assert set(read_results("sweep/combined").scores["alpha"]) == {0.7, 0.8}
    with pytest.raises(SystemExit, match="replaced each other's results"):
        hydra_main("-m", *QUICK, "alpha=0.7,0.8", "hydra.sweep.subdir=same")


def test_a_group_can_be_swept_by_a_glob(hydra_main):
    hydra_main("-m", *QUICK, "weighting=glob(k*)", "out=out")
    assert set(read_results("out").scores["alpha"]) == {0.95, 0.54, 0.64}


@pytest.mark.parametrize("values", ["0,1,2,50", "50,0,1,2"])
def test_a_failed_job_is_named_and_the_others_are_combined(hydra_main, values):
    with pytest.raises(SystemExit, match=r"1 of 4 jobs failed: job \d \(k=50\)\. .*not the sample"):
        hydra_main("-m", *QUICK, f"k={values}", "out=out")
    results = read_results("out")
    assert set(results.scores["variant"]) == {"k=0", "k=1", "k=2"}
    assert any("(k=50), which failed" in note for note in results.manifest["notes"])


@pytest.mark.parametrize(
    ("launcher", "fails"), [("basic", "exit"), pytest.param("joblib", "kill", marks=pytest.mark.slow)]
)
def test_a_job_that_dies_costs_no_finished_job(launcher, fails):
    Path("mine.py").write_text(OWN_METRIC)
    arguments = ["-m", f"embeddings={SAVED}", "metrics.names=[mine.py:score]", "resamples=0", "out=out"]
    more = ["hydra.sweep.dir=sweep", *(["hydra.launcher.n_jobs=2"] if launcher == "joblib" else [])]
    done = command(*arguments, f"hydra/launcher={launcher}", *more, f"params.fails=no,{fails}")
    assert done.returncode == 1
    assert f"params.fails={fails})" in done.stderr.rpartition("error: 1 of 2 jobs failed")[2]
    assert len(read_results("out").scores) == 3


@pytest.mark.parametrize("launcher", ["basic", pytest.param("joblib", marks=pytest.mark.slow)])
def test_a_sweep_prints_one_plan_and_a_line_for_each_job(launcher):
    done = command("-m", *QUICK, f"hydra/launcher={launcher}", "alpha=0.2,0.5", "gamma=0.1,0.3")
    lines = [line for line in done.stderr.splitlines() if not line.startswith(" ")]
    assert done.returncode == 0
    assert sorted(line.partition(":")[0] for line in lines) == [
        *(f"Job {number}" for number in range(4)),
        "Plan (from saved embeddings)",
    ]


def test_every_job_of_a_sweep_checks_the_disk(hydra_main, toy_hub, labelled, cold_cache, monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=-1))
    with pytest.raises(SystemExit, match=r"^error: This run needs about"):
        hydra_main("-m", *toy_hub, "target=folder", f"target.path={labelled}", "alpha=0.2,0.8")
    assert left_behind() == []


def test_a_sweep_of_redraws_lists_its_files(hydra_main):
    names = ["table2", "measures"]
    folders = ",".join(str(ROOT / "results" / name) for name in names)
    output = hydra_main(
        "-m", f"redraw={folders}", "hydra.sweep.dir=drawn", 'hydra.sweep.subdir="${basename:${redraw}}"'
    )
    expected = []
    for name in names:
        drawn = [
            path.name for pattern in ("figure_*", "table_*") for path in Path("drawn", name).glob(pattern)
        ]
        expected += [f"{Path('drawn', name)}:", *sorted(drawn)]
    assert output.split() == expected


def test_an_error_inside_a_job_of_the_real_program_is_short():
    done = subprocess.run(
        [sys.executable, "-m", "rest_repro", "redraw=nowhere"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert "Traceback" not in done.stderr
