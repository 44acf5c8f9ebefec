"""Writes and opens the model folder of `--save-model`. Importing this does not import torch."""

from rest_repro.saved._manifest import MODEL_FOLDER
from rest_repro.saved._model import SavedModel, TrainedModel
from rest_repro.saved._onnx import OnnxError, require_onnx
from rest_repro.saved._open import open_model
from rest_repro.saved._write import check_savable, write_model
