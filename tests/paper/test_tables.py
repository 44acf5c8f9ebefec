import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from rest_repro._columns import aligned
from rest_repro._errors import InputError
from rest_repro.report import TABLES, write_report
from rest_repro.results import TABLE_COLUMNS, MetricRecord, read_table, write_csv

AWKWARD = ["=1+1", "<b>R&D</b>", r"50%_a|b $x$ \input{y} #~^", "[v2]*é猫λΩ↓"]


def csv(folder, name):
    return pd.read_csv(folder / f"table_{name}.csv")


def markdown_rows(folder, name, label):
    lines = (folder / f"table_{name}.md").read_text("utf-8").splitlines()
    return [line[2:-2].split(" | ")[1:] for line in lines if line.startswith(f"| {label} |")]


@pytest.fixture(scope="module")
def table1(replayed, tmp_path_factory):
    """The terminal's text, and the folder."""
    folder = tmp_path_factory.mktemp("table1")
    return write_report(replayed("table1"), folder), folder


def test_table_1_offline(table1):
    text, folder = table1
    for expected in ("0.9214", "0.8727", "cnn, measured: not measured", "prints 0.495 as the mean of RankMe"):
        assert expected in text
    assert max(map(len, text.splitlines())) <= 120
    table = csv(folder, "agreement")
    assert set(table["origin"]) == {"replayed", "reported"}
    ours = table[(table["origin"] == "replayed") & (table["metric"] == "rest")].squeeze()
    assert ours["cifar10"] == pytest.approx(0.92139, abs=1e-5)
    assert ours[["aircraft", "mean"]].isna().all()


def test_best_and_second_are_marked_within_one_printed_table(table1):
    _, folder = table1
    printed, replay, alone = markdown_rows(folder, "agreement", "ReST")
    assert printed[3:7] == ["**0.921**", "<ins>0.873</ins>", "**0.831**", "0.251"]
    assert replay[3:5] == ["**0.9214**", "<ins>0.8727</ins>"]
    assert alone[3] == "0.921"
    assert r"\textbf{0.921} & \underline{0.873}" in (folder / "table_agreement.tex").read_text("utf-8")


def test_the_paper_table_has_the_chosen_rows_and_columns_and_a_best_within_each_pipeline(replayed, tmp_path):
    results = replayed("table1")
    results.manifest["experiment"] |= {
        "tables": ["paper"],
        "rows": ["cnn/rest_table1/ReST", "cnn/rest_table1/etran", "cnn/replayed/etran"],
        "columns": ["CIFAR-100", "cars"],
    }
    write_report(results, tmp_path)
    lines = (tmp_path / "table_paper.md").read_text("utf-8").splitlines()
    # The replay has no rival in its own pipeline.
    assert [lines[2], *lines[4:8]] == [
        "| Method | C100 | Cars | Mean |",
        "| ReST‡ (anonymous submission) | 0.873 | **0.881** | **0.877** |",
        "| ETran‡ (Gholami et al., 2023) | **0.900** | 0.246 | 0.573 |",
        "| ETran† (Gholami et al., 2023) | 0.900 | - | - |",
        "",
    ]
    assert "- ‡ Reported in ReST Table 1: copied, and not run again." in lines
    assert "- Means are over C100, Cars." in lines
    assert list(csv(tmp_path, "paper")["origin"]) == ["reported", "reported", "replayed"]


@pytest.mark.parametrize(
    "choice", [{"rows": ["sfda", "leep"]}, {"rows": ["chance"]}, {"rows": ["reported"]}, {"columns": ["two"]}]
)
def test_every_table_keeps_to_the_choice(made_up, tmp_path, choice):
    write_report(made_up(tables=list(TABLES), **choice), tmp_path)
    for name in TABLES:
        table = csv(tmp_path, name)
        if "rows" in choice:
            assert set(table.get("metric", ())) <= {*choice["rows"], "ground_truth"}, name
        else:
            assert "one" not in {*table.columns, *table.get("target", ())}, name
    if "sfda" in choice.get("rows", ()):
        assert list(csv(tmp_path, "agreement")["metric"]) == choice["rows"]


@pytest.mark.parametrize(
    ("key", "name", "meant"), [("rows", "lep", "leep"), ("columns", "twoo", "two"), ("focus", "rst", "rest")]
)
def test_a_mistyped_choice_is_refused(made_up, tmp_path, key, name, meant):
    with pytest.raises(InputError, match=f"Did you mean {meant}"):
        write_report(made_up(tables=["paper"], **{key: [name]}), tmp_path)


