"""Write a whole result folder: the data, then every table, figure and page that follows from it."""

from pathlib import Path

from rest_repro.report._html import ranking_page
from rest_repro.report._write import write_report
from rest_repro.results import Results, manifest_of, result_folder


def publish(results: Results, folder: Path) -> str:
    """Returns the tables as text for the terminal."""
    manifest = manifest_of(results)
    with result_folder(results, folder) as staging:
        if manifest.verdict:
            page = ranking_page(results, manifest.verdict)
            (staging / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")
        return (
            write_report(results, staging)
            if manifest.experiment.tables or manifest.experiment.figures
            else ""
        )
