"""Write a whole result folder: the data, then every table, figure and page that follows from it."""

from pathlib import Path

from rest_repro.report import write_report
from rest_repro.report._html import ranking_page
from rest_repro.results import Results, result_folder


def publish(results: Results, folder: Path) -> str:
    """Returns the tables as text for the terminal."""
    experiment = results.manifest["experiment"]
    with result_folder(results, folder) as staging:
        if "verdict" in results.manifest:
            (staging / "report.html").write_text(
                ranking_page(results), encoding="utf-8", errors="backslashreplace"
            )
        return write_report(results, staging) if experiment["tables"] or experiment["figures"] else ""
