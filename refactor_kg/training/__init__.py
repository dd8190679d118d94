"""The scorer interface, the one training loop, ranking and calibration."""

from refactor_kg.training.loop import Trainable, filtered_loss
from refactor_kg.training.method import Method
from refactor_kg.training.ranking import rank_answers, score_blocks
from refactor_kg.training.records import History, Plan, Split, deadline_after
from refactor_kg.training.scorer import Reasons, Scorer

__all__ = [
    "History",
    "Method",
    "Plan",
    "Reasons",
    "Scorer",
    "Split",
    "Trainable",
    "deadline_after",
    "filtered_loss",
    "rank_answers",
    "score_blocks",
]
