"""Published accuracies, scores and printed tables (see CREDITS.md), and the reader of users' tables."""

from rest_repro.published._checkpoints import AUTHORS_HUB, proof_of, recorded_with_v2
from rest_repro.published._ground_truth import read_ground_truth
from rest_repro.published._matching import (
    by_own_names,
    listed,
    match_ground_truth,
    match_scores,
    on_other_targets,
    targets_called,
)
from rest_repro.published._numbers import (
    TARGET_LABELS,
    authors_stable_ranks,
    baseline_scores,
    finetune_accuracy,
    hub_accuracy,
    is_published,
    table_path,
)
from rest_repro.published._references import (
    CITATIONS,
    HUB_TITLES,
    METHOD_LABELS,
    REFERENCES,
    references_about,
    reported,
)
from rest_repro.published._scores import ScoreTable, read_scores
from rest_repro.published._sheet import open_sheet
