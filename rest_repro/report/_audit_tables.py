"""The audit's tables: how methods compare, and how that depends on one model, target or setting."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import pandas as pd

from rest_repro import analysis
from rest_repro.analysis import Comparison, Method, Record, RestMethod, SweptMethod
from rest_repro.report._audit_rows import (
    audit_notes,
    cells_of,
    comparison_section,
    coverage_cell,
    coverage_sections,
    is_partial,
    label,
    method_sections,
    rows_or_reason,
    subject,
)
from rest_repro.report._report import Report
from rest_repro.report._table import Cell, Column, Row, Section, Table, value_cell

_TAU, _REGRET = Column("tau_w", "Tau", "z.3f"), Column("regret", "Regret", "z.2f")
_LEFT_OUT = [
    _TAU,
    Column("tau_w_change", "Change", "+z.3f"),
    _REGRET,
    Column("regret_change", "Change", "+z.2f"),
]
_MEANS_NOTE = (
    "Tau: weighted Kendall tau between score and accuracy. Regret: the points of accuracy lost by taking the "
    "top-ranked model. Both are means over targets and seeds."
)
_INTERVALS_NOTE = (
    "Intervals are Student's t, clipped to the measure's range. The one over targets shows the variation "
    "between targets, and the one over seeds that between samples of the same images. A dash means that "
    "there is only one value, or that no score depends on the seed. With few values the intervals are rough, "
    "above all for regret, which is skewed; a width of zero only means that those values were equal. No "
    "interval accounts for the choice of models."
)
_MOST_RIVALS = 3  # of the metrics in focus by default; the CSV file has every pair
_WEIGHTS = {
    "run": "This run's",
    "paper_cnn": "Paper's, CNNs",
    "paper_transformers": "Paper's, transformers",
    "paper_zero_shot": "Paper's, zero-shot",
    "in_sample": "Best in sample",
    "held_out": "Leave one target out",
}


def _with_intervals(sign: str = "") -> Iterator[Column]:
    for name, title, form, _ in (_TAU, _REGRET):
        yield Column(name, title, sign + form)
        for over in ("targets", "seeds"):
            yield Column(f"{name}_{over}", f"95%, {over}", form, is_interval=True)


def _with_range(mean: Column) -> list[Column]:
    return [mean, *(Column(f"{mean.name}_{end}", end.title(), mean.form) for end in ("lowest", "highest"))]


def summary_table(report: Report) -> Table:
    means, sections = list(_with_intervals()), []
    for section, methods in coverage_sections(report):
        for method in analysis.best_first(list(methods)):
            partial = is_partial(report, section, method)
            cells = cells_of(method.agreement().with_intervals(), means, partial=partial)
            cells += [coverage_cell(method), value_cell(len(method.targets))]
            section.rows.append(Row(methods[method], method.keys, cells))
        if not any(is_partial(report, section, method) for method in methods):
            section.mark_best(means.index(_TAU))
            section.mark_best(means.index(_REGRET), lowest=True)
        sections.append(section)
    return Table(
        "Metrics beside the baselines that cost nothing",
        "Method",
        [*means, Column("models", "Models"), Column("targets", "Targets")],
        rows_or_reason(report, sections),
        [_MEANS_NOTE, _INTERVALS_NOTE, *audit_notes(report, sections), *report.baseline_notes()],
    )


def paired_table(report: Report) -> Table:
    columns = [*_with_intervals("+"), Column("won", "Won"), Column("lost", "Lost")]

    def differences(
        comparison: Comparison, pairs: Iterable[tuple[Method, Method]], summary: str = ""
    ) -> Section:
        section = comparison_section(report, comparison, summary)
        for method, rival in pairs:
            if record := analysis.paired_difference(method, rival):
                partial = any(is_partial(report, section, one) for one in (method, rival))
                cells = cells_of(record, columns, partial=partial)
                minus = {f"minus_{key}": value for key, value in rival.keys.items()}
                keys = method.keys | minus | {"models": str(record["models"])}
                section.rows.append(Row(label(report, comparison, method), keys, cells))
        return section

    sections, every_pair = [], []
    for comparison in report.comparisons:
        for name in (*(report.choice.focus or report.focus[:_MOST_RIVALS]), analysis.FIXED_RANKING):
            if rival := next((method for method in comparison.methods if method.metric == name), None):
                pairs = [(method, rival) for method in comparison.methods if method is not rival]
                sections.append(differences(comparison, pairs, f"minus {label(report, comparison, rival)}"))
        every_pair.append(differences(comparison, combinations(comparison.methods, 2)))
    notes = [
        "Each difference is taken target by target and seed by seed, on the models that both methods cover. "
        "A higher tau and a lower regret are better. Won and Lost count targets, by tau.",
        "A difference whose interval contains 0 is not significant. There is no correction for multiple "
        "comparisons, so about one interval in twenty excludes 0 by chance. table_paired_all.csv has every "
        "pair.",
        _MEANS_NOTE,
        _INTERVALS_NOTE,
        *audit_notes(report, sections),
    ]
    sections = rows_or_reason(report, sections, "two methods")
    in_full = Table("", "", columns, every_pair)
    return Table("Paired differences", "Method", columns, sections, notes, in_full=in_full)


def tuning_table(report: Report) -> Table:
    has_rest = any(isinstance(method, RestMethod) for _, method in report.tunable)
    has_sweep = any(isinstance(method, SweptMethod) for _, method in report.tunable)
    weights = [Column("alpha", "Alpha"), Column("gamma", "Gamma")] if has_rest else []
    settings = [Column("setting", "Setting")] if has_sweep else []
    means, sections = list(_with_intervals()), []
    for section, method in method_sections(report, report.tunable):
        for record in method.tuning():
            cells = [_range_cell(record.get(column.name)) for column in weights]
            cells += [
                Cell(text, text) if (text := record.get(column.name)) else Cell() for column in settings
            ]
            keys = method.keys | {name: record[name] for name in ("weights", "target")}
            cells += cells_of(record, means, partial=is_partial(report, section, method))
            section.rows.append(Row(_tuning_label(report, record), keys, cells))
        sections.append(section)
    of_rest = (
        "Tuning takes the best mean tau in steps of 0.01, and the middle of a plateau. Without images only "
        "alpha is tuned. The best in sample is chosen on the targets that judge it, as the paper's values "
        "were on the paper's targets, so it is optimistic."
    )
    of_sweep = (
        "A swept metric takes the setting with the best mean tau, or the first of a tie. The best in sample "
        "is chosen on the targets that judge it, so it is optimistic."
    )
    notes = [
        *([of_rest] if has_rest else []),
        *([of_sweep] if has_sweep else []),
        "Leave one target out: each target is judged with the values that are best on the others, so it "
        "needs two targets. Its folds share their data, so its interval is too narrow if anything.",
        _MEANS_NOTE,
        _INTERVALS_NOTE,
        *audit_notes(report, sections, only_focus=True),
    ]
    tuned = "alpha and gamma" if has_rest and not has_sweep else "its settings"
    return Table(
        f"{subject(report, report.tunable)} with {tuned} tuned in and out of sample",
        "Weights" if has_rest else "Choice",
        [*weights, *settings, *means],
        rows_or_reason(report, sections, "ReST's components, or a sweep over a metric's settings"),
        notes if sections else [],
    )


def _tuning_label(report: Report, record: Record) -> str:
    if record["target"]:
        return f"  {report.target_label(record['target'])} left out"
    label = _WEIGHTS[record["weights"]]
    return f"{label} (this run)" if record.get("used_by_run") else label


def leave_out_table(report: Report) -> Table:
    ranges = [*_with_range(_TAU), *_with_range(_REGRET)]
    sections, in_full = [], []
    for section, methods in coverage_sections(report):
        labels = report.model_labels(section.keys["hub"])
        for method, title in methods.items():
            if len(left_out := analysis.leave_one_model_out(method)):
                record = method.agreement().means | analysis.leave_out_range(left_out)
                model = record["most_influential"]
                cells = cells_of(record, ranges, partial=is_partial(report, section, method))
                cells.append(Cell(labels[model], model) if model else Cell())
                section.rows.append(Row(title, method.keys, cells))
                rows = list(_left_out_rows(report, section, method, left_out))
                in_full.append(Section("", section.keys, rows))
        sections.append(section)
    notes = [
        "The value for the whole hub, then its range when one model is left out. table_leave_out_all.csv "
        "has the value without each model.",
        *_left_out_notes([method for comparison in report.comparisons for method in comparison.methods]),
        _MEANS_NOTE,
        *audit_notes(report, sections),
    ]
    return Table(
        "With one model left out",
        "Method",
        [*ranges, Column("most_influential", "Tau moves most without")],
        rows_or_reason(report, sections, "three models with an accuracy"),
        notes,
        in_full=Table("", "", _LEFT_OUT, in_full),
    )


def each_left_out_table(report: Report) -> Table:
    sections = []
    for section, method in method_sections(report, report.studied):
        if len(left_out := analysis.leave_one_model_out(method)):
            whole = cells_of(method.agreement().means, _LEFT_OUT, partial=is_partial(report, section, method))
            section.rows.append(Row("None", method.keys | {"without": ""}, whole))
            section.rows += _left_out_rows(report, section, method, left_out)
            sections.append(section)
    notes = _left_out_notes([method for _, method in report.studied])
    return Table(
        f"{subject(report, report.studied)} with one model left out",
        "Model left out",
        _LEFT_OUT,
        rows_or_reason(report, sections, "its scores for three models with an accuracy"),
        [*notes, _MEANS_NOTE, *audit_notes(report, sections, only_focus=True)],
    )


def _left_out_notes(methods: list[Method]) -> list[str]:
    notes = {
        True: "ReST is standardised again over the models that remain.",
        False: "Methods without stored components keep their scores. That is exact where models are scored "
        "alone, and an approximation for those that compare across the hub, as ETran, NCTI, SFDA-com and "
        "the fixed ranking do.",
    }
    kinds = {isinstance(method, RestMethod) for method in methods}
    return [
        "Regret is against the best of the models that remain.",
        *(notes[kind] for kind in notes if kind in kinds),
    ]


def stability_table(report: Report) -> Table:
    numbers = [
        Column("tau_targets", "Tau, targets", _TAU.form),
        Column("tau_seeds", "Tau, seeds", _TAU.form),
        Column("winners", "Winners"),
    ]
    sections = []
    for section, methods in coverage_sections(report, baselines=False):
        labels, first = report.model_labels(section.keys["hub"]), next(iter(methods))
        rows = [("Ground truth", {"metric": "ground_truth"}, analysis.stability(first, of_accuracies=True))]
        for method, title in methods.items() if first.metric in report.metrics else ():
            rows.append((title, method.keys, analysis.stability(method)))
        for title, keys, record in rows:
            if record:
                model, wins = record["usual_winner"], record["wins"]
                winner = Cell(labels[model], model) if model else Cell("a tie")
                share = Cell(f"{wins} of {len(first.targets)}", wins)
                section.rows.append(Row(title, keys, [*cells_of(record, numbers), winner, share]))
        sections.append(section)
    notes = [
        "Tau, targets: the mean Kendall tau between a method's rankings on two targets. At 1 it gives every "
        "target the same ranking; the ground truth shows how much a perfect metric would vary. Tau, seeds: "
        "the same between two seeds on one target. Where the two are alike, the variation is sampling noise.",
        "Winners: how many models rank first, without a tie, on some target, by the mean score over "
        "seeds. Rankings in which all models tie, and models that are missing on some target, are ignored.",
        *audit_notes(report, sections),
    ]
    return Table(
        "How far a ranking changes from target to target",
        "Ranking by",
        [*numbers, Column("usual_winner", "Usual winner"), Column("wins", "Its wins")],
        rows_or_reason(report, sections, "two targets"),
        notes,
    )


def _left_out_rows(report: Report, section: Section, method: Method, left_out: pd.DataFrame) -> Iterator[Row]:
    labels, partial = report.model_labels(section.keys["hub"]), is_partial(report, section, method)
    for model, record in left_out.to_dict("index").items():
        cells = cells_of(record, _LEFT_OUT, partial=partial)
        yield Row(labels[model], method.keys | {"without": model}, cells)


def _range_cell(values: list[float] | None) -> Cell:
    if not values:
        return Cell()
    low, high = min(values), max(values)
    return value_cell(low, "g") if low == high else Cell(f"{low:g}-{high:g}")