def test_table_2_lists_the_seven_cells(replayed, tmp_path):
    assert "7 of 22 differ" in write_report(replayed("table2"), tmp_path)
    cells = csv(tmp_path, "differences").groupby("variant")["target"].agg(list).to_dict()
    assert cells == {
        "alpha = 0.51": ["caltech101", "sun397"],
        "alpha = 0.43": ["caltech101", "dtd", "flowers", "pets", "sun397"],
    }
    assert markdown_rows(tmp_path, "agreement", "ReST, alpha = 0.51")[0][-2:] == ["0.482", "-"]


def test_other_weights_are_not_compared_with_print(replayed, tmp_path):
    results = replayed("table2", hubs=["cnn_released"])
    results.agreement.loc[results.agreement["origin"] == "replayed", "alpha"] = 0.3
    assert "Nothing to compare" in write_report(results, tmp_path)


def test_table_3_points_out_its_printed_mean(replayed, tmp_path):
    text = write_report(replayed("table3", hubs=["vit"]), tmp_path)
    assert "prints 0.724 as the mean of ReST, but its cells average 0.688" in text
    assert csv(tmp_path, "runtime").set_index("metric").loc["nleep", "food"] == 34_000


def test_a_printed_mean_is_shown_only_over_its_own_targets(replayed, tmp_path):
    assert "0.829" in write_report(
        replayed("sample_size", hubs=["cnn"], targets=["cifar10", "cifar100", "aircraft", "food"]), tmp_path
    )
    assert "0.829" not in write_report(replayed("sample_size", hubs=["cnn"], targets=["cifar10"]), tmp_path)


def test_fewer_models_ties_and_readings_are_marked(made_up, tmp_path):
    text = write_report(made_up(tables=["agreement"]), tmp_path)
    # LEEP is perfect here, but on three models of four, so it does not compete.
    assert markdown_rows(tmp_path, "agreement", "LEEP") == [[*[r"1.000\*"] * 3, r"0.00\*"]]
    assert markdown_rows(tmp_path, "agreement", "SFDA")[0][:3] == ["<ins>0.000^</ins>"] * 3
    assert markdown_rows(tmp_path, "agreement", "LEAD (reading)")[0][:3] == ["-1.000"] * 3
    assert (
        csv(tmp_path, "agreement").set_index("metric").loc["leep", "remarks"].startswith("one: 3 of 4 models")
    )
    assert "a stand-in for ImageNet" in " ".join(text.split())
    assert "a variant of ReST" in write_report(made_up(source="none", tables=["agreement"]), tmp_path)


def test_seeds_are_averaged_with_their_spread(made_up, tmp_path):
    results = made_up(models="abcdefgh", seeds=range(3), tables=["agreement"])
    write_report(results, tmp_path)
    taus = results.agreement.query("metric == 'rest'").pivot(index="seed", columns="target", values="tau_w")
    row = csv(tmp_path, "agreement").set_index("metric").loc["rest"]
    expected = [taus["one"].mean(), taus["one"].std(), taus.mean().mean(), taus.mean(axis=1).std()]
    assert list(row[["one", "one_sd", "mean", "mean_sd"]]) == pytest.approx(expected)
    assert min(expected[1::2]) > 0


def test_a_caveat_names_its_metric_once(made_up, tmp_path):
    results = made_up(tables=["agreement"])
    metrics = results.record.metrics | {"mine": MetricRecord("Mine", "Counts rows.")}
    agreement = results.agreement.replace({"metric": {"sfda": "mine"}})
    scores = results.scores.replace({"metric": {"sfda": "mine"}})
    text = write_report(
        replace(results, scores=scores, agreement=agreement).with_record(metrics=metrics), tmp_path
    )
    for note in ("- Mine: Counts rows.", "- LEAD's code and constants", "- Chance: the expected value"):
        assert note in text


def test_a_metric_that_was_not_measured_keeps_its_row(made_up, tmp_path):
    results = made_up(tables=["agreement"])
    write_report(replace(results, agreement=results.agreement.query("metric != 'leep'")), tmp_path)
    assert markdown_rows(tmp_path, "agreement", "LEEP") == [["-"] * 4]


