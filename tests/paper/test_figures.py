import itertools
import re
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from PIL import Image

from rest_repro.analysis import Analysis, best_weights, rest_z_scores
from rest_repro.report import FIGURES, write_report
from rest_repro.report._figure import _STYLE, file_stems, save_figure
from rest_repro.report._figure_words import ALPHA, GAMMA, describe_origin
from rest_repro.report._report import Report
from rest_repro.results import HubRecord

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


def drawn(kind, results, folder, variant=0):
    """The figure as it was saved, and its line for the terminal."""
    figures = []

    def draw(figure, report, rest):
        figures.append(figure)
        return FIGURES[kind](figure, report, rest)

    line = save_figure(draw, Report(results), rest_variants(results)[variant], folder / kind)
    figures[0].draw_without_rendering()
    return figures[0], line


def without_captions(results):
    return results.with_record(experiment=replace(results.record.experiment, captions=False))


def assert_apart(texts, frame):
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts]
    for text, box in boxes:
        assert frame.padded(1).count_contains(box.corners()) == 4, text
    for (text, box), (other, other_box) in itertools.combinations(boxes, 2):
        assert not box.overlaps(other_box), (text, other)


def assert_readable(kind, results, folder):
    figure, _ = drawn(kind, results, folder)
    with Image.open(folder / f"{kind}.png") as picture:  # the caption lies below the figure
        page = Bbox.from_extents(0, figure.bbox.y1 - picture.height, picture.width, figure.bbox.y1)
    assert_apart(visible_texts(figure), page)
    assert "Measured by this program: hub mine" in " ".join(figure.texts[-1].get_text().split())
    if kind == "score_accuracy":
        for axes in figure.axes:
            assert {text.get_text() for text in axes.texts} == set(results.record.hubs["mine"].models)
            assert_apart(axes.texts, axes.bbox)


@pytest.fixture(autouse=True)
def _measured_as_drawn():
    """The style decides the ticks and the width of text, also when a test draws a figure again."""
    with matplotlib.rc_context(_STYLE):
        yield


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


@pytest.mark.parametrize("overlay", ["figure2", "figure5a"])
def test_the_same_results_give_the_same_bytes(replayed, tmp_path, overlay):
    results = replayed(overlay, hubs=["cnn_released"], targets=["cifar10", "cars"])
    text = " ".join(write_report(results, tmp_path / "first").split())
    assert "authors' stable ranks: the CNNs of ReST's released code, 10 of 10 models, 1 of 2 targets" in text
    write_report(results, tmp_path / "again")
    files = sorted((tmp_path / "first").iterdir())
    assert [path.suffix for path in files] == [".pdf", ".png"] * len(results.record.variants)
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


@pytest.mark.parametrize("kind", FIGURES)
def test_without_captions_a_figure_fits_a_paper_and_its_caption_lies_beside_it(replayed, tmp_path, kind):
    results = without_captions(replayed("figure5a", hubs=["cnn_released"]))
    figure, line = drawn(kind, results, tmp_path)
    assert not figure.texts
    assert figure.get_figwidth() in (3.25, 6.75)
    assert {text.get_fontsize() for text in figure.findobj(Text) if text.get_text()} <= {7, 7.5, 8}
    pdf = (tmp_path / f"{kind}.pdf").read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) == 72 * figure.get_figwidth()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    caption = (tmp_path / f"{kind}.txt").read_text("utf-8").strip()
    assert line.endswith(caption)
    assert "Replayed from" in caption
    assert f"{ALPHA} = 0.51, {GAMMA} = 0.21; 200 images; source mini-ImageNet" in caption
    words = " ".join([caption, *(text.get_text() for text in figure.findobj(Text))])
    assert not re.search("_|alpha|gamma|squash|preprocess|cifar", words)


