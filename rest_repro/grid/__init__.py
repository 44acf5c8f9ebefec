"""Hydra's experiments: a grid of hubs, targets, variants and seeds, whose cells go through the stages."""

from rest_repro.grid._config import Config
from rest_repro.grid._jobs import finish_sweep, run_job
from rest_repro.grid._saving import OPTIONS
