"""Internal. Turns the content of a result folder into tables and figures."""

from rest_repro.report._write import FIGURES, TABLES, write_report

__all__ = ["FIGURES", "TABLES", "write_report"]
