"""Write a whole result folder: the data, then every table, figure and page that follows from it."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from rest_repro._errors import unknown_name
from rest_repro._progress import progress
from rest_repro._records import MEASURED
from rest_repro.report import _agreement_tables, _audit_tables, _score_tables
from rest_repro.report._figure import file_stems, save_figure
from rest_repro.report._formats import as_frame, as_latex, as_markdown, as_text, wrapped
from rest_repro.report._html import ranking_page
from rest_repro.report._paper_table import paper_table
from rest_repro.report._rank_figure import rank_difference
from rest_repro.report._report import Report
from rest_repro.report._runtime_table import runtime_table
from rest_repro.report._scatter_figure import score_accuracy
from rest_repro.report._weight_figures import weight_curves, weight_grid
from rest_repro.results import TO_LABEL, Results, result_folder, write_csv

TABLES = {
    "agreement": _agreement_tables.agreement_table,
    "paper": paper_table,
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
    "scores": _score_tables.scores_table,
    "ensemble": _score_tables.ensemble_table,
    "ensemble_accuracy": _score_tables.ensemble_accuracy_table,
}
FIGURES: dict[str, Callable[..., str]] = {
    "score_accuracy": score_accuracy,
    "weight_curves": weight_curves,
    "rank_difference": rank_difference,
    "weight_grid": weight_grid,
}
_OF_SETTINGS = ("weight_curves", "weight_grid")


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
        parts.append(as_text(table, [note for note in table.notes if note not in said]))
        said.update(table.notes)
    parts += [_write_figures(name, report, folder) for name in figures]
    return "\n\n".join(part for part in parts if part) + "\n"


def _write_figures(name: str, report: Report, folder: Path) -> str:
    methods = [method for _, method in (report.tunable if name in _OF_SETTINGS else report.studied)]
    lines = []
    with progress(f"Drawing {name}", len(methods), "figure") as bar:
        for method, stem in zip(methods, file_stems(name, report, methods), strict=True):
            lines.append(wrapped(save_figure(FIGURES[name], report, method, folder / stem), "- "))
            bar.update()
    return "\n".join(lines) or wrapped(f"Figure {name} was not drawn: {_why_no_figure(report)}")


def _why_no_figure(report: Report) -> str:
    if report.studied:
        return "it needs ReST's components, or a sweep over a metric's settings."
    if report.results.scores["metric"].isin(report.focus).any():
        return "no ground truth covers these scores. Pass ground_truth=FILE."
    names = ", ".join(map(report.method_label, report.focus)) or "A metric"
    return (
        f"{names} was not measured, and no published record covers this hub with these targets and settings."
    )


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
