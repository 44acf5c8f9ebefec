"""Hydra's experiments: a grid of hubs, targets, variants and seeds, whose cells go through the stages."""

from rest_repro.grid._config import Config
from rest_repro.grid._jobs import finish_shards, finish_sweep, run_job
from rest_repro.grid._keys import check_key, check_sweep, key_of
from rest_repro.grid._output import new_sweep_folder, run_folder
from rest_repro.grid._resolve import as_it_runs
from rest_repro.grid._sweep_jobs import SweepJob, recorded, sweeping
