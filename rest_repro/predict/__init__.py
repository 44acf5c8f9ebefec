"""Predictions of a saved model: `load_model`, and `rest-predict`."""

from rest_repro.predict._load import load_model
