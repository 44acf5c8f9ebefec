"""Scores against accuracies: agreement, the free baselines and the audits."""

from rest_repro.analysis._join import Facts, join_ground_truth
from rest_repro.analysis._replay import published_rows

__all__ = ["Facts", "join_ground_truth", "published_rows"]
