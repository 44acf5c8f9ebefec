"""A ranking as one HTML page that needs no other file and runs no script."""

from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from rest_repro._records import MEASURED, REPORTED
from rest_repro.analysis import Analysis
from rest_repro.inputs import counted
from rest_repro.report._components import component_rows
from rest_repro.report._confusion import confusion_matrix
from rest_repro.report._gaps import gap_lines
from rest_repro.report._opening import answer_of, next_steps, other_sentences
from rest_repro.report._plots import cost_plots, first_round, learning_curve
from rest_repro.report._search import dropped_lines
from rest_repro.report._standings import capitalised, order_of, report_columns, standings
from rest_repro.report._trained import trained_table
from rest_repro.results import Manifest, Results, VerdictRecord

_ROLES = {
    "target": "ReST, your images",
    "source": "ReST, source images",
    "data": "The metrics other than ReST",
    "unlabelled": "Further images for the label-free metrics",
}


def ranking_page(results: Results, verdict: VerdictRecord) -> str:
    manifest = results.record
    (hub,), table = manifest.hubs, standings(results, verdict)
    labels = {model: manifest.hubs[hub].models[model] for model in table["model"]}
    cards = [(label, manifest.models[hub][model]) for model, label in labels.items()]
    estimate = verdict.estimates.get(verdict.recommended or "")
    agreement = Analysis(results).agreement
    of_reading = manifest.reading.notes if manifest.reading else []  # they have their own section
    return _template("page").render(
        _summary(table, manifest, verdict),
        steps=next_steps(manifest, verdict, in_python=False),
        notes=[note for note in _notes(manifest, verdict) if note not in of_reading],
        plots=cost_plots(table, manifest, verdict),
        estimate=estimate,
        curve=learning_curve(estimate),
        first_round=first_round(manifest),
        dropped=dropped_lines(manifest, verbose=True),
        agreement=agreement[agreement["origin"] != REPORTED].to_dict("records"),
        matrix=manifest.mistakes and confusion_matrix(manifest.mistakes),
        settings=results.scores[results.scores["origin"] == MEASURED].iloc[0].to_dict(),
        components=component_rows(results.components[results.components["origin"] == MEASURED], labels),
        cards=[(label, card) for label, card in cards if card.penultimate],
        samples={_ROLES[role]: names for role, names in (manifest.images or {}).items()},
    )


def ranking_fragment(results: Results, verdict: VerdictRecord) -> str:
    """The page's opening, ranking and notes, for a notebook."""
    manifest = results.record
    return _template("summary").render(
        _summary(standings(results, verdict), manifest, verdict),
        steps=next_steps(manifest, verdict, in_python=True),
        notes=_notes(manifest, verdict),
    )


def _summary(table: pd.DataFrame, manifest: Manifest, verdict: VerdictRecord) -> dict[str, Any]:
    """What the page and the notebook both show."""
    answer = answer_of(manifest, verdict)
    columns, other_columns = report_columns(table, manifest, verdict)
    # A metric that could not run does not bear on a ranking by the estimate.
    metrics = {one.label for one in manifest.metrics.values()} if manifest.is_estimate(verdict.metric) else ()
    metric_gaps = [gap for gap in manifest.not_measured if gap.what in metrics]
    gaps = [gap for gap in manifest.not_measured if gap.what not in metrics]
    return {
        "manifest": manifest,
        "verdict": verdict,
        "answer": answer,
        "sentences": other_sentences(manifest, verdict, answer),
        "order": order_of(manifest, verdict),
        "columns": columns,
        "other_columns": other_columns,
        "recommended_rows": list(table["model"] == verdict.recommended),
        "trained": trained_table(manifest),
        "gaps": gap_lines(replace(manifest, not_measured=gaps)),
        "metric_gaps": gap_lines(replace(manifest, not_measured=metric_gaps)),
    }


def _notes(manifest: Manifest, verdict: VerdictRecord) -> list[str]:
    return [note for note in manifest.notes if note not in verdict.asides]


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
    environment.filters.update(
        counted=counted,
        capitalised=capitalised,
        number="{:,}".format,
        three_digits=partial(np.format_float_positional, precision=3, fractional=False, trim="-"),
    )
    return environment.get_template(name)
