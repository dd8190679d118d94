"""The scorer interface, the one training loop, ranking and calibration."""

from refactor_kg.training.loop import Trainable
from refactor_kg.training.method import Method
from refactor_kg.training.negative_sampling import filtered_loss
from refactor_kg.training.ranking import rank_answers, score_blocks
from refactor_kg.training.records import History, Plan, Split, deadline_after
from refactor_kg.training.resumable_batches import passes, whole_passes
from refactor_kg.training.scorer import Reasons, Scorer
from refactor_kg.training.sharing import own_share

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
    "own_share",
    "passes",
    "rank_answers",
    "score_blocks",
    "whole_passes",
]
