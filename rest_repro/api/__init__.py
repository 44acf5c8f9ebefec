"""The library's front door: `rank` and `embed`, and the objects that they return."""

from rest_repro.api._embeddings import Embeddings, read_embeddings
from rest_repro.api._plan import Plan
from rest_repro.api._rank import embed, rank
from rest_repro.api._ranking import Ranking
