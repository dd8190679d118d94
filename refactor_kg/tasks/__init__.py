"""What users call by name."""

from refactor_kg.tasks.link_prediction.evaluation import Evaluation
from refactor_kg.tasks.link_prediction.predictor import LinkPredictor
from refactor_kg.tasks.loading import load
from refactor_kg.tasks.recommend.recommender import Recommender

__all__ = ["Evaluation", "LinkPredictor", "Recommender", "load"]
