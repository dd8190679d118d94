"""How far to trust a model: its rank of withheld facts, beside that of ranking by popularity."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import rank_answers
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries, offsets
from refactor_kg.graph.graph_index import GraphIndex

_STANDARD_ERRORS = 3  # Two are too few: the model is the best of several on these very questions.


class Popularity:
    """Scores an entity by how often it fills the role that is asked for."""

    device, queries_at_once = torch.device("cpu"), 2**12

    def __init__(self, graph_index: GraphIndex) -> None:
        graph, self.first_role = graph_index.adjacency, offsets(graph_index.arity)
        self.num_entities = graph.num_entities
        self.counts = graph.role_matrix(np.diff(graph.group_ptr).astype(np.float32)).T.tocsr()

    def __call__(self, queries: Queries) -> Tensor:
        role = self.first_role[queries.relation] + queries.position
        return torch.from_numpy(self.counts[role.numpy()].toarray())


class Validation(NamedTuple):
    """A model's result on facts that it didn't see.

    Attributes:
        mrr: The model's mean reciprocal rank.
        baseline_mrr: That of ranking entities by how often they fill the role that is asked for.
        num_queries: How many questions both answered.

    Example:
        >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
        >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
        >>> model = rk.LinkPredictor().fit(facts, adapt=False)
        >>> print(model.validation)
        Validation MRR ..., against ... for ranking by popularity ...
    """

    mrr: float
    baseline_mrr: float
    num_queries: int

    @classmethod
    def of(cls, mrr: float, graph: GraphIndex, queries: Queries, known: AnswerIndex) -> Validation:
        baseline = rank_answers(Popularity(graph), queries, known).reciprocal().mean()
        return cls(mrr, float(baseline), len(queries))

    @property
    def beats_popularity(self) -> bool:
        """By more than chance. A reciprocal rank varies at most as a coin with its mean does."""
        error = math.sqrt(self.mrr * (1 - self.mrr) / self.num_queries)
        return self.mrr - self.baseline_mrr > _STANDARD_ERRORS * error

    def __str__(self) -> str:
        figures = (
            f"Validation MRR {self.mrr:.3f}, against {self.baseline_mrr:.3f} for ranking by "
            f"popularity ({self.num_queries:,} withheld questions)."
        )
        if self.beats_popularity:
            return figures
        return (
            f"{figures} The difference may be chance: these questions don't show that the model "
            "knows more than which entities are common, so treat the answers as guesses."
        )
