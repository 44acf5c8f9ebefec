"""Hydra's configuration files, installed as `rest_repro.conf`."""
