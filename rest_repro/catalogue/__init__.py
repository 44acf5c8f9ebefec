"""The pretrained encoders that a search may try: what each costs, and in which order to try them.

Works offline from a shipped table (CREDITS.md). Only the first latency estimate on a machine runs a network.
"""

from rest_repro.catalogue._latency import estimated_latency
from rest_repro.catalogue._limits import parse_duration, parse_latency, parse_parameters
from rest_repro.catalogue._listing import listing_as_dict, listing_as_text, only_named
from rest_repro.catalogue._prior import DEFAULT_BUDGET_SECONDS, candidates
from rest_repro.models import Entry, entry_of
