"""How well scores rank the models: by target, by measure, and against print."""

from collections.abc import Iterator

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, REPLAYED, REPORTED
from rest_repro.analysis._baselines import CHANCE
from rest_repro.report._run import Block, Run
from rest_repro.report._table import ABSENT, FEWER, Cell, Row, Section, Table, mark_places, number_cell

# Papers print three decimals, so a smaller difference may be rounding.
_TOLERANCE = 0.001
_MEASURES = {
    "rel_at_1": "Rel@1",
    "rel_at_3": "Rel@3",
    "pearson": "Pearson",
    "pearson_w": "Weighted Pearson",
    "tau": "Kendall",
    "tau_w": "Weighted Kendall",
    "regret": "Regret",
}
_REGRET_NOTE = (
    "Regret: the points of accuracy lost by taking the top-ranked model, against the best of those ranked. "
    "A tie for first place gives the mean."
)


def agreement_table(run: Run) -> Table:
    agreement = run.agreement
    # Regret gets a column unless it has a table of its own.
    regret = [] if "regret" in run.experiment.get("tables", ()) else ["regret"]
    sections = [*_by_target(run, agreement, ["tau_w", *regret]), *_printed_means(run, len(regret))]
    sections.sort(key=lambda section: list(run.hubs).index(section.keys["hub"]))
    return Table(
        "Weighted Kendall tau between score and accuracy",
        "Method",
        [*run.target_columns.items(), ("mean", "Mean"), *[("mean_regret", "Regret")] * len(regret)],
        sections,
        [
            *([_REGRET_NOTE] if regret and len(agreement) else []),
            *_legend(run, agreement, sections),
            *_wrong_means(run),
            *run.reference_notes(),
            *run.notes(agreement),
        ],
    )


def regret_table(run: Run) -> Table:
    agreement = run.agreement[run.agreement["origin"] != REPORTED]
    sections = list(_by_target(run, agreement, ["regret"]))
    columns = [*run.target_columns.items(), ("mean", "Mean")]
    notes = [_REGRET_NOTE, *_legend(run, agreement, sections), *run.notes(agreement)]
    return Table("Regret in points of accuracy (lower is better)", "Method", columns, sections, notes)


def _by_target(run: Run, agreement: pd.DataFrame, measures: list[str]) -> Iterator[Section]:
    """The first measure on each target, then the mean of each measure."""
    for block, rows in run.blocks(agreement):
        section = _section(run, block, block.heading, rows)
        counts = []
        for metric, variant, own in run.methods(block, rows) if len(rows) else ():
            slim = own[["target", "models", *measures]]  # filtering every column for each cell is slow
            by_target = [slim[slim["target"] == target] for target in run.targets]
            cells = [_cell(run, block, seeds, measures[0]) for seeds in by_target]
            means = [_mean(run, block, own, measure) for measure in measures]
            section.rows.append(_row(run, block, metric, variant, [*cells, *means]))
            own_counts = [_model_count(seeds) for seeds in by_target]
            counts.append([*own_counts, *[sum(own_counts)] * len(means)])
        _mark_columns(section, counts, [*measures[:1] * len(run.targets), *measures])
        yield section


def measures_table(run: Run) -> Table:
    agreement = run.agreement
    sections = []
    for target in run.targets:
        for block, rows in run.blocks(agreement[agreement["target"] == target]):
            section = _section(run, block, f"{run.target_label(target)}, {block.heading}", rows)
            section.keys["target"] = target
            counts = []
            for metric, variant, own in run.methods(block, rows) if len(rows) else ():
                cells = [_cell(run, block, own, measure) for measure in _MEASURES]
                if metric == CHANCE:  # it has no expected weighted Pearson, which is no tie
                    cells = [Cell() if cell.value is None else cell for cell in cells]
                section.rows.append(_row(run, block, metric, variant, cells))
                counts.append([_model_count(own)] * len(cells))
            _mark_columns(section, counts, list(_MEASURES))
            sections.append(section)
    notes = [
        "Rel@k: the best accuracy among the k top-scored models, over the best of all.",
        _REGRET_NOTE,
        *_legend(run, agreement, sections),
        *run.notes(agreement),
    ]
    return Table("Agreement between score and accuracy", "Method", list(_MEASURES.items()), sections, notes)


def differences_table(run: Run) -> Table:
    agreement = run.agreement[~run.is_baseline(run.agreement)]
    sections = []
    for block, ours in run.blocks(agreement[agreement["origin"] != REPORTED]):
        printed = agreement[(agreement["hub"] == block.hub) & (agreement["origin"] == REPORTED)]
        for reference, cells in printed.groupby("reference", sort=False):
            pairs = list(_beside_print(run, block, ours, cells))
            if pairs:
                differing = [row for row, difference in pairs if not abs(difference) <= _TOLERANCE]
                heading = f"{block.heading}, against {reference}"
                summary = f"{len(differing)} of {len(pairs)} differ"
                sections.append(Section(heading, block.keys | {"reference": reference}, differing, summary))
    if not sections:
        sections = [
            Section("Nothing to compare", {}, summary="no measured or replayed cell has a printed one")
        ]
    columns = [("ours", "Ours"), ("printed", "Printed"), ("difference", "Difference")]
    notes = [*_legend(run, agreement, sections), *run.notes(agreement)] if sections[0].keys else []
    return Table(f"Cells that differ from print by more than {_TOLERANCE}", "Cell", columns, sections, notes)


def _section(run: Run, block: Block, heading: str, rows: pd.DataFrame) -> Section:
    return Section(heading, block.keys, summary="" if len(rows) else run.why_unjudged(block.hub))


