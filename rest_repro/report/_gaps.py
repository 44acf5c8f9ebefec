"""What was not measured and how to supply it, with one line for each cause."""

from collections import defaultdict
from collections.abc import Iterator

from rest_repro.inputs import some
from rest_repro.results import Gap, Manifest

_MOST_APART = 3  # models that failed alike


def gap_lines(manifest: Manifest) -> list[str]:
    by_cause: dict[str, list[Gap]] = defaultdict(list)
    for gap in manifest.not_measured:
        by_cause[gap.cause or gap.reason].append(gap)
    return [line for gaps in by_cause.values() for line in _lines(gaps, manifest)]


def _lines(gaps: list[Gap], manifest: Manifest) -> Iterator[str]:
    names = list(dict.fromkeys(gap.model for gap in gaps if gap.model))
    if len(names) > _MOST_APART:
        yield f"{len(names):,} models ({some(names)}){_where(gaps, manifest)}. The first: {gaps[0].reason}"
        return
    for reason in dict.fromkeys(gap.reason for gap in gaps):
        alike = [gap for gap in gaps if gap.reason == reason]
        yield f"{', '.join(dict.fromkeys(gap.what for gap in alike))}{_where(alike, manifest)}: {reason}"


def _where(gaps: list[Gap], manifest: Manifest) -> str:
    hubs, targets = (list(dict.fromkeys(getattr(gap, key) for gap in gaps)) for key in ("hub", "target"))
    where = f" of hub {', '.join(hubs)}" if len(manifest.hubs) > 1 else ""
    if len(manifest.targets) > 1:
        where += " on every target" if targets == manifest.targets else f" on {', '.join(targets)}"
    return where
