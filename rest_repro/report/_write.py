"""Write the tables and figures that a result folder's experiment names."""

from pathlib import Path

from rest_repro._errors import unknown_name
from rest_repro._progress import progress
from rest_repro._records import MEASURED
from rest_repro.report._agreement_tables import (
    agreement_table,
    differences_table,
    measures_table,
    regret_table,
)
from rest_repro.report._comparison_tables import paired_table, summary_table
from rest_repro.report._figure import file_stems, save_figure
from rest_repro.report._formats import as_frame, as_latex, as_markdown, as_text, wrapped
from rest_repro.report._leave_out_tables import leave_out_table, rest_leave_out_table
from rest_repro.report._rank_figure import rank_difference
from rest_repro.report._run import Run
from rest_repro.report._runtime_table import runtime_table
from rest_repro.report._scatter_figure import score_accuracy
from rest_repro.report._score_tables import ensemble_accuracy_table, ensemble_table, scores_table
from rest_repro.report._stability_table import stability_table
from rest_repro.report._tuning_table import tuning_table
from rest_repro.report._views import rest_views, why_no_view
from rest_repro.report._weight_figures import weight_curves, weight_grid
from rest_repro.results import Results, write_csv

TABLES = {
    "agreement": agreement_table,
    "regret": regret_table,
    "summary": summary_table,
    "paired": paired_table,
    "tuning": tuning_table,
    "leave_out": leave_out_table,
    "leave_out_rest": rest_leave_out_table,
    "stability": stability_table,
    "differences": differences_table,
    "measures": measures_table,
    "runtime": runtime_table,
    "scores": scores_table,
    "ensemble": ensemble_table,
    "ensemble_accuracy": ensemble_accuracy_table,
}
FIGURES = {
    "score_accuracy": score_accuracy,
    "weight_curves": weight_curves,
    "rank_difference": rank_difference,
    "weight_grid": weight_grid,
}


def write_report(results: Results, folder: Path) -> str:
    """Write `table_*` (CSV, Markdown, LaTeX) and `figure_*` (PDF, PNG). Returns the terminal's text."""
    run = Run(results)
    tables, figures = (list(run.experiment.get(kind) or ()) for kind in ("tables", "figures"))
    for kind, names, known in (("table", tables, TABLES), ("figure", figures, FIGURES)):
        for name in names:
            if name not in known:
                raise unknown_name(kind, name, known)
    # Without ground truth the scores themselves are all that was measured.
    judged = run.agreement[~run.is_baseline(run.agreement)]
    unjudged = MEASURED in set(results.scores["origin"]) - set(judged["origin"])
    if unjudged and "scores" not in tables:
        tables.append("scores")

    folder.mkdir(parents=True, exist_ok=True)
    parts = [run.experiment.get("title", "")]
    said: set[str] = set()
    for name in tables:
        table = TABLES[name](run)
        write_csv(as_frame(table), folder / f"table_{name}.csv")
        if table.in_full:
            write_csv(as_frame(table.in_full), folder / f"table_{name}_all.csv")
        for ending, text in (("md", as_markdown(table)), ("tex", as_latex(table))):
            (folder / f"table_{name}.{ending}").write_bytes(text.encode("utf-8", "backslashreplace"))
        parts.append(as_text(table, [note for note in table.notes if note not in said]))
        said.update(table.notes)
    parts += [_write_figures(name, run, folder) for name in figures]
    return "\n\n".join(part for part in parts if part) + "\n"


def _write_figures(name: str, run: Run, folder: Path) -> str:
    views = rest_views(run)
    if not views:
        return wrapped(f"Figure {name} was not drawn: {why_no_view(run)}")
    lines = []
    with progress(f"Drawing {name}", len(views), "figure") as bar:
        for view, stem in zip(views, file_stems(name, views), strict=True):
            lines.append(wrapped(save_figure(FIGURES[name], view, folder / stem), "- "))
            bar.update()
    return "\n".join(lines)
