"""One run, from a `Study` to `Results`. `rank` and Hydra differ only in how they build the study."""

from rest_repro.run._config import Config
from rest_repro.run._jobs import finish_sweep, run_job
from rest_repro.run._plan import describe_downloads, make_plan
from rest_repro.run._run import embed_study, run_study
from rest_repro.run._saving import OPTIONS
from rest_repro.run._study import Hub, Study
