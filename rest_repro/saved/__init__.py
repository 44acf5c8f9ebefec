"""The model folder that `--save-model` writes, and the opening of one. Importing this does not import torch."""

from rest_repro.saved._manifest import MODEL_FOLDER
from rest_repro.saved._model import SavedModel, TrainedModel
from rest_repro.saved._open import open_model
