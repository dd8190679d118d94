"""From a query's scores to the chance that each fact is true."""

import torch
from torch import Tensor

from refactor_kg.data.answers import AnswerIndex
from refactor_kg.data.fact_table import FactTable, Queries

_SAMPLED_FACTS = 20_000


class GapEstimator:
    """The chance that a query lacks an answer, judged by how many its role's queries have.

    With k answers known, it is the share of the role's queries with at least k that have more. So
    a second birthplace is unlikely, and a fourth child isn't.
    """

    def __init__(self, facts: FactTable, known: AnswerIndex) -> None:
        self._facts, self._known = facts, known
        self._counts: dict[tuple[int, int], Tensor] = {}

    def __call__(self, queries: Queries) -> Tensor:
        num_known = self._known.count(queries).tolist()
        roles = zip(queries.relation.tolist(), queries.position.tolist(), strict=True)
        return torch.tensor([self._chance(*pair) for pair in zip(roles, num_known, strict=True)])

    def _chance(self, role: tuple[int, int], num_known: int) -> float:
        if not num_known:
            return 1.0  # Whoever asks presumes an answer.
        if role not in self._counts:
            facts = (self._facts.relation == role[0]).nonzero().flatten()
            slots = self._facts.ptr[facts[:: 1 + len(facts) // _SAMPLED_FACTS]] + role[1]
            self._counts[role] = self._known.count(self._facts.queries(slots)).float()
        counts = self._counts[role]  # Per fact, so a query with k answers is in it k times.
        more, as_many = (
            (1 / counts[counts > num_known]).sum(),
            (1 / counts[counts >= num_known]).sum(),
        )
        return float((more + 0.5) / (as_many + 1))
