"""How the weights of `models.pretrained` are made."""

from refactor_kg.pretraining.episodes import public_graphs
from refactor_kg.pretraining.loop import Pretraining, pretrain

__all__ = ["Pretraining", "pretrain", "public_graphs"]
