import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from io import StringIO
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rest_repro import read_results
from rest_repro.agreement import weighted_tau
from rest_repro.analysis import Analysis
from rest_repro.grid._sweep import combine
from rest_repro.metrics import rest
from rest_repro.report import write_report
from rest_repro.results import result_folder

AUDIT = ["summary", "paired", "tuning", "leave_out", "leave_out_rest", "stability", "regret"]
FEW, ALL = "measured 2 labels a class", "measured all labels"


def written(results, *kinds):
    """The text of each file that these tables are written to, by its name."""
    experiment = replace(results.record.experiment, tables=list(kinds), figures=[])
    with tempfile.TemporaryDirectory() as folder:
        write_report(results.with_record(experiment=experiment), Path(folder))
        return {path.name.removeprefix("table_"): path.read_text("utf-8") for path in Path(folder).iterdir()}


def read(text):
    optional = ("variant", "target", "remarks")
    return pd.read_csv(StringIO(text), dtype=dict.fromkeys(optional, str)).fillna(dict.fromkeys(optional, ""))


def frame(results, kind, in_full=False):
    return read(written(results, kind)[f"{kind}_all.csv" if in_full else f"{kind}.csv"])


def frames(results, *kinds):
    files = written(results, *kinds)
    return [read(files[f"{kind}.csv"]) for kind in kinds]


def markdown_sections(page):
    """By each section's heading, the cells of its rows by their label."""
    sections = {}
    for line in [line for line in page.splitlines() if line.startswith("|")][2:]:
        label, *cells = (cell.strip() for cell in line.strip("|").split("|"))
        if any(cells):
            sections[next(reversed(sections))][label] = cells
        else:
            sections[label] = {}
    return sections


def by_seed(results, metric, measure, variant="2 labels a class"):
    rows = results.agreement[(results.agreement["metric"] == metric)]
    rows = rows[rows["variant"].isin([variant, ""])].fillna({"seed": 0})
    return rows.pivot(index="seed", columns="target", values=measure).to_numpy()


def student(values):
    return list(stats.ttest_1samp(values, 0).confidence_interval())


def test_the_summary_has_the_means_of_the_agreement_rows_and_both_intervals(benchmark_shaped):
    results = benchmark_shaped()
    table = frame(results, "summary").set_index(["beside", "metric"]).sort_index()
    for metric in ("rest", "logme", "leep", "fixed_ranking", "parameter_count", "chance"):
        for measure in ("tau_w", "regret"):
            assert table.loc[(FEW, metric), measure] == pytest.approx(
                by_seed(results, metric, measure).mean()
            )
    for measure, limits in (("tau_w", (-1, 1)), ("regret", (0, 100))):
        values = by_seed(results, "logme", measure)
        for over, means in (("targets", values.mean(axis=0)), ("seeds", values.mean(axis=1))):
            found = table.loc[(FEW, "logme"), [f"{measure}_{over}_low", f"{measure}_{over}_high"]]
            assert list(found) == pytest.approx(list(np.clip(student(means), *limits)))
    # The whole split is the same under every seed, which must not pass for certainty.
    assert np.isnan(table.loc[(ALL, "logme"), "tau_w_seeds_low"])
    assert table.loc[(FEW, "sfda"), "tau_w"] == pytest.approx(
        np.nan_to_num(by_seed(results, "sfda", "tau_w")).mean()
    )
    assert "3 tied ranking(s) count as chance" in table.loc[(FEW, "sfda"), "remarks"]


def test_round_off_in_tied_scores_changes_no_audit(benchmark_shaped):
    results = benchmark_shaped(metrics=("rest", "leep", "sfda"), targets=2, seeds=2)
    scores = results.scores.assign(
        score=results.scores["score"].where(results.scores["metric"] != "sfda", 9.0)
    )
    noise = np.random.default_rng(0).integers(0, 4, len(scores)) * 1e-14 * (scores["metric"] == "sfda")
    noisy = scores.assign(score=scores["score"] + noise)
    kinds = ["summary", "stability", "regret"]
    assert written(replace(results, scores=noisy), *kinds) == written(replace(results, scores=scores), *kinds)