def _row(run: Run, block: Block, metric: str, variant: str, cells: list[Cell]) -> Row:
    return Row(run.method_label(metric, variant, block.origin), {"metric": metric, "variant": variant}, cells)


def _form(block: Block, measure: str = "tau_w") -> str:
    if measure == "regret":
        return ".2f"
    # A replay is exact, and its fourth decimal shows how it rounds to print.
    return ".4f" if block.origin == REPLAYED else ".3f"


def _model_count(seeds: pd.DataFrame) -> int:
    """How many models a cell rests on. Papers do not say, which counts as 0."""
    return int(min(seeds["models"].dropna(), default=0))


def _cell(run: Run, block: Block, seeds: pd.DataFrame, measure: str) -> Cell:
    # A paper may print only some measures. In our own rows a missing value is a tie.
    values = seeds[measure].dropna() if block.origin == REPORTED else seeds[measure]
    cell = number_cell(values, _form(block, measure))
    if cell.value is not None and 0 < (count := _model_count(seeds)) < len(run.models(block.hub)):
        cell.text += FEWER
        cell.remark = f"{count} of {len(run.models(block.hub))} models"
    return cell


def _mean(run: Run, block: Block, rows: pd.DataFrame, measure: str) -> Cell:
    if set(rows["target"]) != set(run.targets) or rows[measure].isna().any():
        return Cell()
    means = rows.groupby("seed", dropna=False)[measure].mean()
    if block.origin == REPORTED:
        # A printed mean comes from unrounded cells, so it is the better one wherever it fits them.
        means = pd.Series([_fitting_printed_mean(run, block, rows.iloc[0], means.iloc[0])])
    cell = number_cell(means, _form(block, measure))
    if 0 < _model_count(rows) < len(run.models(block.hub)):
        cell.text += FEWER
    return cell


def _mark_columns(section: Section, counts: list[list[int]], measures: list[str]) -> None:
    """Only the cells that rest on the most models compete."""
    for column, column_counts in enumerate(zip(*counts, strict=True)):
        cells = [(row.cells[column], count) for row, count in zip(section.rows, column_counts, strict=True)]
        most = max((count for cell, count in cells if cell.value is not None), default=0)
        mark_places([cell for cell, count in cells if count == most], lowest=measures[column] == "regret")


def _legend(run: Run, agreement: pd.DataFrame, sections: list[Section]) -> list[str]:
    texts = {cell.text for section in sections for row in section.rows for cell in row.cells}
    notes = run.accuracy_notes(agreement)
    if ABSENT in texts:
        notes.append(
            "A dash: no such value; manifest.json says what was not measured. A mean needs every cell."
        )
    if "tie" in texts:
        notes.append("tie: undefined, since all scores or all accuracies are equal (for at least one seed).")
    ours = agreement[agreement["origin"] != REPORTED].dropna(subset="models")
    for (hub, metric), rows in ours.groupby(["hub", "metric"], sort=False):
        if (count := rows["models"].min()) < len(run.models(hub)):
            label = run.method_label(metric, "", MEASURED)
            notes.append(
                f"{FEWER} {label} rests on as few as {count} of {hub}'s {len(run.models(hub))} models."
            )
    return notes + (run.baseline_notes() if run.is_baseline(agreement).any() else [])


def _fitting_printed_mean(run: Run, block: Block, cell: pd.Series, mean: float) -> float:
    for row in run.printed_means[block.hub].itertuples():
        same = (published.REFERENCES[row.reference].title, row.metric, row.variant)
        if same == (block.reference, cell["metric"], cell["variant"]):
            return row.printed_mean if abs(row.printed_mean - mean) <= _TOLERANCE else mean
    return mean


def _printed_means(run: Run, later_columns: int) -> Iterator[Section]:
    """The rows of which a paper gives the mean alone."""
    for hub, table in run.printed_means.items():
        for name, rows in table[table["mean"].isna()].groupby("reference", sort=False):
            block = Block(hub, REPORTED, published.REFERENCES[str(name)].title)
            section = Section(block.heading, block.keys)
            for row in rows.itertuples():
                mean = Cell(f"{row.printed_mean:g}", row.printed_mean)
                cells = [*(Cell() for _ in run.targets), mean, *(Cell() for _ in range(later_columns))]
                section.rows.append(_row(run, block, row.metric, row.variant, cells))
            yield section


def _wrong_means(run: Run) -> list[str]:
    notes = [
        f"{published.REFERENCES[row.reference].title} prints {row.printed_mean:.3f} as the mean of "
        f"{run.method_label(row.metric, row.variant, REPORTED)}, but its cells average {row.mean:.3f}."
        for table in run.printed_means.values()
        for row in table.itertuples()
        if abs(row.printed_mean - row.mean) > _TOLERANCE
    ]
    return list(dict.fromkeys(notes))


def _beside_print(
    run: Run, block: Block, ours: pd.DataFrame, printed: pd.DataFrame
) -> Iterator[tuple[Row, float]]:
    for metric, variant, own in run.methods(block, ours):
        theirs = printed[printed["metric"] == metric]
        if metric == "rest":
            theirs = theirs[theirs["alpha"].isin(own["alpha"]) & theirs["gamma"].isin(own["gamma"])]
        for target, value in zip(theirs["target"], theirs["tau_w"], strict=True):
            if target in set(own["target"]):
                seeds = own[own["target"] == target]
                difference = float(seeds["tau_w"].mean(skipna=False)) - value
                cells = [
                    _cell(run, block, seeds, "tau_w"),
                    Cell(f"{value:.3f}", value),
                    Cell() if pd.isna(difference) else Cell(f"{difference:+{_form(block)}}", difference),
                ]
                row = _row(run, block, metric, variant, cells)
                row.label += f", {run.target_label(target)}"
                row.keys["target"] = target
                yield row, difference
