"""Rankings, notes and gaps as plain text."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd
from rich.cells import cell_len

from rest_repro._records import MEASURED
from rest_repro.report._standings import readable, score_table, standings
from rest_repro.results import Results

_WIDTH = 110
_MOST_NAMED = 10


def describe_ranking(results: Results) -> str:
    """The answer of `rank`."""
    manifest = results.manifest
    (hub,) = manifest["hubs"]
    sections = [
        f"Models for {manifest['targets'][0]}, best first ({MEASURED})",
        _aligned(readable(standings(results), results, hub)),
        "\n".join(_wrapped(sentence) for sentence in manifest["verdict"]["sentences"]),
        describe_notes(results),
        describe_gaps(results),
    ]
    return "\n\n".join(filter(None, sections))


def describe_scores(results: Results) -> str:
    """A ranking for each measured hub, target and variant of a run."""
    sections = []
    measured = results.scores[results.scores["origin"] == MEASURED]
    for (hub, target, variant), scores in measured.groupby(["hub", "target", "variant"], sort=False):
        seeds = scores["seed"].nunique()
        details = ", ".join(filter(None, [variant, MEASURED, f"mean of {seeds} seeds" if seeds > 1 else ""]))
        table = readable(score_table(scores, scores["metric"].iloc[0]), results, hub)
        sections.append(f"Hub {hub} on {target}, best first ({details})\n{_aligned(table)}")
    return "\n\n".join(sections)


def describe_sweep(results: Results) -> str:
    """For each hub and target, one table of the first metric's scores, with a row for each job."""
    sections = []
    measured = results.scores[results.scores["origin"] == MEASURED]
    for (hub, target), scores in measured.groupby(["hub", "target"], sort=False):
        metric = scores["metric"].iloc[0]
        scores = scores[scores["metric"] == metric]
        table = scores.pivot_table(index=["variant", "seed"], columns="model", values="score", sort=False)
        table = table.rename(columns=results.manifest["hubs"][hub]["models"]).map("{:.3f}".format)
        title = f"{results.manifest['metrics'][metric]['label']} of hub {hub} on {target} ({MEASURED})"
        sections.append(f"{title}\n{_aligned(table.reset_index().astype(str))}")
    return "\n\n".join(sections)


def describe_truth(results: Results) -> str:
    """The accuracies, if the run made them itself."""
    if "ground_truth" not in results.manifest:
        return ""
    table = results.ground_truth.pivot_table(index="target", columns="model", values="accuracy", sort=False)
    title = f"Ground truth in percent: {results.manifest['ground_truth']['label']} ({MEASURED})"
    return f"{title}\n{_aligned(table.map('{:.1f}'.format).reset_index())}"


def describe_notes(results: Results) -> str:
    skipped = [
        f"Skipped {name}: {reason}"
        for names in results.manifest["skipped_images"].values()
        for name, reason in names.items()
    ]
    if len(skipped) > _MOST_NAMED:
        skipped[_MOST_NAMED:] = [f"Skipped {len(skipped) - _MOST_NAMED} more, all named in manifest.json."]
    return _bullets("Notes", [*results.manifest["notes"], *skipped])


def describe_gaps(results: Results) -> str:
    """What was not measured and how to supply it, with one line for each cause."""
    by_reason: dict[str, list[dict[str, str]]] = defaultdict(list)
    for gap in results.manifest["not_measured"]:
        by_reason[gap["reason"]].append(gap)
    lines = []
    for reason, gaps in by_reason.items():
        what, hubs, targets = (
            list(dict.fromkeys(gap[key] for gap in gaps)) for key in ("what", "hub", "target")
        )
        where = f" of hub {', '.join(hubs)}" if len(results.manifest["hubs"]) > 1 else ""
        if len(results.manifest["targets"]) > 1:
            where += (
                " on every target" if targets == results.manifest["targets"] else f" on {', '.join(targets)}"
            )
        lines.append(f"{', '.join(what)}{where}: {reason}")
    return _bullets("Not measured", lines)


def _bullets(title: str, lines: Iterable[str]) -> str:
    items = [_wrapped(line, "- ", "  ") for line in lines]
    return "\n".join([f"{title}:", *items]) if items else ""


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    # Paths and model names stay whole, so that they can be copied.
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _aligned(table: pd.DataFrame) -> str:
    columns = []
    for name in table:
        cells = [name, *table[name]]
        width = max(map(cell_len, cells))
        pads = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append(
            [
                cell + pad if name in ("Model", "variant", "target") else pad + cell
                for cell, pad in zip(cells, pads, strict=True)
            ]
        )
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
