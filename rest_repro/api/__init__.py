"""The library's front door: `rank` and `embed`, and the objects that they return."""

from rest_repro.api._embed import embed
from rest_repro.api._plan import Plan
from rest_repro.api._rank import rank
from rest_repro.api._ranking import Ranking
