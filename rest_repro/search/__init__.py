"""Find a model among many within a budget: race them on growing samples, and rank the finalists."""

from rest_repro.search._candidates import Limits, catalogue_specs, limits_of, with_sizes
from rest_repro.search._prospects import prospects_of
from rest_repro.search._search import describe_search, first_candidates, search