def test_without_ground_truth_the_scores_are_written_and_the_gap_explained(made_up, tmp_path):
    results = made_up(truth=False, tables=["agreement", "measures"], figures=["score_accuracy"])
    text = write_report(results, tmp_path)
    assert "pass ground_truth=FILE" in text
    assert "Figure score_accuracy was not drawn: no ground truth" in text
    written = csv(tmp_path, "scores").query("metric == 'rest'")["one"]
    assert list(written) == pytest.approx(
        list(results.scores.query("metric == 'rest' and target == 'one'")["score"])
    )


def test_run_time_sums_the_models_and_keeps_the_stages_apart(made_up, tmp_path):
    write_report(made_up(seeds=(0, 1), tables=["runtime"]), tmp_path)
    table = csv(tmp_path, "runtime").set_index(["metric", "stage"])
    assert table.loc["rest", "one"].to_dict() == {"extraction": 8, "scoring": 1, "total": 9}
    assert "3 of 4 models" in table.loc[("leep", "total"), "remarks"]


def test_an_ensemble_takes_the_top_models_and_never_breaks_a_tie(made_up, tmp_path):
    results = made_up(tables=["ensemble"])
    write_report(results, tmp_path)
    table = csv(tmp_path, "ensemble").query("target == 'one'").set_index("metric")
    worst_first = results.ground_truth.query("target == 'one'").sort_values("accuracy")["model"]
    assert table.loc["lead", "top_3"] == ", ".join(worst_first[:3])
    assert pd.isna(table.loc["sfda", "top_2"])
    assert "a tie of 4" in table.loc["sfda", "remarks"]


def test_columns_are_aligned_by_width_on_screen_and_names_stay_text():
    rows = [["#", "Model", "ReST"], ["1", "[bold]:cat:", "0.5"], ["10", "猫", "-10.25"]]
    assert aligned(rows, left=[1]) == [
        " #  Model          ReST",
        " 1  [bold]:cat:     0.5",
        "10  猫           -10.25",
    ]


def test_names_stay_text_in_markdown_and_csv(made_up, tmp_path):
    write_report(made_up(models=AWKWARD, targets=AWKWARD, tables=["scores"]), tmp_path)
    markdown = (tmp_path / "table_scores.md").read_text("utf-8")
    assert "&lt;b&gt;R&amp;D&lt;/b&gt;" in markdown
    assert {line.replace(r"\|", "").count("|") for line in markdown.splitlines() if line[:1] == "|"} == {6}
    table = csv(tmp_path, "scores")
    assert "'=1+1" in table.columns
    assert list(table["model"][:4]) == ["'=1+1", *AWKWARD[1:]]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_kind_of_table_compiles_and_fits_its_page(made_up, replayed, tmp_path):
    many = [*AWKWARD, *(f"model_{number}" for number in range(36))]
    write_report(made_up(models=many, targets=AWKWARD, seeds=(0, 1), tables=list(TABLES)), tmp_path / "ours")
    write_report(replayed("table1"), tmp_path / "printed")
    inputs = [
        rf"\input{{{path.relative_to(tmp_path).as_posix()}}}\clearpage" for path in tmp_path.glob("*/*.tex")
    ]
    preamble = (
        r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}\begin{document}"
    )
    (tmp_path / "all.tex").write_text("\n".join([preamble, *inputs, r"\end{document}"]))
    for file in ("all.tex", "printed/table_paper.tex"):  # inside a document, and alone
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", file]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False
        )
        assert done.returncode == 0, done.stdout[-2000:]
        assert "Float too large" not in done.stdout
        assert (tmp_path / Path(file).name).with_suffix(".pdf").exists()


def test_a_report_redrawn_from_the_saved_tables_is_the_same(replayed, tmp_path):
    results = replayed("table2", hubs=["cnn_released"])
    for name in TABLE_COLUMNS:
        write_csv(getattr(results, name), tmp_path / f"{name}.csv")
    saved = replace(results, **{name: read_table(name, tmp_path / f"{name}.csv") for name in TABLE_COLUMNS})
    assert write_report(saved, tmp_path / "again") == write_report(results, tmp_path / "first")
    for path in (tmp_path / "first").iterdir():
        assert path.read_bytes() == (tmp_path / "again" / path.name).read_bytes()


def test_a_mistyped_table_is_refused_before_anything_is_written(made_up, tmp_path):
    with pytest.raises(InputError, match="Did you mean runtime"):
        write_report(made_up(tables=["agreement", "runtme"]), tmp_path)
    assert not list(tmp_path.iterdir())


def test_importing_the_report_loads_no_plotting_library():
    code = "import sys, rest_repro.report; print({'matplotlib', 'seaborn', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
