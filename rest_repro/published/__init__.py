"""Published accuracies, scores and printed tables (see CREDITS.md), and the reader of a user's accuracies."""

from rest_repro.published._ground_truth import read_ground_truth
from rest_repro.published._matching import match_ground_truth, on_other_targets
from rest_repro.published._numbers import (
    TARGET_LABELS,
    authors_stable_ranks,
    baseline_scores,
    finetune_accuracy,
    hub_accuracy,
    is_published,
    timm_accuracies,
)
from rest_repro.published._references import METHOD_LABELS, REFERENCES, references_about, reported
