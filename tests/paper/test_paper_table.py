"""Table 1 as the paper prints it: which rows it takes, what is bold, and the gain over the fixed ranking."""

import inspect
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel, weightedtau

from rest_repro import metrics, published
from rest_repro._records import ModelCard
from rest_repro.analysis import join_ground_truth
from rest_repro.report import write_report
from rest_repro.results import MetricRecord, make_table

ACCURACY = published.hub_accuracy("cnn")
TARGETS = list(ACCURACY)
PRINTED = ["leep", "nleep", "logme", "pactran", "rankme", "sfda", "etran_energy", "etran", "lead", "rest"]
NOISY = ACCURACY + np.random.default_rng(0).normal(0, 1, ACCURACY.shape)


def csv(folder, name="paper"):
    return pd.read_csv(folder / f"table_{name}.csv")


def page(folder, name="paper"):
    return (folder / f"table_{name}.md").read_text("utf-8")


def line(folder, label, name="paper"):
    (found,) = (text for text in page(folder, name).splitlines() if text.startswith(f"| {label}"))
    return found


def expected_gain(taus, models=ACCURACY.index):
    """By SciPy alone: the mean paired difference from the fixed ranking, and its interval."""
    orders = {target: ACCURACY.drop(columns=target).rank().mean(axis=1) for target in taus.index}
    fixed = [weightedtau(orders[name][models], ACCURACY.loc[models, name]).statistic for name in taus.index]
    return pytest.approx([(taus - fixed).mean(), *ttest_rel(taus, fixed).confidence_interval()])


def gain(row):
    return list(row[["gain", "gain_low", "gain_high"]])


@pytest.fixture
def table1(replayed, tmp_path):
    """Writes Table 1's run on hub cnn with these measured scores, and accuracies for these models."""

    def write(scores, with_accuracy=ACCURACY.index, printed=True, **experiment):
        results = replayed("table1", hubs=["cnn"])
        rows = [
            {"hub": "cnn", "origin": "measured", "seed": 0, "metric": metric}
            | {"model": model, "target": target, "score": score}
            for metric, table in scores.items()
            for (model, target), score in table.stack().items()
        ]
        own = {name: MetricRecord(name) for name in scores if name not in PRINTED}
        kept = {name: record for name, record in results.record.metrics.items() if not record.baseline}
        is_kept = results.agreement["metric"].isin(PRINTED if printed else [])
        results = replace(
            results,
            scores=make_table("scores", [*rows, *(results.scores.to_dict("records") if printed else [])]),
            agreement=results.agreement[is_kept],
        )
        results.manifest["experiment"] |= experiment | ({} if printed else {"references": []})
        truth = published.finetune_accuracy()
        results = join_ground_truth(
            results.with_record(metrics=own | kept),
            {"cnn": truth[truth["model"].isin(with_accuracy)]},
            card_of=lambda *_: ModelCard(),
        )
        write_report(results, tmp_path)
        return tmp_path

    return write


def test_offline_it_is_the_papers_ten_rows_and_no_other_row_is_lost(replayed, tmp_path):
    write_report(replayed("table1"), tmp_path)
    table = csv(tmp_path)
    assert list(table["metric"]) == PRINTED
    assert set(zip(table["hub"], table["reference"], strict=True)) == {("cnn", "ReST Table 1")}
    assert line(tmp_path, "NLEEP").startswith("| NLEEP (Li et al., 2021) | 0.332 |")
    assert line(tmp_path, "ReST").endswith("| **0.731** | **0.743** | -0.094 | -0.18 to -0.01 |")
    assert not re.search("cnn|_|†|‡", page(tmp_path))
    keys = ["hub", "origin", "reference", "metric", *TARGETS]
    both = pd.concat([table, csv(tmp_path, "paper_other")])
    assert sorted(both[keys].to_csv(index=False).splitlines()) == sorted(
        csv(tmp_path, "agreement")[keys].to_csv(index=False).splitlines()
    )


def test_table_3_takes_only_the_rows_of_the_rest_paper(replayed, tmp_path):
    write_report(replayed("table3", hubs=["vit"]), tmp_path)
    assert list(csv(tmp_path)["metric"]) == ["logme", "lead", "sfda", "rest"]
    assert "on 10 vision transformers" in page(tmp_path)


