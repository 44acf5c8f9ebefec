from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import weightedtau

from rest_repro import published, read_results
from rest_repro.report import FIGURES, TABLES

MEDICAL = pd.read_csv(published.table_path("published:medical"))
SMALL = MEDICAL[MEDICAL["target"].isin(["bloodmnist", "dermamnist", "pathmnist"])]


def means(folder):
    return read_results(folder).agreement.groupby("metric")[["tau_w", "regret"]].mean()


def taus(table, metric):
    return table.groupby("target").apply(lambda rows: weightedtau(rows[metric], rows["accuracy"]).statistic)


@pytest.fixture
def small():
    SMALL[["model", "target", "lp", "logme"]].to_csv("scores.csv", index=False)
    SMALL.pivot(index="model", columns="target", values="accuracy").to_csv("truth.csv")
    return ["scores=scores.csv", "ground_truth=truth.csv"]


def test_the_medical_benchmark_has_the_taus_that_scipy_gives(hydra_main):
    assert "arXiv 2412.20172" in hydra_main("+experiment=medical", "experiment.tables=[summary]", "out=out")
    found = means("out")
    for metric in ("leep", "logme", "nleep", "parc", "ncti", "lp", "fu"):
        assert found.loc[metric, "tau_w"] == pytest.approx(taus(MEDICAL, metric).mean())
    assert list(found.loc["fixed_ranking"].round(2)) == [0.50, 0.14]
    assert set(read_results("out").agreement["origin"]) == {"replayed"}


def test_missing_cells_are_left_out_and_marked(hydra_main):
    output = hydra_main("+experiment=torchgeo", "experiment.tables=[agreement]", "out=out")
    table = pd.read_csv(published.table_path("published:torchgeo"))
    negated = table.assign(low=-table["id_TwoNN_train"]).dropna(subset="low")
    # A few k-NN scores differ only by round-off, which is a tie here and an order for scipy.
    assert means("out").loc["knn5", "tau_w"] == pytest.approx(taus(table, "knn5").mean(), abs=1e-4)
    assert means("out").loc["id_TwoNN_train", "tau_w"] == pytest.approx(taus(negated, "low").mean())
    assert "id_TwoNN_train rests on as few as 23 of torchgeo's 41 models" in output


def test_the_audit_takes_two_files_and_its_folder_reads_back(hydra_main, small):
    output = hydra_main("+experiment=audit", *small, f"experiment.tables=[{','.join(TABLES)}]", "out=out")
    for expected in ("minus lp", "lp with one model left out", "measured elsewhere"):
        assert expected in output
    assert means("out").loc["lp", "tau_w"] == pytest.approx(taus(SMALL, "lp").mean())
    hydra_main("redraw=out", "experiment.tables=[summary]", "out=redrawn")
    hydra_main("scores=out/scores.csv", "ground_truth=out/ground_truth.csv", "out=again")
    assert Path("redrawn/table_summary.md").read_bytes() == Path("out/table_summary.md").read_bytes()
    pd.testing.assert_frame_equal(means("again"), means("out"))


def test_a_new_metric_gets_its_row_beside_table_1(hydra_main):
    published.hub_accuracy("cnn").rename(columns=published.TARGET_LABELS).to_csv("oracle.csv")
    hydra_main("+experiment=table1", "scores=oracle.csv", "experiment.rows=[rest_table1,oracle]", "out=out")
    table = pd.read_csv("out/table_paper.csv").set_index("metric")
    assert list(table["origin"]) == [*["reported"] * 10, "replayed"]
    assert list(table.loc[["lead", "rest", "oracle"], "mean"]) == pytest.approx([0.710, 0.743, 1])
    assert table.loc["oracle", "gain"] == pytest.approx(1 - 0.837, abs=5e-4)
    # It comes from another pipeline than the printed rows, so it does not compete with them.
    assert r"oracle\textsuperscript{\dag} & 1.000" in Path("out/table_paper.tex").read_text("utf-8")


def test_scores_for_a_part_of_the_hub_stay_out_of_table_1(hydra_main):
    published.hub_accuracy("cnn")[:4].to_csv("oracle.csv")
    hydra_main("+experiment=table1", "scores=oracle.csv", "ground_truth=published:sfda", "out=out")
    assert list(pd.read_csv("out/table_paper.csv")["origin"]) == ["reported"] * 10
    assert "| oracle, 4 of 11 models |" in Path("out/table_paper_other.md").read_text("utf-8")


