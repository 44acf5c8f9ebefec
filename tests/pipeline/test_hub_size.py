"""`hub.size`: one input size for a whole hub."""

from pathlib import Path

import pytest
from toys import TOY_NAMES, class_folders

from rest_repro import read_results
from rest_repro.grid import _disk
from rest_repro.report._report import Report

RESNET, CONVNEXT = TOY_NAMES[:2]


@pytest.fixture
def command(checkpoints, labelled):
    target = ["target=folder", f"target.path={labelled}", "source=none", "resamples=0"]
    return [f"hub.models=['{checkpoints[0]}']", *target, "metrics.names=[logme]"]


@pytest.fixture
def sides(on_batch):
    seen = []
    on_batch(lambda batch: seen.append(batch.shape[-1]))
    return seen


@pytest.fixture
def refusal(hydra_main, capsys):
    def refuse(*arguments):
        with pytest.raises(SystemExit) as stopped:
            hydra_main(*arguments)
        return " ".join(f"{stopped.value.code} {capsys.readouterr().err}".split())

    return refuse


def logme(folder):
    return read_results(folder).scores.query("metric == 'logme'").set_index("variant")["score"]


def test_it_is_the_size_of_every_member_that_has_none(hydra_main, command, checkpoints, sides):
    members = f"hub.models=['{checkpoints[0]}','{checkpoints[1]}#size=48']"
    hydra_main(members, *command[1:], "hub.size=32", "out=out")
    assert list(dict.fromkeys(sides)) == [32, 48]
    assert list(read_results("out").scores["model"].unique()) == [RESNET, CONVNEXT]


@pytest.mark.parametrize("size", ["0", "-32", "5000", "big", "32.5"])
def test_a_bad_size_is_refused_by_name(refusal, command, sides, size):
    assert "hub.size" in refusal(*command, f"hub.size={size}")
    assert not sides


def test_two_sizes_stay_apart_in_a_sweep_and_in_the_cache(hydra_main, command, sides, monkeypatch):
    planned, finished = [], _disk.finished
    monkeypatch.setattr(_disk, "finished", lambda *place: planned.append(finished(*place)) or planned[-1])
    hydra_main("-m", *command, "hub.size=32,48", "out=both")
    swept = logme("both")
    assert list(swept.index) == ["hub.size=32", "hub.size=48"]
    assert swept.is_unique
    assert list(dict.fromkeys(sides)) == [32, 48]
    assert planned
    assert not any(metrics for metrics, _ in planned)
    sides.clear()
    hydra_main(*command, "hub.size=48", "out=one")
    assert (logme("one").item(), sides) == (pytest.approx(swept["hub.size=48"]), [])
    assert "logme" in planned[-1][0]


def test_saved_embeddings_keep_their_size(hydra_main, refusal, command, tmp_path):
    hydra_main(*command, "hub.size=32", "save_embeddings=saved", "out=direct")
    for same in ([], ["hub.size=32"]):
        hydra_main("embeddings=saved", "metrics.names=[logme]", *same, "out=later")
        assert logme("later").item() == pytest.approx(logme("direct").item(), rel=1e-4)
    for other in ("48", "null"):
        assert f"made with hub.size=32, not {other}" in refusal("embeddings=saved", f"hub.size={other}")
    assert "differ in their hub" in refusal(*command, "hub.size=48", "save_embeddings=saved")
    assert "sweep over hub.size" in refusal("-m", *command, "hub.size=32,48", "save_embeddings=swept")
    assert not Path("swept").exists()

    second = f"target.path={class_folders(tmp_path / 'second', seed=1)}"
    hydra_main(*command[:2], second, *command[3:], "hub.size=48", "save_embeddings=saved", "out=other")
    assert "differ in hub.size" in refusal("embeddings=saved", "metrics.names=[logme]")


def test_tables_name_the_size_unless_a_sweep_has_several():
    results = read_results(Path(__file__).parents[2] / "results" / "benchmark")
    assert "The hub's input size is 112 pixels." in Report(results).notes(results.agreement)
    assert not Report(results.with_record(variants=["hub.size=32", "hub.size=112"])).size_note
