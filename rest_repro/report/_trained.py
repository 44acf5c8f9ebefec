"""Fine-tuned models beside their linear heads, as a table."""

import pandas as pd

from rest_repro.results import Manifest, Trained


def trained_table(trained: Trained, manifest: Manifest) -> pd.DataFrame:
    """Has no rows where nothing was fine-tuned."""
    (hub,) = manifest.hubs.values()
    rows = [
        (
            hub.models[one.model],
            "fine-tuned" if one.finetuned else "linear head",
            *("-" if value is None else trained.text(value) for value in (one.validation, one.test)),
        )
        for one in trained.candidates
    ]
    return pd.DataFrame(rows, columns=["Model", "Trained", "Validation", "Test"])