def test_model_spider_is_judged_under_both_ground_truths_in_one_folder(hydra_main):
    hydra_main("+experiment=spider", "experiment.tables=[summary,agreement]", "out=out")
    theirs = pd.read_csv(published.table_path("published:spider"))
    sfda = theirs.drop(columns="accuracy").merge(published.finetune_accuracy())
    found = read_results("out").agreement.set_index(["hub", "metric", "target"]).sort_index()
    assert set(found["models"]) == {10}
    assert len(found) == 2 * (9 + 3) * 8
    for hub, table, other in (("spider", theirs, sfda), ("spider_sfda", sfda, theirs)):
        table = table.assign(other=other["accuracy"])
        for metric, column in (("logme", "LogME"), ("OTCE", "OTCE"), ("other_ground_truth", "other")):
            assert found.loc[hub, metric]["tau_w"].to_dict() == pytest.approx(taus(table, column).to_dict())
    accuracy = theirs.pivot(index="model", columns="target", values="accuracy")
    fixed = weightedtau(accuracy.drop(columns="dtd").rank().mean(axis=1), accuracy["dtd"]).statistic
    assert found.loc[("spider", "fixed_ranking", "dtd"), "tau_w"] == pytest.approx(fixed)
    hydra_main("redraw=out", "out=again")
    assert Path("again/table_summary.md").read_bytes() == Path("out/table_summary.md").read_bytes()


def test_a_second_ground_truth_may_be_a_file_with_other_names_and_fewer_targets(hydra_main, small):
    reverse = SMALL[SMALL["target"] != "pathmnist"].assign(accuracy=100 - SMALL["accuracy"] / 2)
    reverse.assign(model=reverse["model"].str.upper())[["model", "target", "accuracy"]].to_csv("reverse.csv")
    hydra_main(*small, "second_ground_truth=reverse.csv", "out=out")
    found = read_results("out").agreement.set_index(["hub", "metric"]).sort_index()
    assert list(found.loc["scores", "other_ground_truth"]["tau_w"]) == pytest.approx([-1, -1])
    assert list(found.loc["scores_reverse", "lp"]["tau_w"]) == pytest.approx(list(taus(reverse, "lp")))
    assert set(found.loc["scores_reverse", "fixed_ranking"]["reference"]) == {"accuracies in reverse.csv"}


def test_sfdas_accuracies_can_be_named():
    named = published.read_ground_truth("published:sfda", ["cifar10"])
    assert published.is_published(named)
    assert len(named) == len(published.finetune_accuracy().dropna())


def test_a_swept_metric_is_tuned_without_the_target_that_judges_it_and_plotted(hydra_main):
    # Only one setting is right on each target, and k=1 on two of the three.
    is_first = SMALL["target"] == "bloodmnist"
    settings = {
        f"k={k} t={t}": SMALL["accuracy"] * (2 * ((is_first == (k == 2)) & (t == 0)) - 1)
        for k in (2, 1)
        for t in (0, 1)
    }
    table = SMALL[["model", "target", "accuracy"]]
    pd.concat(table.assign(variant=name, mine=score) for name, score in settings.items()).to_csv("swept.csv")
    hydra_main(
        "scores=swept.csv",
        "experiment.tables=[tuning]",
        "experiment.figures=[weight_curves,weight_grid]",
        "out=out",
    )
    tuning = pd.read_csv("out/table_tuning.csv").fillna({"target": ""}).set_index(["weights", "target"])
    assert list(tuning.loc[("in_sample", ""), ["setting", "tau_w"]]) == ["k=1 t=0", pytest.approx(1 / 3)]
    assert list(tuning.loc[("held_out", "bloodmnist"), ["setting", "tau_w"]]) == ["k=1 t=0", -1]
    assert len(list(Path("out").glob("figure_weight_*_mine_*.png"))) == 2


def test_figures_show_the_metric_in_focus(hydra_main, small):
    output = hydra_main(
        *small, f"experiment.figures=[{','.join(FIGURES)}]", "experiment.focus=[LogME]", "out=out"
    )
    assert sorted(path.name for path in Path("out").glob("*.png")) == [
        f"figure_{kind}_logme_scores_replayed.png" for kind in ("rank_difference", "score_accuracy")
    ]
    assert "LogME score against accuracy" in output
    assert "weight_grid was not drawn: it needs ReST's components, or a sweep" in output


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["ground_truth=null"], "Nothing to judge the scores by"),
        (["alpha=0.3"], "cannot apply alpha"),
        (["experiment.lower_is_better=[lq]"], "Did you mean lp"),
        (["experiment.rows=[logmi]"], "Did you mean logme"),
        (["ground_truth=published:torchgeo"], "No target has two models"),
        (["second_ground_truth=published:sfda"], r"No target has two models .* \(SFDA's"),
        (["second_ground_truth=published:sdfa"], "Did you mean sfda"),
        (["scores=absent.csv"], "Cannot read the table"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_the_cause(hydra_main, small, overrides, cause):
    with pytest.raises(SystemExit, match=cause):
        hydra_main(*small, *overrides, "out=out")
    assert not Path("out").exists()


def test_too_many_models_are_refused(hydra_main):
    pd.DataFrame({"model": [f"net{at}" for at in range(201)], "accuracy": 50, "mine": 1}).to_csv("many.csv")
    with pytest.raises(SystemExit, match="201 models, past the limit of 200"):
        hydra_main("scores=many.csv")


def test_a_mistyped_row_is_refused_before_any_model_runs(hydra_main, toy_hub, forwarded):
    with pytest.raises(SystemExit, match="Did you mean logme"):
        hydra_main(*toy_hub, "experiment.rows=[logmi]")
    assert not forwarded