def test_a_row_measured_in_full_takes_the_printed_ones_place(table1):
    folder = table1({"mine": ACCURACY, "rest": NOISY, "logme": -ACCURACY, "sfda": NOISY[["cifar10"]]})
    table, other = csv(folder).set_index("metric"), csv(folder, "paper_other")
    assert list(table.index) == [*PRINTED, "mine"]
    assert list(table.index[table["origin"] == "measured"]) == ["logme", "rest", "mine"]
    assert list(other.query("reference == 'ReST Table 1'")["metric"]) == ["logme", "rest"]
    assert list(other.query("origin == 'measured'")["metric"]) == ["sfda"]
    # Each pipeline has its own best.
    assert line(folder, "mine").startswith("| mine | **1.000** |")
    assert line(folder, "LEAD").startswith("| LEAD† (Hu et al., 2024) | **0.358** |")
    assert gain(table.loc["rest"]) == expected_gain(table.loc["rest", TARGETS].astype(float))


def test_the_shown_targets_decide_and_the_gain_is_over_them(table1):
    shown = ["cifar10", "cars", "dtd"]
    folder = table1({"sfda": NOISY[shown]}, columns=[*shown, "gain"])
    table = csv(folder).set_index("metric")
    assert table.loc["sfda", "origin"] == "measured"
    for metric in ("sfda", "lead"):
        assert gain(table.loc[metric]) == expected_gain(table.loc[metric, shown].astype(float))


@pytest.mark.parametrize(("scored", "with_accuracy"), [(4, 11), (11, 4), (4, 4)])
def test_a_tau_over_a_part_of_the_hub_is_set_aside(table1, scored, with_accuracy):
    scores = {"rest": ACCURACY[:scored], "logme": -ACCURACY[:scored], "mine": NOISY[:scored]}
    tables = ["paper", "differences", "agreement", "regret", "summary"]
    folder = table1(scores, ACCURACY.index[:with_accuracy], tables=tables)
    table = csv(folder).set_index("metric")
    assert list(table["origin"]) == ["reported"] * 10
    assert gain(table.loc["rest"]) == expected_gain(table.loc["rest", TARGETS].astype(float))
    assert line(folder, "ReST, 4 of 11 models", "paper_other").count(r"1.000\*") == 12
    assert "measured" not in set(csv(folder, "differences")["origin"])
    for name in ("paper_other", "agreement", "regret", "summary"):
        partial = [text for text in page(folder, name).splitlines() if text[:1] == "|" and r"\*" in text]
        assert len(partial) >= 3, name
        assert not re.search(r"\| \*\*|<ins>", "".join(partial)), name


def test_a_partial_row_stays_out_when_it_is_chosen(table1):
    folder = table1({"mine": NOISY[:4]}, rows=["mine", "rest_table1/lead"])
    assert list(csv(folder)["metric"]) == ["lead"]
    assert list(csv(folder, "paper_other")["metric"]) == ["mine"]


def test_with_only_partial_rows_the_table_says_why_it_is_empty(table1):
    folder = table1({"rest": NOISY[:4]}, printed=False)
    assert csv(folder).empty
    assert "over a part of its hub" in page(folder)


@pytest.mark.parametrize("rows", [[], ["mine"]])
def test_a_metric_that_skips_a_model_is_starred_and_gains_on_its_own_models(table1, rows):
    folder = table1({"rest": NOISY, "mine": NOISY[:-1]}, rows=rows)
    row = csv(folder).set_index("metric").loc["mine"]
    assert "gain: 10 of 11 models" in row["remarks"]
    assert gain(row) == expected_gain(row[TARGETS].astype(float), ACCURACY.index[:-1])


@pytest.mark.parametrize("metric", sorted(published.CITATIONS.keys() - {"rest"}))
def test_a_citation_is_the_paper_that_the_metric_implements(metric):
    text = " ".join(inspect.getdoc(getattr(metrics, metric)).split())
    authors, year = re.search(r'Paper: (.+? et al\.), ".+?",\D*(\d{4})', text).groups()
    assert published.CITATIONS[metric] == f"{authors}, {year}"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_spans_a_two_column_page_in_one_legible_piece(table1):
    folder = table1({"rest": NOISY, r"=R&D_50% \input{x}": ACCURACY})
    assert csv(folder)["metric"].iloc[-1] == r"'=R&D_50% \input{x}"
    # In place of shrinking the table, this prints its natural width and the room that it has.
    (folder / "page.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx,times}"
        r"\setlength{\textwidth}{6.875in}"
        r"\renewcommand{\resizebox}[3]{\sbox0{#3}\typeout{WIDTHS \the\wd0,\the\linewidth}\usebox0}"
        r"\begin{document}Text.\input{table_paper}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "page.tex"]
    log = subprocess.check_output(command, cwd=folder, text=True, errors="replace")
    ((natural, room),) = re.findall(r"WIDTHS ([\d.]+)pt,([\d.]+)pt", log)
    assert 9 * float(room) / float(natural) > 7  # points