def test_a_tie_of_all_models_counts_as_chance_in_every_table(made_up):
    # Two models share an accuracy, so chance is not 0. SFDA gives every model the same score.
    results = made_up(targets=["one"], accuracies=[90, 90, 80, 70])
    chance = np.mean(
        [stats.weightedtau(order, [90, 90, 80, 70]).statistic for order in permutations(range(4))]
    )
    assert abs(chance) > 0.001
    assert np.isnan(results.agreement.set_index("metric").loc["sfda", "tau_w"])
    files = written(results, "agreement", "measures", "summary")
    for kind, column in (
        ("agreement", "one"),
        ("agreement", "mean"),
        ("measures", "tau_w"),
        ("summary", "tau_w"),
    ):
        row = read(files[f"{kind}.csv"]).set_index("metric").loc["sfda"]
        assert row[column] == pytest.approx(chance)
        assert f"{column}: 1 tied ranking(s) count as chance" in row["remarks"]

    alike = results.components.assign(**results.components.filter(regex="^(weight|source|target)_").iloc[0])
    ((_, rest_method),) = Analysis(replace(results, components=alike)).studied
    assert rest_method.tau_grid() == pytest.approx(chance)


def test_tiny_scores_have_the_same_order_in_every_table(made_up):
    results = made_up()
    tiny = results.scores["model"].map({"a": -1e-12, "b": -1e-10, "c": -1e-5, "d": -0.5})
    results = replace(results, scores=results.scores.assign(score=tiny))
    files = written(results, "ensemble", "stability", "scores")
    assert set(read(files["ensemble.csv"])["top_2"]) == {"a, b"}
    assert read(files["stability.csv"]).set_index("metric").loc["rest", "usual_winner"] == "a"
    rows, *_ = markdown_sections(files["scores.md"]).values()
    assert [cells[0] for cells in rows.values()] == ["**0.0000**", "<ins>0.0000</ins>", "0.0000", "-0.5000"]


def test_a_model_without_an_accuracy_still_moves_rest(made_up):
    results = made_up(models="abcdefgh", targets=["one"])
    truth = results.ground_truth.query("model != 'a'")
    left_out = frame(replace(results, ground_truth=truth), "leave_out", in_full=True)
    without = left_out.query("without == 'a'").set_index("metric")["tau_w"]
    expected = weighted_tau(rest(results.components.query("model != 'a'")), truth["accuracy"])
    assert without.to_dict() == {"rest": pytest.approx(expected)}


def test_a_metric_on_fewer_models_stands_apart(benchmark_shaped):
    files = written(benchmark_shaped(), "summary")
    (_, whole), (heading, partial), *_ = markdown_sections(files["summary.md"]).items()
    assert list(partial) == ["LEEP"]
    assert "LEEP" not in whole
    assert "3 of 5 models" in heading
    assert re.fullmatch(r"[\d.]+\\\*", partial["LEEP"][3])  # starred, and neither bold nor underlined
    least = read(files["summary.csv"])["regret"][: len(whole)].idxmin()
    assert list(whole.values())[least][3].startswith("**")
    assert "2 labels a class: no scores from NLEEP" in files["summary.md"]


def test_differences_are_paired_and_on_the_same_models(benchmark_shaped):
    results = benchmark_shaped()
    files = written(results, "paired")
    table = read(files["paired.csv"]).query("beside == @FEW").set_index(["metric", "minus_metric"])
    for rival in ("rest", "fixed_ranking"):
        gaps = (by_seed(results, "logme", "tau_w") - by_seed(results, rival, "tau_w")).mean(axis=0)
        found = table.loc["logme", rival][["tau_w", "tau_w_targets_low", "tau_w_targets_high", "won"]]
        assert list(found) == pytest.approx([gaps.mean(), *student(gaps), (gaps > 0).sum()])

    headed = results.scores.query("metric == 'leep'")["model"].unique()
    rows = results.scores.query("metric == 'rest' and variant == 'all labels'").merge(results.ground_truth)
    cells = rows[rows["model"].isin(headed)].groupby(["target", "seed"])
    rest_on_three = np.mean([weighted_tau(cell["score"], cell["accuracy"]) for _, cell in cells])
    expected = by_seed(results, "leep", "tau_w").mean() - rest_on_three
    assert list(table.loc["leep", "rest"][["tau_w", "models"]]) == [pytest.approx(expected), 3]
    # Five metrics and three baselines.
    assert len(read(files["paired_all.csv"]).query("beside == @ALL")) == 8 * 7 / 2


