"""Opening a model file of any kind."""

import os

import torch

from refactor_kg.io.files import as_path
from refactor_kg.persistence import model_file
from refactor_kg.persistence.contents import RECOMMENDER
from refactor_kg.tasks.link_prediction import predictor
from refactor_kg.tasks.recommend import recommender


def load(
    path: str | os.PathLike[str], device: str | torch.device = "cpu"
) -> predictor.LinkPredictor | recommender.Recommender:
    """Open a model that `save` wrote.

    Args:
        path: The model file.
        device: Where the model will compute.

    Returns:
        A `LinkPredictor` or a `Recommender`, whichever was saved.

    Example:
        >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
        >>> model.save("model.rkg")
        >>> rk.load("model.rkg")
        LinkPredictor('hybrid', KnowledgeGraph(facts=2, entities=3, relations=1))
    """
    is_recommender = model_file.kind_of(as_path(path)) == RECOMMENDER
    return (recommender if is_recommender else predictor).load(path, device)
