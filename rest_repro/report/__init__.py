"""Formats results as terminal text, tables, figures and HTML. The statistics come from `analysis`."""

from rest_repro.report._figures import FIGURES
from rest_repro.report._html import ranking_fragment
from rest_repro.report._json import ranking_as_dict
from rest_repro.report._licence import describe_left_out, describe_licence
from rest_repro.report._recommendation import describe_model
from rest_repro.report._standings import standings
from rest_repro.report._terminal import describe_lines, describe_ranking, describe_results
from rest_repro.report._verdict import record_without_advice, verdict_record
from rest_repro.report._write import TABLES, publish, write_report
