"""Draw the figures that an experiment names, or say why one cannot be drawn."""

from collections.abc import Callable
from pathlib import Path

from rest_repro._progress import progress
from rest_repro.report._curve_figure import weight_curves
from rest_repro.report._figure import file_stems, save_figure
from rest_repro.report._formats import wrapped
from rest_repro.report._grid_figure import weight_grid
from rest_repro.report._rank_figure import rank_difference
from rest_repro.report._report import Report
from rest_repro.report._scatter_figure import score_accuracy

FIGURES: dict[str, Callable[..., str]] = {
    "score_accuracy": score_accuracy,
    "weight_curves": weight_curves,
    "rank_difference": rank_difference,
    "weight_grid": weight_grid,
}
_OF_SETTINGS = ("weight_curves", "weight_grid")


def write_figures(name: str, report: Report, folder: Path) -> str:
    methods = report.over_settings if name in _OF_SETTINGS else [method for _, method in report.studied]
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
