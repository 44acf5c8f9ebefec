"""A sweep over alpha and gamma ends with one heatmap of the values that it ran."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toys import TOY_NAMES

from rest_repro import read_results
from rest_repro.report import FIGURES

REPLAY = ("-m", "hub=cnn_released", "+experiment=figure5a", "download=false", "out=out")


@pytest.fixture
def heatmaps(monkeypatch):
    """The values that each drawn heatmap shows, under its tick labels."""
    found, weight_grid = [], FIGURES["weight_grid"]

    def draw(figure, *arguments):
        caption = weight_grid(figure, *arguments)
        axes = figure.axes[0]
        rows, columns = (
            [text.get_text() for text in axis.get_ticklabels()] for axis in (axes.yaxis, axes.xaxis)
        )
        found.append(pd.DataFrame(np.asarray(axes.collections[0].get_array()), rows, columns))
        return caption

    monkeypatch.setitem(FIGURES, "weight_grid", draw)
    return found


@pytest.fixture
def plain(toy_hub):
    """A sweep without an experiment. Its keys and values come in another order than the heatmap's."""
    small = ["target=digits", "samples=20", "labelled_samples=30", "metrics.names=[rest]", "resamples=0"]
    return ["-m", *toy_hub, *small, "gamma=0.2,0.1", "alpha=0.7,0.3", "out=out"]


@pytest.fixture
def truth(tmp_path):
    rows = [f"{name},digits,{60 + 7 * place}" for place, name in enumerate(TOY_NAMES)]
    (tmp_path / "truth.csv").write_text("\n".join(["model,target,accuracy", *rows]))
    return f"ground_truth={tmp_path / 'truth.csv'}"


def assert_shows(heatmap, targets, gammas, alphas):
    assert (list(heatmap.index), list(heatmap.columns)) == (gammas, alphas)
    rows = read_results("out").agreement.query("metric == 'rest'")
    expected = rows[rows["target"].isin(targets)].pivot_table("tau_w", "gamma", "alpha")[::-1]
    assert heatmap.to_numpy() == pytest.approx(expected.to_numpy())


def test_the_replay_shows_its_grid_on_the_targets_that_every_job_covers(hydra_main, heatmaps):
    # Gamma 0 is replayed on all the ablation's targets, and any other on the CIFAR sets alone.
    output = hydra_main(*REPLAY, "target=ablation", "alpha=0.3,0.5", "gamma=0,0.2")
    (heatmap,) = heatmaps
    assert_shows(heatmap, ["cifar10", "cifar100"], ["0.2", "0"], ["0.3", "0.5"])
    assert "The best value is 0.897" in " ".join(output.split())
    assert [path.name for path in Path("out").glob("*.png")] == [
        "figure_weight_grid_cnn_released_replayed.png"
    ]

    hydra_main("redraw=out", "+experiment=figure5a", "experiment.captions=false", "out=paper")
    pd.testing.assert_frame_equal(heatmaps[1], heatmap)
    assert "2 of 4 targets" in next(Path("paper").glob("figure_*.txt")).read_text("utf-8")


def test_a_sweep_over_alpha_alone_gives_one_row(hydra_main, heatmaps):
    hydra_main(
        *REPLAY,
        "target=cifar",
        "alpha=0.3,0.7000000000000001",
        "experiment.figures=[weight_grid,weight_curves]",
    )
    (heatmap,) = heatmaps
    assert_shows(heatmap, ["cifar10", "cifar100"], [""], ["0.3", "0.7"])
    assert len(list(Path("out").glob("figure_weight_curves*.png"))) == 1


def test_a_plain_sweep_with_a_ground_truth_draws_it(hydra_main, plain, truth, heatmaps):
    hydra_main(*plain, truth)
    (heatmap,) = heatmaps
    assert_shows(heatmap, ["digits"], ["0.2", "0.1"], ["0.3", "0.7"])
    assert Path("out/table_agreement.csv").exists()


def test_the_users_own_choice_of_figures_stands(hydra_main, plain, truth, heatmaps):
    hydra_main(*plain, truth, "experiment.figures=[]")
    assert not heatmaps


def test_without_a_ground_truth_a_line_says_why_there_is_none(hydra_main, plain):
    output = hydra_main(*plain)
    assert output.count("No heatmap of alpha and gamma: it needs accuracies.") == 1
    assert not list(Path("out").glob("figure_*"))
