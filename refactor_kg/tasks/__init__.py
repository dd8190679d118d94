"""What users call by name."""

from refactor_kg.tasks.evaluation import Evaluation
from refactor_kg.tasks.link_predictor import LinkPredictor
from refactor_kg.tasks.loading import load
from refactor_kg.tasks.recommender import Recommender

__all__ = ["Evaluation", "LinkPredictor", "Recommender", "load"]
