"""What all figures share: style, caption, file names, and the same bytes for the same results."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rest_repro._records import MEASURED
from rest_repro.analysis import MetricMethod
from rest_repro.report._report import Report, describe_settings, span

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
VERMILION = "#D55E00"
COLOURS = ("#0072B2", "#E69F00", "#009E73", VERMILION, "#CC79A7", "#56B4E9")
ALPHA, GAMMA, TAU = (
    "\N{GREEK SMALL LETTER ALPHA}",
    "\N{GREEK SMALL LETTER GAMMA}",
    "\N{GREEK SMALL LETTER TAU}",
)
LABEL_POINTS = 7.5
_STYLE = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "xtick.labelsize": LABEL_POINTS,
    "ytick.labelsize": LABEL_POINTS,
    "legend.fontsize": LABEL_POINTS,
    "text.parse_math": False,  # a name may hold dollar signs
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


class NotDrawableError(Exception):
    """The run lacks what this kind of figure shows."""


def text_inches(texts: Sequence[str]) -> float:
    """The width of the widest of these labels."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=LABEL_POINTS)
    return max(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] for text in texts) / 72


def file_stems(kind: str, report: Report, methods: Sequence[MetricMethod]) -> list[str]:
    stems: list[str] = []
    for method in methods:
        in_every_variant = len(method.same_in) + 1 == len(report.variants) > 1
        variant = "" if in_every_variant else method.variant[:60]
        metric = "" if method.metric == "rest" else method.metric[:40]
        words = re.findall(r"[a-z0-9]+", f"{metric} {method.hub[:60]} {method.origin} {variant}".lower())
        stem = "_".join(["figure", kind, *words])
        stems.append(f"{stem}-{len(stems)}" if stem in stems else stem)
    return stems


def describe_origin(report: Report, method: MetricMethod) -> str:
    """Origin, coverage and settings, for a caption."""
    if method.origin == MEASURED:
        origin = "Measured by this program"
        trained = report.manifest.ground_truth
        accuracies = trained.label if trained else "the run's ground truth"
    elif report.scored_elsewhere:
        origin, accuracies = "Replayed from scores computed elsewhere", "the run's ground truth"
    else:
        records = "the ReST authors' stable ranks" if method.metric == "rest" else "its authors' scores"
        origin, accuracies = f"Replayed from {records}", "Shao et al., ECCV 2022"
    models = span(method.rows.groupby("target")["model"].nunique())
    targets = f"{len(method.targets)} of {len(report.targets)} targets"
    coverage = f"{models} of {report.hub_size(method.hub)} models, {targets}"
    variant = "" if method.metric == "rest" else method.variant  # ReST's settings have columns of their own
    sentences = [
        f"{origin}: hub {method.hub}, {coverage}",
        variant,
        describe_settings(method.rows),
        f"Accuracies: {accuracies}.",
    ]
    return ". ".join(filter(None, sentences))


def save_figure(
    draw: Callable[[Figure, Report, MetricMethod], str], report: Report, method: MetricMethod, stem: Path
) -> str:
    """Let `draw` fill and size a figure and say what it shows. Returns a line for the terminal."""
    from matplotlib import style
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]):
        figure = Figure(layout="constrained")
        FigureCanvasAgg(figure)
        try:
            caption = f"{draw(figure, report, method)} {describe_origin(report, method)}"
        except NotDrawableError as error:
            return f"{stem.name} was not drawn: {error}"
        _add_caption(figure, caption)
        figure.savefig(stem.with_suffix(".png"), dpi=150, metadata={"Software": None})
        # The layout is settled, and finding it again would cost as much as drawing.
        figure.set_layout_engine("none")
        figure.savefig(
            stem.with_suffix(".pdf"), metadata={"CreationDate": None, "Creator": None, "Producer": None}
        )
    return f"{stem.name}.png and .pdf: {caption}"


def _add_caption(figure: Figure, caption: str) -> None:
    width, height = figure.get_size_inches()
    letters = int(len(caption) * (width - 0.3) / text_inches([caption]))
    while text_inches(lines := textwrap.wrap(caption, letters)) > width - 0.3:
        letters -= 2
    figure.set_size_inches(width, height + 0.13 * len(lines) + 0.1)
    figure.supxlabel("\n".join(lines), x=0.1 / width, ha="left", fontsize=LABEL_POINTS, color="0.2")
