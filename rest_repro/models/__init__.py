"""Turns a model's name into a network that gives features and logits.

`parse_models` reads names, `locate` finds the files and `load` builds the network. Only the last needs torch,
unless `locate` has to rehearse a model before it downloads the weights.
"""

from rest_repro.models._catalog import is_published, library_version
from rest_repro.models._downloads import describe_downloads
from rest_repro.models._entries import Entry, entries, entry_of, promise_of
from rest_repro.models._facts import architecture_key, imagenet_accuracy, load_for_timing, parameter_count
from rest_repro.models._licence import catalogue_licence
from rest_repro.models._load import load
from rest_repro.models._locate import download_sizes, licence_of, licences_of, locate
from rest_repro.models._network import Network
from rest_repro.models._parse import hub_entries, parse_models
from rest_repro.models._spec import ModelSpec, Weights, model_of
from rest_repro.models._terms import Terms, commercial_use, terms_of
