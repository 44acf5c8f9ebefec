"""The rows that a paper's table could hold, and which of them it takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rest_repro import published
from rest_repro._records import ORIGINS, REPLAYED, REPORTED
from rest_repro.analysis import Provenance
from rest_repro.metrics import METRICS
from rest_repro.report._agreement_tables import Means, agreement_sections, printed_means_alone
from rest_repro.report._report import Report
from rest_repro.report._table import Cell


@dataclass(frozen=True, eq=False)
class MethodRow:
    """One method's numbers from one pipeline on one hub."""

    provenance: Provenance
    metric: str
    variant: str
    label: str
    cells: list[Cell]  # one for each of the means asked for
    is_baseline: bool
    records: tuple[str, ...]  # those that a replay is computed from
    models: tuple[int, ...]  # how many its taus cover, on each target that has one. Papers do not say
    is_partial: bool  # some tau is over a part of the hub

    @property
    def pipeline(self) -> tuple[Provenance, tuple[str, ...]]:
        """Only rows that agree in this compete for the best value."""
        return self.provenance, self.records


class PaperRows(NamedTuple):
    main: list[MethodRow]
    other: list[MethodRow]


def paper_rows(report: Report, means: Means) -> PaperRows:
    """Chosen rows are all in the main table. A tau over a part of its hub never is."""
    rows = list(_every_row(report, means))
    main = [row for row in rows if not row.is_partial]
    if report.choice.rows:
        hubs = list(report.manifest.hubs)
        main.sort(key=lambda row: (hubs.index(row.provenance.hub), _chosen_place(report, row)))
    else:
        by_hub = (_one_for_each_method(report, hub, main) for hub in report.manifest.hubs)
        main = next(filter(None, by_hub), [])
    return PaperRows(main, [row for row in rows if row not in main])


def _every_row(report: Report, means: Means) -> Iterator[MethodRow]:
    sections = list(agreement_sections(report, report.agreement, means, exact=False))
    if (overall := ("tau_w", report.targets)) in means:
        sections += printed_means_alone(report, len(means), means.index(overall))
    ours = report.agreement[report.agreement["origin"] != REPORTED]
    behind = dict(iter(ours.groupby(["hub", "origin", "metric", "variant"])))
    for section in sections:
        hub, origin, _ = provenance = Provenance(**section.keys)
        for row in section.rows:
            metric, variant = row.keys["metric"], row.keys["variant"]
            own = behind.get((hub, origin, metric, variant), ours[:0])
            is_baseline = origin != REPORTED and metric not in report.metrics
            if origin == REPORTED or len(own):
                yield MethodRow(
                    provenance,
                    metric,
                    variant,
                    row.label,
                    row.cells,
                    is_baseline,
                    records=() if is_baseline else tuple(own["reference"].unique()),
                    models=tuple(own.groupby("target")["models"].min()),
                    is_partial=report.coverage.is_partial(hub, origin, metric, own["target"]),
                )


def _chosen_place(report: Report, row: MethodRow) -> tuple[int, int]:
    hub, origin, reference = row.provenance
    return report.choice.position(hub, origin, row.metric, reference) or 0, -ORIGINS.index(origin)


def _one_for_each_method(report: Report, hub: str, rows: list[MethodRow]) -> list[MethodRow]:
    """In the order of the first printed table. The built-in metrics follow, and then the user's."""
    rows = [row for row in rows if row.provenance.hub == hub and not row.is_baseline]
    printed = report.choice.reported("tau", hub)
    first = next(
        (name for name in report.manifest.experiment.references if name in set(printed["reference"])), ""
    )
    title = published.REFERENCES[first].title if first else None

    own = [row for row in rows if row.provenance.origin == report.coverage.own_origin]
    whole = (report.hub_size(hub),) * len(report.targets)
    by_preference = [
        *(row for row in own if row.models == whole),
        *(row for row in rows if row.provenance.reference == title),
        *own,
        *(row for row in rows if row.provenance.origin == REPLAYED and row.models == whole),
    ]
    taken: dict[tuple[str, str], MethodRow] = {}
    for row in by_preference:
        taken.setdefault((row.metric, row.variant), row)

    order = list(printed.loc[printed["reference"] == first, "metric"])
    order += sorted(report.metrics, key=lambda name: name not in METRICS)
    order += [row.metric for row in rows]
    return sorted(taken.values(), key=lambda row: order.index(row.metric))
