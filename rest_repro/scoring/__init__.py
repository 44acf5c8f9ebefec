"""The score and judge stages: measure each model alone, compare across the hub, and reach a verdict."""

from rest_repro.scoring._compare import Comparison
from rest_repro.scoring._estimates import Estimates, estimate, measure_of
from rest_repro.scoring._fits import HeadProblem
from rest_repro.scoring._judge import Outcome, Verdict, judge
from rest_repro.scoring._labelled import Findings
from rest_repro.scoring._needs import check_hub_size, check_measure, refusals_of, roles_for, roles_of, why_not
from rest_repro.scoring._score import BY_ESTIMATE, RIDGE, TRIANGLES_PRIOR, Scores, measure, score
