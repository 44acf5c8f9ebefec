"""A run's results: five tables and a typed manifest, and the folder that holds them."""

from rest_repro.results._folder import RESULT_FOLDER, read_results, result_folder
from rest_repro.results._manifest import (
    ESTIMATE,
    TO_LABEL,
    Baselines,
    Candidate,
    Entrant,
    Estimate,
    Experiment,
    Gap,
    GroundTruthRecord,
    HeldOutScore,
    HubRecord,
    Manifest,
    MetricRecord,
    OtherAccuracy,
    SampleRecord,
    Search,
    Trained,
    VerdictRecord,
)
from rest_repro.results._mistakes import Confusion, Example, LabelFigures, Mistakes
from rest_repro.results._predictions import label_lists, predicted, probabilities
from rest_repro.results._results import Results
from rest_repro.results._tables import TABLE_COLUMNS, make_table, read_table, unguard, write_csv