def test_a_held_out_target_has_no_say_in_its_weights(benchmark_shaped):
    results = benchmark_shaped(metrics=["rest"], targets=3, seeds=2)
    truth = results.ground_truth.copy()
    first = truth["target"] == "target-set-0"
    truth.loc[first, "accuracy"] = 150 - truth.loc[first, "accuracy"]
    table, flipped = (
        frame(one, "tuning").set_index(["weights", "target"]).sort_index()
        for one in (results, replace(results, ground_truth=truth))
    )
    fold, weights = ("held_out", "target-set-0"), ["alpha", "gamma"]
    assert list(table.loc[fold, weights]) == list(flipped.loc[fold, weights])
    assert list(table.loc[("in_sample", ""), weights]) != list(flipped.loc[("in_sample", ""), weights])

    hubs = results.components.query("target == 'target-set-0' and variant == 'all labels'").groupby("seed")
    accuracy = results.ground_truth[first].set_index("model")["accuracy"]
    taus = [weighted_tau(rest(hub, **table.loc[fold, weights]), accuracy[hub["model"]]) for _, hub in hubs]
    assert table.loc[fold, "tau_w"] == pytest.approx(np.mean(taus))
    assert table.loc[("held_out", ""), "tau_w"] == pytest.approx(
        table.loc["held_out", "tau_w"].iloc[1:].mean()
    )
    assert table.loc[("paper_cnn", ""), "tau_w"] == pytest.approx(by_seed(results, "rest", "tau_w").mean())
    assert table.loc[("in_sample", ""), "tau_w"] == table.xs("", level="target")["tau_w"].max()


def test_the_replay_is_tuned_and_standardised_again_without_a_model(replayed):
    results = replayed("audit", hubs=["cnn_released"])
    tuning, left_out, extremes, stability = frames(
        results, "tuning", "leave_out_rest", "leave_out", "stability"
    )
    tuning = tuning.query("variant == 'zero-shot' and target == ''").set_index("weights")
    assert list(tuning.loc[["paper_zero_shot", "paper_cnn"], "tau_w"]) == pytest.approx(
        [0.697, 0.506], abs=5e-4
    )
    left_out = left_out.set_index(["variant", "without"])["tau_w"]
    assert left_out["with images", "googlenet"] == pytest.approx((0.906 + 0.849) / 2, abs=1e-3)
    extremes = extremes.query("metric == 'rest' and variant == 'zero-shot'").squeeze()
    assert extremes["tau_w_lowest"] == left_out["zero-shot"].min()
    assert extremes["most_influential"] == left_out["zero-shot"].idxmin()
    stability = stability.query("beside == 'replayed zero-shot'").set_index("metric")
    assert list(stability.loc["rest", ["tau_targets", "winners", "wins"]]) == [1, 1, 11]
    assert list(stability.loc["ground_truth", ["winners", "usual_winner", "wins"]]) == [3, "resnet152", 8]


def test_a_probe_is_named_and_never_called_fine_tuned_and_a_stored_folder_says_the_same(
    benchmark_shaped, tmp_path
):
    results = benchmark_shaped(metrics=("rest", "leep", "sfda"), targets=2, seeds=2)
    with result_folder(results, tmp_path / "stored"):
        text = write_report(results, tmp_path / "first")
    assert write_report(read_results(tmp_path / "stored"), tmp_path / "again") == text
    assert max(map(len, text.splitlines())) <= 120
    for kind in [*AUDIT, "agreement"]:
        page = (tmp_path / "again" / f"table_{kind}.md").read_text("utf-8")
        assert "a linear probe's test accuracy" in page
        assert "fine-tun" not in page.lower()
    assert len(pd.read_csv(tmp_path / "again" / "table_paired_all.csv"))


def test_a_sweep_of_one_metric_sets_its_jobs_side_by_side(made_up):
    jobs = [made_up(source=source, seeds=(0, 1)) for source in ("photos", "none")]
    for at, (job, source) in enumerate(zip(jobs, ("photos", "none"), strict=True)):
        kept = "metric not in ['leep', 'lead', 'sfda']"
        jobs[at] = replace(job, scores=job.scores.query(kept), agreement=job.agreement.query(kept))
        jobs[at] = jobs[at].with_record(overrides=[f"source={source}"])
    files = written(combine(jobs), "summary", "paired", "agreement", "tuning")
    (section,) = markdown_sections(files["summary.md"]).values()
    expected = {"ReST, source=photos", "ReST, source=none", "Fixed ranking", "Parameter count", "Chance"}
    assert sorted(section) == sorted(expected)
    assert (
        len(read(files["paired.csv"]).query("variant == 'source=none' and minus_variant == 'source=photos'"))
        == 1
    )
    assert list(read(files["agreement.csv"])["metric"]).count("chance") == 1
    assert set(read(files["tuning.csv"])["variant"]) == {"source=photos", "source=none"}


