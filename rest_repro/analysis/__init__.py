"""Scores against accuracies: agreement, the free baselines and the audits. No other package computes a tau.

A run calls `published_rows` and `join_ground_truth`. The rest are the statistics that `report` formats:
`Analysis` sorts a run's results into `Comparison`s of `Method`s, on which the audits work.
"""

from rest_repro.analysis._agreement import Record
from rest_repro.analysis._analysis import Analysis, Comparison, Provenance
from rest_repro.analysis._audits import (
    best_first,
    by_coverage,
    leave_one_model_out,
    leave_out_range,
    paired_difference,
    stability,
)
from rest_repro.analysis._baselines import FIXED_RANKING, SFDA_ACCURACIES, gap_notes
from rest_repro.analysis._choices import Choice
from rest_repro.analysis._coverage import Coverage
from rest_repro.analysis._gains import Gain, gains
from rest_repro.analysis._join import CardOf, Elsewhere, join_ground_truth
from rest_repro.analysis._means import Mean, mean_agreement, mean_scores, mean_seconds, select_ensemble
from rest_repro.analysis._methods import Method, MetricMethod
from rest_repro.analysis._printed import PRINT_TOLERANCE, beside_print
from rest_repro.analysis._replay import published_rows
from rest_repro.analysis._rest import WEIGHT_STEPS, RestMethod, best_weights, rest_z_scores
from rest_repro.analysis._sweeps import SweptMethod, settings_in, unswept
