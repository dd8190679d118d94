"""Opening a model file of any kind."""

import os

import torch

from refactor_kg.data.files import as_path
from refactor_kg.tasks import link_predictor, model_file, recommender


def load(
    path: str | os.PathLike[str], device: str | torch.device = "cpu"
) -> link_predictor.LinkPredictor | recommender.Recommender:
    """Open a model that `save` wrote."""
    is_recommender = model_file.kind_of(as_path(path)) == model_file.RECOMMENDER
    return (recommender if is_recommender else link_predictor).load(path, device)
