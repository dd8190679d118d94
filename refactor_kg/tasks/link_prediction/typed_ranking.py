"""Ranking in which types narrow the candidates."""

import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import Ranker
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph.type_ban import TypeBan

PROTOCOL = "Entities of a type that never fills the slot are left out; such an answer ranks last."


class TypedRanker:
    def __init__(self, scorer: Ranker, ban: TypeBan) -> None:
        self.scorer, self.ban = scorer, ban
        self.num_entities, self.queries_at_once = scorer.num_entities, scorer.queries_at_once

    @property
    def device(self) -> torch.device:
        return self.scorer.device

    def __call__(self, queries: Queries) -> Tensor:
        scores = self.scorer(queries)
        # Ranking subtracts the answer's score, which -inf would turn into NaN.
        return self.ban.masked(queries, scores, torch.finfo(scores.dtype).min)
