"""What users call by name."""

from refactor_kg.tasks.evaluation import Evaluation
from refactor_kg.tasks.link_predictor import LinkPredictor, load

__all__ = ["Evaluation", "LinkPredictor", "load"]
