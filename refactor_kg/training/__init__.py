"""The scorer interface, the one training loop, and ranking."""

from refactor_kg.training.loop import History, Split, deadline_after, train
from refactor_kg.training.ranking import rank_answers, score_blocks
from refactor_kg.training.scorer import Method, Plan, Scorer

__all__ = [
    "History",
    "Method",
    "Plan",
    "Scorer",
    "Split",
    "deadline_after",
    "rank_answers",
    "score_blocks",
    "train",
]
