"""The facts to train on, and those withheld to judge the result."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import FactTable, Queries

_VALIDATION_QUERIES = 2000
_ENTITIES_OF_A_FULL_SAMPLE, LEAST_SHARE = 100_000, 0.1
ENTITIES_PER_SECOND = 250  # Of a time limit.


def affordable_queries(usual: int, num_entities: int, seconds: float = math.inf) -> int:
    """Each query scores every entity, so a sample of them shrinks if there are very many, or many
    for the time limit."""
    share = min(_ENTITIES_OF_A_FULL_SAMPLE, ENTITIES_PER_SECOND * seconds) / num_entities
    return round(usual * min(1, max(LEAST_SHARE, share)))


@dataclass(frozen=True)
class Split:
    train: FactTable
    valid: FactTable
    final: FactTable  # What the trained model reasons over: `train`, plus `valid` if withheld.
    asked: Tensor | None = None  # A mask over `train`: the facts to pose as questions, if not all.
    seconds: float = field(default=math.inf, kw_only=True)  # The time for all of training.

    @classmethod
    def of_all(cls, facts: FactTable) -> Split:
        return cls(facts, facts[torch.arange(0)], facts)

    def validation(self, generator: torch.Generator) -> tuple[Queries, AnswerIndex]:
        """A sample of the validation queries, and the facts to filter their rankings by."""
        count = affordable_queries(
            _VALIDATION_QUERIES, int(self.final.member.max()) + 1, self.seconds
        )
        slots = torch.randperm(len(self.valid.member), generator=generator)[:count]
        return self.valid.queries(slots), AnswerIndex(FactTable.cat([self.train, self.valid]))
