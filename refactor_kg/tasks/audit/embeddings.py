"""Quick embeddings. They see past the hubs at which walks stop, but they memorise."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.linalg import vecdot
from torch.nn.functional import softplus

from refactor_kg.facts import FactTable
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.nn.kge.factorization import FACTORIZATIONS
from refactor_kg.ops.walks.links import Starts, Steps
from refactor_kg.training import Plan, ResumableBatches, Trainable
from refactor_kg.training.negative_sampling import popular_entities, uniform_entities
from refactor_kg.training.optimizers import RowAdagrad, read_rows

_CHANNELS, _BATCH_SIZE, _NEGATIVES, _L2 = 64, 1024, 128, 0.05
_MOST_EPOCHS, MOST_QUERIES = 15, 4_000_000


class SampledComplEx(Trainable):
    """ComplEx summed over a query's links, with a softmax over negatives that a batch shares."""

    title, memorises = "embeddings", True

    def __init__(self, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        self.steps = Steps(graph.arity)
        self.entity = nn.Parameter(0.01 * torch.randn(self.num_entities, _CHANNELS))
        self.step = nn.Parameter(0.1 * torch.randn(self.steps.count, _CHANNELS))
        self.step.data[:, : _CHANNELS // 2] += 0.5  # Every step starts by seeking what is alike.

    def forward(self, queries: Queries) -> Tensor:
        starts = self._starts(queries)
        return self._wanted(starts, self.entity[starts.entity], len(queries)) @ self.entity.t()

    def plan(self, facts: FactTable) -> Plan:
        queries = min(_MOST_EPOCHS * len(facts.member), MOST_QUERIES)
        return Plan(max(_MOST_EPOCHS, math.ceil(queries / _BATCH_SIZE)), checks=0, cool_down=0.5)

    def optimizer(self) -> torch.optim.Optimizer:
        return RowAdagrad(self.parameters(), 1.0)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        size, generator = len(facts.member), batches.generator

        def one_pass() -> tuple[Tensor, ...]:
            return torch.randperm(size, generator=generator).split(_BATCH_SIZE)

        for slots in batches.passes(one_pass):
            wanted, answer, negatives = self._vectors(facts.queries(slots), facts, generator)
            lead = (wanted @ negatives.t()).logsumexp(1) - vecdot(wanted, answer)
            yield softplus(lead).sum() + _L2 * (wanted.square().sum() + answer.square().sum())

    @torch.no_grad()
    def clues(self, queries: Queries, generator: torch.Generator) -> Tensor:
        """`[queries, 3]`: the answer's score, its lead over the negatives, and its degree."""
        wanted, answer, negatives = self._vectors(queries, self.graph_index.facts, generator, 4)
        score, degree = vecdot(wanted, answer).cpu(), self.graph_index.adjacency.degree
        lead = score - (wanted @ negatives.t()).logsumexp(1).cpu()
        return torch.stack([score, lead, torch.from_numpy(degree)[queries.answer].log1p()], 1)

    def _vectors(
        self, queries: Queries, facts: FactTable, generator: torch.Generator, effort: int = 1
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Of the queries, their answers, and negatives: half uniform and half by frequency."""
        starts, half = self._starts(queries), effort * _NEGATIVES // 2
        uniform = uniform_entities(self.num_entities, half, generator)
        popular = popular_entities(facts, half, generator)
        ids = [torch.from_numpy(starts.entity), queries.answer, torch.cat([uniform, popular])]
        vectors = read_rows(self.entity, torch.cat(ids), sparse=True)
        given, answer, negatives = vectors.split([len(part) for part in ids])
        return self._wanted(starts, given, len(queries)), answer, negatives

    def _starts(self, queries: Queries) -> Starts:
        return self.steps.starts(queries.to("cpu"), torch.full((len(queries),), -1))

    def _wanted(self, starts: Starts, given: Tensor, size: int) -> Tensor:
        query, step = (torch.from_numpy(ids).to(self.device) for ids in (starts.query, starts.step))
        moved = FACTORIZATIONS["complex"].multiply(given, self.step.index_select(0, step))
        return moved.new_zeros(size, _CHANNELS).index_add_(0, query, moved)
