"""ReFactor GNN with a cache that is never cleared, on facts of any arity: m-DistMult."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import FactTable
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.embeddings.factorization import DistMult
from refactor_kg.models.refactor.forms import Edges
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.models.refactor.unbounded import UnboundedStates
from refactor_kg.training import ResumableBatches
from refactor_kg.training.negative_sampling import Negatives
from refactor_kg.training.optimizers import read_rows

# Products of many small numbers would leave no gradient to start from.
_INITIAL_SCALE, _CONSTANT_FEATURE, _INITIAL_WEIGHT = 0.1, 7.0, 0.5


class FactBatches:
    """What `QueryGroups` is for triples. Each fact is a group, since few share a query."""

    def __init__(self, facts: FactTable, batch_size: int) -> None:
        self.facts, self.count = facts, facts.arity
        self.num_batches = math.ceil(len(facts) / batch_size)

    def one_pass(self, generator: torch.Generator) -> Iterator[FactTable]:
        order = torch.randperm(len(self.facts), generator=generator).to(self.count.device)
        return (self.facts[batch] for batch in order.tensor_split(self.num_batches))


class UnboundedNAryStates(UnboundedStates):
    def __init__(self, method: ReFactor, graph: KnowledgeGraph) -> None:
        super().__init__(method, graph)
        self.scale, self.constant_feature = _INITIAL_SCALE, _CONSTANT_FEATURE
        torch.nn.init.constant_(self.conv.relation.weight, _INITIAL_WEIGHT)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        groups, generator = self._groups(facts), batches.generator
        mentions = facts.member.bincount(minlength=self.num_entities) / groups.num_batches
        for batch in batches.passes(lambda: groups.one_pass(generator)):
            negatives = Negatives.every(self.num_entities)
            if self.is_sparse:
                negatives = Negatives.around(batch.member, mentions, generator)
            # A copy from before the layer, since the step is simultaneous.
            x = read_rows(self._cache.x, negatives.entity, sparse=False)
            self._advance(batch, batches)
            self.passes += 1 / groups.num_batches
            queries = replace(batch, member=negatives.columns(batch.member)).queries()
            logits = self._scores(x, queries).sub_(negatives.log_chance.to(x))
            loss = torch.nn.functional.cross_entropy(logits, queries.answer, reduction="sum")
            cubes = self.conv.factorization.cubed_norm(self.conv.relation(self.form.roles(queries)))
            yield loss + self.conv.n3 * cubes.sum()

    def _groups(self, facts: FactTable) -> FactBatches:
        return FactBatches(facts.to(self.device), DistMult.batch_size)

    def _edges(self, batch: FactTable) -> Edges:
        return self.form.edges(batch)