def test_the_papers_models_are_named_beside_their_points_on_every_target(replayed, tmp_path):
    results = replayed("figure2", hubs=["cnn_released"])
    figure, _ = drawn("score_accuracy", without_captions(results), tmp_path, variant=1)
    assert figure.get_figheight() < 9
    assert figure.get_supylabel() == "Fine-tuned accuracy (%)"
    rest, labels = rest_variants(results)[1], results.record.hubs["cnn_released"].models
    for axes, target in zip(figure.axes, rest.targets, strict=True):
        assert_apart(axes.texts, axes.bbox)
        assert [line.get_linestyle() for line in axes.lines] == ["--"]  # the trend, and no leader lines
        points = rest.points(target).rename(index=labels)[["score", "accuracy"]]
        at = axes.transData.transform(points.to_numpy())
        colours = axes.collections[-1].get_facecolors()
        assert [text.get_text() for text in axes.texts] == list(points.index)
        for own, text in enumerate(axes.texts):
            box = text.get_window_extent()
            distances = np.linalg.norm(np.clip(at, box.p0, box.p1) - at, axis=1) * 72 / figure.dpi
            alike = (colours == matplotlib.colors.to_rgba(text.get_color())).all(axis=1)
            assert distances.min() > 2, "it covers a point"
            assert distances[own] == distances[alike].min() < 15, (target, text)


def test_names_that_find_no_room_are_counted_and_the_others_stay_apart(made_up, tmp_path):
    names = [f"DeepCluster-v{number}" for number in range(60)]
    results = made_up(names, ["one"], accuracies=[10] + [90] * 59)
    results = replace(results, scores=results.scores.assign(score=results.scores["model"] != names[0]))
    figure, line = drawn("score_accuracy", results, tmp_path)
    (axes,) = figure.axes
    assert_apart(axes.texts, axes.bbox)
    assert len(axes.texts) > 10
    assert f"no room for the names of {60 - len(axes.texts)} point(s)" in line


@pytest.mark.parametrize(
    ("truth", "label"), [("file", "Accuracy (%)"), ("probe", "Linear-probe accuracy (%)")]
)
def test_only_fine_tuned_accuracies_are_called_so(made_up, benchmark_shaped, tmp_path, truth, label):
    results = made_up() if truth == "file" else benchmark_shaped(metrics=["rest"], targets=2, seeds=1)
    assert drawn("score_accuracy", results, tmp_path)[0].axes[0].get_ylabel() == label


def test_no_curve_hides_another(replayed, tmp_path):
    figure, _ = drawn("weight_curves", replayed("figure3", hubs=["cnn_released"]), tmp_path, variant=1)
    (axes,) = figure.axes
    assert "Aircraft = Cars" in [text.get_text() for text in axes.get_legend().get_texts()]
    *curves, average, _ = axes.lines
    assert len({tuple(curve.get_ydata()) for curve in curves}) == len(curves) == 10
    spacings = [curve.get_markevery() for curve in curves]
    marked = [step for first, gap in spacings for step in range(first, 101, gap)]
    assert len(set(marked)) == len(marked) >= 4 * len(curves)
    assert all(average.zorder < one.zorder and average.get_lw() > 2 * one.get_lw() for one in curves)
    assert average.get_ydata()[43] == pytest.approx(0.697, abs=5e-4)  # of all eleven


def test_the_colour_bars_say_what_they_measure(made_up, tmp_path):
    ranks, grid = (drawn(kind, made_up(), tmp_path)[0] for kind in ("rank_difference", "weight_grid"))
    assert ranks.axes[1].get_ylabel().startswith("ReST rank \N{MINUS SIGN} accuracy rank\n(+ underestimated")
    assert grid.axes[1].get_ylabel().startswith("Average weighted Kendall")


@pytest.mark.filterwarnings("ignore:With only two models")
@pytest.mark.parametrize("kind", FIGURES)
def test_a_part_of_a_hub_is_marked_even_without_captions(made_up, tmp_path, kind):
    results = without_captions(made_up(models="ab"))
    results = results.with_record(hubs={"mine": HubRecord({name: name for name in "abcdefghijk"})})
    figure, _ = drawn(kind, results, tmp_path)
    assert [text.get_text() for text in figure.texts] == ["2 of 11 models"]
    assert_apart(visible_texts(figure), figure.bbox)
