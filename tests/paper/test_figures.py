import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rest_repro.analysis import Analysis, best_weights, rest_z_scores
from rest_repro.report import FIGURES, write_report
from rest_repro.report._figure import describe_origin, file_stems, save_figure
from rest_repro.report._report import Report

LONG_NAMES = ["timm:resnet18.a1_in1k", "hf:google/vit-base-patch16-224", r"_run$\frac$<2>", "=a & b"]


def rest_variants(results):
    return [rest for _, rest in Analysis(results).studied]


def visible_texts(figure):
    """Every label but the numbers on the axes, which matplotlib spaces itself."""
    texts = list(figure.texts)
    for axes in figure.axes:
        texts += [*axes.texts, axes.xaxis.label, axes.yaxis.label, axes.title]
        texts += axes.get_legend().get_texts() if axes.get_legend() else []
    return [text for text in texts if text.get_text()]


def assert_readable(kind, results, folder):
    drawn = []

    def draw(figure, report, rest):
        drawn.append(figure)
        return FIGURES[kind](figure, report, rest)

    save_figure(draw, Report(results), rest_variants(results)[0], folder / kind)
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
    report = Report(benchmark_shaped(metrics=["rest"], targets=2, seeds=1))
    ((_, rest),) = report.studied
    assert file_stems("kind", report, [rest]) == ["figure_kind_mine_measured"]
    assert describe_origin(report, rest).endswith("Accuracies: a linear probe's test accuracy.")


def test_the_same_results_give_the_same_bytes(replayed, tmp_path):
    results = replayed("figure5a", hubs=["cnn_released"])
    text = " ".join(write_report(results, tmp_path / "first").split())
    assert "Replayed from the ReST authors' stable ranks: hub cnn_released, 10 of 10 models, 2 of 11" in text
    write_report(results, tmp_path / "again")
    files = sorted((tmp_path / "first").iterdir())
    assert [path.suffix for path in files] == [".pdf", ".png"]
    for path in files:
        assert path.read_bytes() == (tmp_path / "again" / path.name).read_bytes()
        assert path.stat().st_size < 200_000


def test_offline_figures_rest_on_two_targets_with_images_and_eleven_without(replayed):
    variants = rest_variants(replayed("figure2", hubs=["cnn_released"]))
    assert [(rest.variant, len(rest.targets)) for rest in variants] == [("with images", 2), ("zero-shot", 11)]


def test_measured_and_replayed_rows_get_a_figure_each(replayed):
    results = replayed("figure5a", hubs=["cnn_released"])
    both = pd.concat([results.scores, results.scores.assign(origin="measured")])
    truth = results.scores[["hub", "model", "target"]].assign(accuracy=50.0)
    report = Report(replace(results, scores=both, ground_truth=truth))
    (_, measured), (_, replay) = report.studied
    assert set(measured.points("cifar10")["accuracy"]) == {50}
    assert replay.points("cifar10").loc["resnet152", "accuracy"] == 97.53
    assert len(set(file_stems("kind", report, [measured, replay, replace(replay, variant="?")]))) == 3


def test_the_grid_passes_through_the_runs_own_agreement(made_up):
    results = made_up(models="abcdefgh", seeds=(0, 1))
    (rest,) = rest_variants(results)
    expected = results.agreement.query("metric == 'rest'").groupby("target")["tau_w"].mean()
    grid = rest.tau_grid([0.1, 0.51], [0.21, 0.5, 0.9])
    assert list(grid[:, 1, 0]) == pytest.approx(list(expected))


def test_rests_score_is_the_weighted_sum_of_its_z_scores(made_up):
    results = made_up(targets=["one"])
    z_scores = rest_z_scores(results.components)
    weights = np.outer([1 - 0.21, 0.21], [0.51, 1 - 0.51]).ravel()
    expected = results.scores.query("metric == 'rest'").set_index("model")["score"]
    assert (z_scores @ weights).to_dict() == pytest.approx(expected.to_dict())


def test_the_best_cell_is_the_middle_of_its_plateau():
    weights, plateau = best_weights(np.array([[0, 0.99, 0, 0], [0, 1, 1 - 1e-15, 1]]))
    assert (plateau.sum(), weights) == (3, (0.01, 0.02))


def test_an_underestimated_model_has_a_positive_difference(replayed):
    # DenseNet-169 is the most accurate on Flowers, and ReST puts it eighth.
    assert (
        rest_variants(replayed("figure4", hubs=["cnn_released"], targets=["cifar10", "flowers"]))[1]
        .rank_differences()
        .loc["densenet169", "flowers"]
        == 7
    )


def test_a_zero_shot_run_has_no_grid(replayed, tmp_path):
    results = replayed("table2", hubs=["cnn_released"])
    results.manifest["experiment"] |= {"tables": [], "figures": ["weight_grid"]}
    assert "was not drawn" in write_report(results, tmp_path)
    assert not list(tmp_path.iterdir())
