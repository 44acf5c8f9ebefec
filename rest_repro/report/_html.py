"""A ranking as one HTML page that needs no other file and runs no script."""

import math
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import jinja2
import pandas as pd

from rest_repro._records import MEASURED, REPORTED
from rest_repro.analysis import Analysis, rest_z_scores
from rest_repro.report._gaps import gap_lines
from rest_repro.report._search import dropped_lines
from rest_repro.report._standings import order_of, readable, standings
from rest_repro.report._trained import trained_table
from rest_repro.results import Manifest, Results, VerdictRecord

_ROLES = {
    "target": "ReST, your images",
    "source": "ReST, source images",
    "data": "The other metrics",
    "unlabelled": "Further images for the label-free metrics",
}
# The plot's drawing area, in SVG units. It is drawn here because importing matplotlib would take a third of
# a warm run.
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 384, 16, 232


@dataclass(frozen=True)
class _Plot:
    x_title: str
    y_title: str
    points: list[tuple[float, float, str, str]]  # x, y, place, model
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    line: list[tuple[float, float]]  # the Pareto front


def ranking_page(results: Results, verdict: VerdictRecord) -> str:
    manifest = results.record
    (hub,) = manifest.hubs
    table = standings(results, verdict)
    text = readable(table, manifest, hub, verdict)
    labels = dict(zip(table["model"], text.iloc[:, 1], strict=True))
    estimate = verdict.estimates.get(verdict.recommended or table["model"].iloc[0])
    cost_plots, curve = _plots(table, text, manifest, verdict)
    cards = [(label, manifest.models[hub][model]) for model, label in labels.items()]
    by_estimate = manifest.is_estimate(verdict.metric)
    brief = readable(table, manifest, hub, verdict, verbose=False)
    agreement = Analysis(results).agreement
    return _template("page").render(
        manifest=manifest,
        table=brief if by_estimate else text,
        every_score=text.drop(columns=brief.columns[2:]) if by_estimate else None,
        trained=trained_table(manifest),
        gaps=gap_lines(manifest),
        estimate=estimate,
        chosen=labels[verdict.recommended or table["model"].iloc[0]],
        curve=curve,
        first_round=_first_round(manifest),
        dropped=dropped_lines(manifest, verbose=True),
        settings=results.scores[results.scores["origin"] == MEASURED].iloc[0].to_dict(),
        order=order_of(manifest, verdict),
        plots=cost_plots,
        area={"left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM},
        components=_components(results.components[results.components["origin"] == MEASURED], labels),
        cards=[(label, card) for label, card in cards if card.penultimate],
        agreement=agreement[agreement["origin"] != REPORTED].to_dict("records"),
        samples={_ROLES[role]: names for role, names in (manifest.images or {}).items()},
    )


def ranking_fragment(results: Results, verdict: VerdictRecord) -> str:
    """The table, the verdict and the notes, for a notebook."""
    manifest = results.record
    (hub,) = manifest.hubs
    return _template("summary").render(
        manifest=manifest,
        table=readable(standings(results, verdict), manifest, hub, verdict),
        trained=trained_table(manifest),
        gaps=gap_lines(manifest),
    )


@cache
def _template(name: str) -> jinja2.Template:
    def source(name: str) -> str:
        return (files("rest_repro.report") / f"{name}.html.jinja").read_text(encoding="utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)


def _components(components: pd.DataFrame, labels: dict[str, str]) -> list[tuple[str, list[tuple[str, str]]]]:
    """For each model, its four z-scores and the raw stable ranks behind them."""
    if components.empty:
        return []
    rows, z_scores = components.set_index("model"), rest_z_scores(components)
    listed = []
    for model in (model for model in labels if model in rows.index):
        row, values = rows.loc[model], z_scores.loc[model]
        raw = [_raw(row[f"weight_{layer}"]) for layer in ("penultimate", "classifier")]
        for layer in ("penultimate", "classifier"):
            raw.append(" → ".join(filter(None, [_raw(row[f"source_{layer}"]), _raw(row[f"target_{layer}"])])))
        listed.append(
            (
                labels[model],
                [(f"{z:+.2f}" if text else "-", text) for z, text in zip(values, raw, strict=True)],
            )
        )
    return listed


def _raw(stable_rank: float) -> str:
    return "" if pd.isna(stable_rank) else f"{stable_rank:.2f}"


def _plots(
    table: pd.DataFrame, text: pd.DataFrame, manifest: Manifest, verdict: VerdictRecord
) -> tuple[list[_Plot], _Plot | None]:
    """The estimate, or else the ranking metric, against each cost; and the learning curve."""
    (models,), estimates, names = manifest.models.values(), verdict.estimates, table["model"]
    if estimates:
        title = next(iter(estimates.values())).measure.capitalize()
        heights = names.map({name: estimate.value for name, estimate in estimates.items()})
    else:
        title, heights = manifest.metrics[verdict.metric].label, table[verdict.metric]
    dots = pd.DataFrame({"place": text.iloc[:, 0], "label": text.iloc[:, 1], "score": heights})
    costs = {
        "Milliseconds for one image at a time": pd.to_numeric(
            names.map(lambda name: models[name].latency_ms)
        ),
        "Parameters (millions)": table["parameters"] / 1e6,
    }
    plots = [_plot(cost, title, dots.assign(cost=values)) for cost, values in costs.items()]
    points = estimates[verdict.recommended].curve if verdict.recommended in estimates else []
    curve = pd.DataFrame(points, columns=["cost", "score"]).assign(
        place="", label=[f"{images:,} images: {value:.3g}" for images, value in points]
    )
    learning = _plot("Labelled images", title, curve) if len(points) > 1 else None
    if learning:
        learning = replace(learning, line=[one[:2] for one in learning.points])
    return [plot for plot in plots if plot], learning


def _first_round(manifest: Manifest) -> _Plot | None:
    """The one round in which every candidate of a search saw the same images."""
    if not (search := manifest.search):
        return None
    entrants = [one for one in search.entrants if one.scores]
    dots = [(place, one.name, one.scores[0], one.batched_ms) for place, one in enumerate(entrants, 1)]
    table = pd.DataFrame(dots, columns=["place", "label", "score", "cost"])
    return _plot("Milliseconds per image, in batches", search.metric.capitalize(), table)


def _plot(x_title: str, y_title: str, dots: pd.DataFrame) -> _Plot | None:
    shown = dots.dropna(subset=["cost", "score"])
    if shown.empty:
        return None
    x_ticks, y_ticks = _ticks(0, shown["cost"].max()), _ticks(shown["score"].min(), shown["score"].max())

    def x(value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (value - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    rising = shown.sort_values(["cost", "score"], ascending=[True, False])
    frontier = rising[rising["score"] == rising["score"].cummax()]
    return _Plot(
        x_title,
        y_title,
        [(x(row.cost), y(row.score), row.place, row.label) for row in shown[::-1].itertuples()],
        [(x(tick), f"{tick:.4g}") for tick in x_ticks],
        [(y(tick), f"{tick:.4g}") for tick in y_ticks],
        [(x(row.cost), y(row.score)) for row in frontier.itertuples()],
    )


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose the range."""
    if math.isclose(low, high, rel_tol=1e-6):
        low, high = low - 1, high + 1
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 5.001)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
