"""Scores against accuracies: agreement, the free baselines and the audits."""
