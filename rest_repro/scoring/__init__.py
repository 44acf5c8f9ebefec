"""From embeddings to scores and a verdict: measure each model alone, then compare across the hub."""

from rest_repro.scoring._compare import shown_to_be_behind
from rest_repro.scoring._needs import roles_of, why_not
from rest_repro.scoring._score import RIDGE, HubScores, measure_hub, score_hub
from rest_repro.scoring._verdict import judge
