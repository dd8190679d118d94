"""The scorer interface, and the one loop that trains it."""

from refactor_kg.training.clock import Clock
from refactor_kg.training.history import History, Training
from refactor_kg.training.loop import Trainable
from refactor_kg.training.plan import Plan
from refactor_kg.training.resumable_batches import ResumableBatches
from refactor_kg.training.run import Run
from refactor_kg.training.scorer import Scorer

__all__ = [
    "Clock",
    "History",
    "Plan",
    "ResumableBatches",
    "Run",
    "Scorer",
    "Trainable",
    "Training",
]
