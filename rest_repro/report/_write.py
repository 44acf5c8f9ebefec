"""Write a whole result folder: the data, then every table, figure and page that follows from it."""

from pathlib import Path

import pandas as pd

from rest_repro._errors import unknown_name
from rest_repro._records import MEASURED
from rest_repro.report import _agreement_tables, _audit_tables, _score_tables
from rest_repro.report._figures import FIGURES, write_figures
from rest_repro.report._formats import as_frame, as_latex, as_markdown, as_text
from rest_repro.report._html import ranking_page
from rest_repro.report._paper_table import other_rows_table, paper_table
from rest_repro.report._records_table import records_table
from rest_repro.report._report import Report
from rest_repro.report._runtime_table import runtime_table
from rest_repro.results import TO_LABEL, Results, result_folder, write_csv

TABLES = {
    "agreement": _agreement_tables.agreement_table,
    "paper": paper_table,
    "paper_other": other_rows_table,
    "regret": _agreement_tables.regret_table,
    "summary": _audit_tables.summary_table,
    "paired": _audit_tables.paired_table,
    "tuning": _audit_tables.tuning_table,
    "leave_out": _audit_tables.leave_out_table,
    "leave_out_rest": _audit_tables.each_left_out_table,
    "stability": _audit_tables.stability_table,
    "differences": _agreement_tables.differences_table,
    "measures": _agreement_tables.measures_table,
    "runtime": runtime_table,
    "records": records_table,
    "scores": _score_tables.scores_table,
    "ensemble": _score_tables.ensemble_table,
    "ensemble_accuracy": _score_tables.ensemble_accuracy_table,
}


def write_report(results: Results, folder: Path) -> str:
    """Write `table_*` (CSV, Markdown, LaTeX) and `figure_*` (PDF, PNG). Returns the terminal's text."""
    report = Report(results)
    experiment = report.manifest.experiment
    tables, figures = list(experiment.tables), experiment.figures
    for kind, names, known in (("table", tables, TABLES), ("figure", figures, FIGURES)):
        for name in names:
            if name not in known:
                raise unknown_name(kind, name, known)
    # Without ground truth the scores themselves are all that was measured.
    judged = report.agreement[~report.is_baseline(report.agreement)]
    unjudged = MEASURED in set(report.results.scores["origin"]) - set(judged["origin"])
    if unjudged and "scores" not in tables:
        tables.append("scores")
    if "paper" in tables and "paper_other" not in tables:
        tables.insert(tables.index("paper") + 1, "paper_other")

    folder.mkdir(parents=True, exist_ok=True)
    parts = [experiment.title]
    said: set[str] = set()
    for name in tables:
        table = TABLES[name](report)
        write_csv(as_frame(table), folder / f"table_{name}.csv")
        if table.in_full:
            write_csv(as_frame(table.in_full), folder / f"table_{name}_all.csv")
        for extension, text in (("md", as_markdown(table)), ("tex", as_latex(table, name))):
            (folder / f"table_{name}.{extension}").write_bytes(text.encode("utf-8", "backslashreplace"))
        if name != "paper_other" or table.sections[0].rows:
            parts.append(as_text(table, [note for note in table.notes if note not in said]))
            said.update(table.notes)
    parts += [write_figures(name, report, folder) for name in figures]
    return "\n\n".join(part for part in parts if part) + "\n"


def publish(results: Results, folder: Path) -> str:
    """Returns the tables as text for the terminal."""
    manifest = results.record
    with result_folder(results, folder) as staging:
        if manifest.verdict:
            page = ranking_page(results, manifest.verdict)
            (staging / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")
        if manifest.search and manifest.search.to_label:
            write_csv(pd.DataFrame({"path": manifest.search.to_label, "label": ""}), staging / TO_LABEL)
        return (
            write_report(results, staging)
            if manifest.experiment.tables or manifest.experiment.figures
            else ""
        )
