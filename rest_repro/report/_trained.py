"""Fine-tuned models beside their linear heads, as a table."""

import pandas as pd

from rest_repro.results import Manifest


def trained_table(manifest: Manifest) -> pd.DataFrame | None:
    trained = manifest.trained
    if not trained or not trained.candidates:
        return None
    (hub,) = manifest.hubs.values()
    rows = [
        (
            hub.models.get(one.model, one.model),
            "fine-tuned" if one.finetuned else "linear head",
            *("-" if value is None else trained.text(value) for value in (one.validation, one.test)),
        )
        for one in trained.candidates
    ]
    return pd.DataFrame(rows, columns=["Model", "Trained", "Validation", f"Test {trained.measure}"])
