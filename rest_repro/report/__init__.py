"""Formats results as terminal text, tables, figures and HTML. The statistics come from `analysis`."""

from rest_repro.report._formats import frame_as_text
from rest_repro.report._write import FIGURES, TABLES, write_report

__all__ = ["FIGURES", "TABLES", "frame_as_text", "write_report"]
