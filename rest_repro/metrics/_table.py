"""The table of metrics by name. Adding one is a file with its function and a line here."""

from rest_repro._records import Metric
from rest_repro.metrics._adapters import built_in
from rest_repro.metrics._closed_triangles import FEWEST_IMAGES, closed_triangles
from rest_repro.metrics._etran import combine_etran, etran_cls, etran_energy, measure_etran
from rest_repro.metrics._gbc import gbc
from rest_repro.metrics._hscore import hscore, hscore_shrinkage
from rest_repro.metrics._knn import knn
from rest_repro.metrics._lead import lead
from rest_repro.metrics._leep import leep
from rest_repro.metrics._logme import logme
from rest_repro.metrics._nce import nce
from rest_repro.metrics._ncti import combine_ncti, measure_ncti
from rest_repro.metrics._nleep import nleep
from rest_repro.metrics._pactran import pactran
from rest_repro.metrics._parc import parc
from rest_repro.metrics._rankme import rankme
from rest_repro.metrics._rest import combine_rest, measure_rest
from rest_repro.metrics._ridge import combine_ridge, ridge_losses
from rest_repro.metrics._sfda import sfda
from rest_repro.metrics._sfda_com import combine_sfda_com, measure_sfda_com
from rest_repro.metrics._targets import TASKS
from rest_repro.metrics._transrate import transrate
from rest_repro.metrics._triangles_prior import LABEL, combine_triangles_prior, measure_triangles_prior

LEAD_CAVEAT = "LEAD's code and constants are unpublished: this is one reading of its paper, not the authors'."
SFDA_COM_CAVEAT = "SFDA-com rates a model within an ensemble. No code was found, so some choices are ours."
_REST_STEPS = measure_rest, combine_rest
_REST_OPTIONS = frozenset({"alpha", "gamma", "shift"})

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        Metric(
            "rest",
            "ReST",
            frozenset({"weights", "source"}),
            *_REST_STEPS,
            code=_REST_STEPS,
            options=_REST_OPTIONS,
        ),
        built_in("leep", "LEEP", leep),
        built_in("nce", "NCE", nce),
        built_in("nleep", "NLEEP", nleep, slow=True),
        built_in("logme", "LogME", logme, tasks=TASKS),
        built_in("sfda", "SFDA", sfda),
        built_in("pactran", "PACTran", pactran, slow=True),
        built_in("rankme", "RankMe", rankme),
        built_in("etran_energy", "ETran (energy)", etran_energy),
        built_in("etran_cls", "ETran (classification)", etran_cls),
        built_in("etran", "ETran", measure_etran, combine_etran),
        built_in("lead", "LEAD (reading)", lead, caveat=LEAD_CAVEAT, slow=True),
        built_in("hscore", "H-score", hscore),
        built_in("hscore_shrinkage", "Shrinkage H-score", hscore_shrinkage),
        built_in("transrate", "TransRate", transrate),
        built_in("gbc", "GBC", gbc),
        built_in("parc", "PARC", parc),
        built_in("ncti", "NCTI", measure_ncti, combine_ncti),
        built_in("knn", "k-NN", knn, tasks=TASKS),
        built_in(
            "sfda_com", "SFDA-com", measure_sfda_com, combine_sfda_com, caveat=SFDA_COM_CAVEAT, slow=True
        ),
        built_in("ridge", "Ridge", ridge_losses, combine_ridge, tasks=TASKS, slow=True),
        built_in("closed_triangles", "Closed triangles", closed_triangles, fewest_images=FEWEST_IMAGES),
        built_in(
            "triangles_prior",
            LABEL,
            measure_triangles_prior,
            combine_triangles_prior,
            fewest_images=FEWEST_IMAGES,
        ),
    )
}
GROUPS = {"core": ("rest", "leep", "logme", "sfda"), "all": tuple(METRICS)}
