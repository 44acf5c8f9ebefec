"""Transferability metrics as plain array functions. A higher score means a better model to fine-tune.

`features` is (N, D), with a row x_n for each image: the input of the model's classifier. `logits` is (N, K):
its output. `labels` holds the N labels y_n, of any dtype, in C classes. No input is modified; one
that cannot be used raises a `ValueError` with the cause, and a score that says little has a `ScoreWarning`.

`rest`, `etran`, `ncti`, `sfda_com` and `triangles_prior` compare models with each other, so they take the
whole hub of M models.

In the formulas, class c has N_c rows with mean m_c. S_T, S_W and S_B are the total, within-class and
between-class covariances, shrink(S, l) = (1 - l) S + l I trace(S) / D, and minmax scales the hub to 0..1.

Only the names in `__all__` are promised to users. The others here serve the rest of this package.
"""

from rest_repro.metrics._calibration import calibration
from rest_repro.metrics._checks import as_array, check_matrix
from rest_repro.metrics._closed_triangles import closed_triangles
from rest_repro.metrics._estimate import CrossValidation, cross_validate, fold_widening, learning_curve
from rest_repro.metrics._etran import etran, etran_cls, etran_energy
from rest_repro.metrics._figure import LEVEL, Figure, figure_of, interval, kish_size, quantile
from rest_repro.metrics._gbc import gbc
from rest_repro.metrics._head import PENALTIES, HeadFit, Ridge, fit_head, fold_numbers
from rest_repro.metrics._hscore import hscore, hscore_shrinkage
from rest_repro.metrics._hub import require_several
from rest_repro.metrics._knn import knn
from rest_repro.metrics._lead import lead
from rest_repro.metrics._leep import leep
from rest_repro.metrics._logme import logme
from rest_repro.metrics._measures import Measure, measure_for, other_accuracy, truth_measure
from rest_repro.metrics._nce import nce
from rest_repro.metrics._ncti import ncti
from rest_repro.metrics._nleep import nleep
from rest_repro.metrics._pactran import pactran
from rest_repro.metrics._parc import parc
from rest_repro.metrics._plugin import metric
from rest_repro.metrics._rankme import rankme
from rest_repro.metrics._resolve import resolve_metrics
from rest_repro.metrics._rest import REST_COLUMNS, rest, rest_grid, stable_rank, standardised_components
from rest_repro.metrics._ridge import ridge
from rest_repro.metrics._sfda import sfda
from rest_repro.metrics._sfda_com import sfda_com
from rest_repro.metrics._table import METRICS
from rest_repro.metrics._targets import check_supervised
from rest_repro.metrics._transrate import transrate
from rest_repro.metrics._triangles_prior import triangles_prior
from rest_repro.metrics._version import BUILT_IN_VERSION, code_version

__all__ = [
    "closed_triangles",
    "etran",
    "etran_cls",
    "etran_energy",
    "gbc",
    "hscore",
    "hscore_shrinkage",
    "knn",
    "lead",
    "leep",
    "logme",
    "nce",
    "ncti",
    "nleep",
    "pactran",
    "parc",
    "rankme",
    "rest",
    "ridge",
    "sfda",
    "sfda_com",
    "stable_rank",
    "transrate",
    "triangles_prior",
]