def test_a_metric_that_jobs_share_stands_beside_each_and_is_listed_once(made_up):
    jobs = []
    for source, cap in product(("photos", "none"), (10, 20)):
        jobs.append(
            made_up(source=source).with_record(overrides=[f"source={source}", f"labelled_samples={cap}"])
        )
    files = written(combine(jobs), "summary", "paired", "agreement")
    assert list(read(files["agreement.csv"]).query("metric == 'lead'")["variant"]) == [
        "labelled_samples=10",
        "labelled_samples=20",
    ]
    pairs = read(files["paired.csv"]).query("metric == 'lead' and minus_metric == 'rest'")
    assert list(zip(pairs["minus_variant"], pairs["variant"], strict=True)) == list(
        product(("source=photos", "source=none"), ("labelled_samples=10", "labelled_samples=20"))
    )
    assert "no scores from" not in files["summary.md"]


@pytest.mark.parametrize(
    ("shape", "kind", "reason"),
    [
        *(({"truth": False}, kind, "pass ground_truth=FILE") for kind in AUDIT),
        ({"targets": ["one"]}, "stability", "it needs two targets"),
        ({"models": "ab"}, "leave_out", "it needs three models"),
    ],
)
@pytest.mark.filterwarnings("ignore:With only two models")
def test_a_table_that_cannot_be_filled_says_why(made_up, shape, kind, reason):
    assert reason in written(made_up(**shape), kind)[f"{kind}.md"].replace("\\_", "_")


@pytest.mark.filterwarnings("error")
def test_gaps_in_the_ground_truth_and_the_scores_are_shown_not_hidden(made_up, tmp_path):
    results = made_up(targets=["one", "two", "three"], seeds=(0, 1), tables=AUDIT)
    results = replace(
        results,
        ground_truth=results.ground_truth.query("model != 'a' or target != 'one'"),
        scores=results.scores.query("metric != 'lead' or target != 'two' or seed != 1"),
    )
    write_report(results, tmp_path)
    table = pd.read_csv(tmp_path / "table_summary.csv").set_index("metric")
    assert list(table.loc["lead", ["targets", "models"]]) == [2, 3]
    assert "partial coverage" in table.loc["lead", "remarks"]
    assert table.loc["rest", "targets"] == 3


@pytest.mark.slow
def test_the_audit_runs_offline_and_then_without_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    run = "import sys; from rest_repro.__main__ import main; main()"
    for code in (run, f"{run}; assert 'torch' not in sys.modules"):
        command = [sys.executable, "-c", code, "+experiment=audit", "download=false", "out=audit"]
        subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    results = read_results(tmp_path / "audit")
    assert set(results.agreement["origin"]) == {"replayed"}
    means = results.agreement.groupby(["metric", "hub"])["tau_w"].mean()
    assert list(means["fixed_ranking"][["cnn", "ssl", "vit"]].round(3)) == [0.837, 0.685, 0.783]

    cnn, ssl, vit = (results.manifest["baselines"][hub] for hub in ("cnn", "ssl", "vit"))
    sizes = cnn["parameter_count"] | ssl["parameter_count"] | vit["parameter_count"]
    expected = {"resnet50": 25.6, "googlenet": 6.6, "inception_v3": 23.8, "byol": 23.5, "deit_tiny": 5.7}
    expected |= {"mocov3_small": 21.7, "pvt_tiny": 13.2, "pvt_small": 24.5, "pvt_medium": 44.2}
    assert len(sizes) == 33
    assert {name: round(sizes[name] / 1e6, 1) for name in expected} == expected
    assert cnn["imagenet_accuracy"]["resnet50"] == 76.13
    assert ssl["imagenet_accuracy"] == {}
    assert "12 models tie on size" in (tmp_path / "audit" / "table_summary.md").read_text("utf-8")
