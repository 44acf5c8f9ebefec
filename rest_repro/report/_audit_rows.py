"""The rows, sections and notes that the audit's tables share."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rest_repro._records import MEASURED, REPORTED
from rest_repro.analysis import Comparison, Method, MetricMethod, Record, by_coverage
from rest_repro.inputs import counted
from rest_repro.report._report import Report, heading
from rest_repro.report._table import FEWER, Cell, Column, Section, sign_notes, value_cell

_Metric = TypeVar("_Metric", bound=MetricMethod)


def cells_of(record: Record, columns: Sequence[Column], *, partial: bool = False) -> list[Cell]:
    """`partial` stars the means of a method that leaves out some of the models or targets."""
    cells = []
    for column in columns:
        cell = value_cell(record.get(column.name), column.form)
        if column.name == "tau_w":
            cell.mark_ties(record["ties"])
        if partial and isinstance(cell.value, float):
            cell.add_sign(FEWER, "partial coverage")
        cells.append(cell)
    return cells


def is_partial(report: Report, section: Section, method: Method) -> bool:
    """Whether the method leaves out models or targets that have accuracies, or the run a part of the hub."""
    hub = section.keys["hub"]
    return method.is_partial or report.coverage.is_partial(hub, method.origin, method.metric, method.targets)


def coverage_cell(method: Method) -> Cell:
    counts = [count for count in method.covers.sum(axis=1).tolist() if count]
    most = f"-{max(counts)}" if max(counts) > min(counts) else ""
    return Cell(f"{min(counts)}{most} of {method.covers.shape[1]}", min(counts))


def label(report: Report, comparison: Comparison, method: Method) -> str:
    """With the variant and the origin, where they are not the whole comparison's."""
    text = report.method_label(method.metric, "" if method.variant == comparison.variant else method.variant)
    return text if method.origin == comparison.provenance.origin else f"{text} ({method.origin})"


def comparison_section(report: Report, comparison: Comparison, summary: str = "") -> Section:
    hub, origin, _ = comparison.provenance
    title = ", ".join(filter(None, [heading(comparison.provenance), comparison.variant]))
    if len(comparison.targets) < len(report.targets):
        title += f", on {', '.join(map(report.target_label, comparison.targets))} only"
    # A baseline has no variant of its own, and is repeated beside each.
    return Section(title, {"hub": hub, "beside": f"{origin} {comparison.variant}".strip()}, summary=summary)


def method_sections(
    report: Report, methods: Sequence[tuple[Comparison, _Metric]]
) -> Iterator[tuple[Section, _Metric]]:
    """An empty section for each, which names the metric where the table's title cannot."""
    for comparison, method in methods:
        summary = f"the same for {', '.join(method.same_in)}" if method.same_in else ""
        section = comparison_section(report, comparison, summary)
        if method.variant != comparison.variant:
            section.heading += f", {method.variant}"
        if any(other.metric != method.metric for _, other in methods):
            section.heading = f"{report.method_label(method.metric)} on {section.heading}"
        yield section, method


def subject(report: Report, methods: Sequence[tuple[Comparison, MetricMethod]]) -> str:
    """The metric's label for a title, or "Each metric" where there are several."""
    metrics = {method.metric for _, method in methods} or set(report.focus)
    return report.method_label(metrics.pop()) if len(metrics) == 1 else "Each metric"


def coverage_sections(
    report: Report, *, baselines: bool = True
) -> Iterator[tuple[Section, dict[Method, str]]]:
    """An empty section for each group of methods that may be compared with each other, and their labels."""
    for comparison in report.comparisons:
        # Chance, the last baseline, gives a section to accuracies that no metric was judged by.
        methods = comparison.methods if baselines else comparison.metrics or comparison.baselines[-1:]
        for group in by_coverage(methods):
            count, seeds = len(group[0].targets), max(len(method.scores) for method in group)
            summary = counted(count, "target")
            if group[0].is_partial:
                summary = f"{FEWER} {coverage_cell(group[0]).text} models on {summary}, so not comparable"
            elif seeds > 1:
                summary += f", {seeds} seeds"
            labels = {method: label(report, comparison, method) for method in group}
            yield comparison_section(report, comparison, summary), labels


def rows_or_reason(report: Report, sections: list[Section], need: str = "") -> list[Section]:
    """The sections that have rows, or else one that says why there are none."""
    reasons = dict.fromkeys(map(report.why_no_agreement, report.manifest.hubs))
    summary = f"it needs {need}" if need and len(report.agreement) else "; ".join(reasons)
    filled = [section for section in sections if section.rows]
    return filled or [Section("Nothing to show", {}, summary=summary)]


def audit_notes(report: Report, sections: Sequence[Section], *, only_focus: bool = False) -> list[str]:
    """The signs that these sections use, then the origins, settings and caveats of their rows."""
    notes = sign_notes(
        sections,
        fewer="Judged only among the models and targets that the method covers: its regret ignores a better "
        "model that it cannot score.",
    )
    for comparison in [] if only_focus else report.comparisons:
        scored = {method.metric for method in comparison.metrics}
        absent = ", ".join(report.method_label(name) for name in report.metrics if name not in scored)
        if absent and comparison.variant and comparison.provenance.origin == MEASURED:
            title = comparison_section(report, comparison).heading
            notes.append(f"{title}: no scores from {absent}; manifest.json says why.")
    shown = [(section.keys["hub"], row.keys["metric"]) for section in sections for row in section.rows]
    ours = report.agreement[report.agreement["origin"] != REPORTED]
    used = ours[ours.set_index(["hub", "metric"]).index.isin(shown)]
    return [*notes, *report.accuracy_notes(used), *report.notes(used, explain_sd=False)]
