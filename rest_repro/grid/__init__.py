"""Hydra's experiments: a grid of hubs, targets, variants and seeds, whose cells go through the stages."""

from rest_repro.grid._config import Config
from rest_repro.grid._jobs import finish_shards, finish_sweep, key_of, run_job
from rest_repro.grid._saving import OPTIONS
from rest_repro.grid._sweep_jobs import SweepJob, recorded, sweeping
