import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rest_repro.report import FIGURES, write_report
from rest_repro.report._figure import file_stems, save_figure
from rest_repro.report._rank_figure import rank_differences
from rest_repro.report._run import Run
from rest_repro.report._views import rest_views
from rest_repro.report._weight_figures import best_cells, tau_grid

LONG_NAMES = ["timm:resnet18.a1_in1k", "hf:google/vit-base-patch16-224", r"_run$\frac$<2>", "=a & b"]


def visible_texts(figure):
    """Every label but the numbers on the axes, which matplotlib spaces itself."""
    texts = list(figure.texts)
    for axes in figure.axes:
        texts += [*axes.texts, axes.xaxis.label, axes.yaxis.label, axes.title]
        texts += axes.get_legend().get_texts() if axes.get_legend() else []
    return [text for text in texts if text.get_text()]


def assert_readable(kind, results, folder):
    drawn = []

    def draw(figure, view):
        drawn.append(figure)
        return FIGURES[kind](figure, view)

    save_figure(draw, rest_views(Run(results))[0], folder / kind)
    (figure,) = drawn
    figure.draw_without_rendering()
    boxes = [(text.get_text(), text.get_window_extent()) for text in visible_texts(figure)]
    for text, box in boxes:
        assert figure.bbox.padded(1).count_contains(box.corners()) == 4, text
    for (text, box), (other, other_box) in itertools.combinations(boxes, 2):
        assert not box.overlaps(other_box), (text, other)
    assert "Measured by this program: hub mine" in " ".join(figure.get_supxlabel().split())


@pytest.mark.parametrize("kind", FIGURES)
def test_long_and_awkward_names_neither_overlap_nor_leave_the_page(made_up, tmp_path, kind):
    assert_readable(kind, made_up(LONG_NAMES, [r"$\oops$ 5%", "neu-surface-defects"], seeds=(0, 1)), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", FIGURES)
@pytest.mark.parametrize(("models", "targets"), [(33, 11), (4, 9), (3, 1)])
def test_any_size_of_hub_is_readable(made_up, tmp_path, kind, models, targets):
    names = [f"DeepCluster-v{number}" for number in range(models)]
    assert_readable(
        kind, made_up(names, [f"white-blood-cells-{number}" for number in range(targets)]), tmp_path
    )


def test_variants_that_leave_rest_alone_share_a_figure_that_names_the_probe(benchmark_shaped):
    (view,) = rest_views(Run(benchmark_shaped(metrics=["rest"], targets=2, seeds=1)))
    assert file_stems("kind", [view]) == ["figure_kind_mine_measured"]
    assert view.provenance().endswith("Accuracies: a linear probe's test accuracy.")


def test_the_same_results_give_the_same_bytes(replayed, tmp_path):
    results = replayed("figure5a")
    text = " ".join(write_report(results, tmp_path / "first").split())
    assert "Replayed from the ReST authors' stable ranks: hub cnn_released, 10 of 10 models, 2 of 11" in text
    write_report(results, tmp_path / "again")
    files = sorted((tmp_path / "first").iterdir())
    assert [path.suffix for path in files] == [".pdf", ".png"]
    for path in files:
        assert path.read_bytes() == (tmp_path / "again" / path.name).read_bytes()
        assert path.stat().st_size < 200_000


def test_offline_figures_rest_on_two_targets_with_images_and_eleven_without(replayed):
    views = rest_views(Run(replayed("figure2")))
    assert [(view.variant, len(view.targets)) for view in views] == [("with images", 2), ("zero-shot", 11)]


def test_measured_and_replayed_rows_get_a_figure_each(replayed):
    results = replayed("figure5a")
    both = pd.concat([results.scores, results.scores.assign(origin="measured")])
    truth = results.scores[["hub", "model", "target"]].assign(accuracy=50.0)
    measured, replay = rest_views(Run(replace(results, scores=both, ground_truth=truth)))
    assert set(measured.points("cifar10")["accuracy"]) == {50}
    assert replay.points("cifar10").loc["resnet152", "accuracy"] == 97.53
    assert len(set(file_stems("kind", [measured, replay, replace(replay, variant="?")]))) == 3


def test_the_grid_passes_through_the_runs_own_agreement(made_up):
    results = made_up(models="abcdefgh", seeds=(0, 1))
    (view,) = rest_views(Run(results))
    expected = results.agreement.query("metric == 'rest'").groupby("target")["tau_w"].mean()
    grid = tau_grid(view, np.array([0.1, 0.51]), np.array([0.21, 0.5, 0.9]))
    assert list(grid[:, 1, 0]) == pytest.approx(list(expected))


def test_the_best_cell_is_the_middle_of_its_plateau():
    cells, centre = best_cells(np.array([[0, np.nan, 0, 0], [0, 1, 1, 1]]))
    assert (len(cells), list(centre)) == (3, [1, 2])


def test_an_underestimated_model_has_a_positive_difference(replayed):
    # DenseNet-169 is the most accurate on Flowers, and ReST puts it eighth.
    assert rank_differences(rest_views(Run(replayed("figure4")))[1]).loc["densenet169", "flowers"] == 7


def test_a_zero_shot_run_has_no_grid(replayed, tmp_path):
    results = replayed("table2")
    results.manifest["experiment"] |= {"tables": [], "figures": ["weight_grid"]}
    assert "was not drawn" in write_report(results, tmp_path)
    assert not list(tmp_path.iterdir())
