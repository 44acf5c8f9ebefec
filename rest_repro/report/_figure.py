"""What all figures share: style, size, file names, and the same bytes for the same results."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rest_repro.analysis import MetricMethod
from rest_repro.report._figure_words import describe_origin, part_of_hub
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
# Of a two-column paper. Few templates are narrower, so a figure that fills the width only grows.
COLUMN_INCHES, TEXT_INCHES = 3.25, 6.75
SMALL_POINTS, LABEL_POINTS = 7.5, 8
_STYLE = {
    # Both ship with matplotlib. The first matches a paper set in Times, and the second has more scripts.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": LABEL_POINTS,
    "axes.titlesize": LABEL_POINTS,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), SMALL_POINTS),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.major.pad", "ytick.major.pad"), 2.5),
    **dict.fromkeys(("xtick.major.width", "ytick.major.width"), 0.6),
    "figure.dpi": 200,
    "text.hinting": "no_hinting",  # text is then as wide in the PNG as in the PDF
    "text.parse_math": False,  # a name may hold dollar signs
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


class NotDrawableError(Exception):
    """The run lacks what this kind of figure shows."""


def text_inches(texts: Sequence[str], points: float = SMALL_POINTS) -> float:
    """The width of the widest line of these labels."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, lines = FontProperties(size=points), "\n".join(texts).split("\n")
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines) / 72


def fit_page(figure: Figure, least_width: float, height: float) -> None:
    """One column wide if that is enough, or else two. Wider only where labels would collide."""
    width = COLUMN_INCHES if least_width <= COLUMN_INCHES else max(TEXT_INCHES, least_width)
    figure.set_size_inches(width, height + (0.17 if figure.get_suptitle() else 0))


def settle_layout(figure: Figure) -> None:
    """Fix the axes where they are: finding the layout costs as much as drawing."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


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
        # Even without a caption, or its tau would pass for the whole hub's.
        if part := part_of_hub(report, method):
            figure.suptitle(part, x=0.99, ha="right", fontsize=LABEL_POINTS, style="italic")
        try:
            caption = f"{draw(figure, report, method)} {describe_origin(report, method)}"
        except NotDrawableError as error:
            return f"{stem.name} was not drawn: {error}"
        settle_layout(figure)
        if report.manifest.experiment.captions:
            page, others = _add_caption(figure, caption), " and .pdf"
        else:
            page, others = None, ", .pdf and .txt"
            stem.with_suffix(".txt").write_bytes(f"{caption}\n".encode("utf-8", "backslashreplace"))
        figure.savefig(stem.with_suffix(".png"), bbox_inches=page, metadata={"Software": None})
        undated = {"CreationDate": None, "Creator": None, "Producer": None}
        figure.savefig(stem.with_suffix(".pdf"), bbox_inches=page, metadata=undated)
    return f"{stem.name}.png{others}: {caption}"


def _add_caption(figure: Figure, caption: str) -> Bbox:
    """Below the figure, which so stays as it is without one. Returns the page that holds both, in inches."""
    from matplotlib.transforms import Bbox

    width, height = figure.get_size_inches()
    caption = " ".join(caption.split()).replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
    letters = int(len(caption) * (width - 0.2) / text_inches([caption]))
    while text_inches(lines := textwrap.wrap(caption, letters)) > width - 0.2:
        letters -= 2
    text = figure.text(
        0.06 / width, -0.05 / height, "\n".join(lines), va="top", fontsize=SMALL_POINTS, color="0.2"
    )
    return Bbox.from_extents(0, text.get_window_extent().y0 / figure.dpi - 0.06, width, height)
