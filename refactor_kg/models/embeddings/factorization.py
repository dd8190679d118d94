"""DistMult and ComplEx with N3 and reciprocal roles."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from refactor_kg.errors import InputError
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.edges import GroupBatch, QueryGroups, source_and_type
from refactor_kg.models.base.method import Method
from refactor_kg.models.embeddings.multilinear import (
    EntityVectors,
    Multilinear,
    products_of_others,
    sampled_steps,
)
from refactor_kg.models.embeddings.rebuilding import EmbeddingLookup
from refactor_kg.nn.kge.factorization import FACTORIZATIONS, Factorization
from refactor_kg.training import Plan, ResumableBatches, Scorer
from refactor_kg.training.negative_sampling import Negatives
from refactor_kg.training.optimizers import LazyAdagrad

INITIAL_SCALE, _WIDE_INITIAL_SCALE = 1e-3, 0.3
_MIN_STEPS, _EPOCHS, _CHECKS, _PATIENCE = 400, 60, 30, 6
_SAMPLED_CHECKS = 10


@dataclass(frozen=True)
class DistMult(Method):
    """A learned vector per entity and role (Yang et al. 2015; trained as Lacroix et al. 2018).

    Args:
        channels: Real numbers per vector.
        n3: The weight of the N3 regulariser. None means 0.02; with a sampled softmax on triples,
            up to 0.1, the more the fewer facts an entity has.
        learning_rate: The learning rate of AdaGrad.
        batch_size: Distinct queries per step, each with all of its answers. On a graph with other
            facts than triples: facts per step.
        epochs: The most passes over the facts. By default 60, or 400 steps if that is more.
            With a sampled softmax, the steps grow with the root of the number of facts.
        sampled: Whether the softmax on triples is over a sample of the entities. By default, on
            a large graph or if entities × facts exceed 75 million. On other facts it always is.
        sparse: Whether a step updates only the entities' vectors that it has read. By default, on
            triples if it is sampled, and on other facts past 100,000 entities.

    Example:
        >>> rk.LinkPredictor(rk.models.DistMult(channels=128, epochs=20))
        LinkPredictor('distmult', not fitted)
    """

    name: ClassVar[str] = "distmult"

    channels: int = 256
    n3: float | None = 0.01
    learning_rate: float = 0.1
    batch_size: int = 256
    epochs: int | None = None
    sampled: bool | None = None
    sparse: bool | None = None

    def __post_init__(self) -> None:
        self._require_count("channels", "batch_size", "epochs")
        self._require_number("learning_rate")
        if self.n3 is not None:
            self._require_number("n3", zero_allowed=True)
        require_whole_parts(self.channels, self.name)
        self._require_flag("sampled", "sparse")

    def resolved(self, defaults: Defaults) -> Self:
        if not defaults.has_only_triples:
            return self.changed(sampled=True)._filled(sparse=defaults.sparse, n3=defaults.n3(False))
        sampled = defaults.sampled_factorization if self.sampled is None else self.sampled
        return self._filled(sampled=sampled, sparse=sampled, n3=defaults.n3(sampled))


@dataclass(frozen=True)
class ComplEx(DistMult):
    """`DistMult` over complex numbers, so a relation has a direction (Trouillon et al. 2016).

    It takes only triples.

    Args:
        channels: Real numbers per vector, counting the real and the imaginary parts.
        n3: The weight of the N3 regulariser. None chooses it from the graph, as in `DistMult`.
        learning_rate: The learning rate of AdaGrad.
        batch_size: Distinct queries per step, each with all of its answers.
        epochs: The most passes over the facts. The default is as in `DistMult`.
        sampled: Whether the softmax is over a sample of the entities. By default, on a large graph.
        sparse: Whether a step updates only the entities' vectors that it has read. By default, if
            it is sampled.

    Example:
        >>> rk.LinkPredictor(rk.models.ComplEx(channels=128, epochs=20))
        LinkPredictor('complex', not fitted)
    """

    name: ClassVar[str] = "complex"
    only_triples: ClassVar[bool] = True

    channels: int = 512


def distmult_scorer(method: DistMult, graph: KnowledgeGraph) -> Scorer:
    return (Embeddings if (graph.arity == 2).all() else WideDistMult)(method, graph)


class Embeddings(EntityVectors):
    def __init__(self, method: DistMult, graph: KnowledgeGraph) -> None:
        entity = INITIAL_SCALE * torch.randn(len(graph.entities), method.channels)
        super().__init__(graph, entity, method.sparse)
        self.method, self.factorization = method, FACTORIZATIONS[method.name]
        self.is_sampled, self.n3 = bool(method.sampled), method.n3 or 0.0
        self.role = nn.Parameter(
            INITIAL_SCALE * torch.randn(2 * len(graph.relations), method.channels)
        )

    def query_vectors(self, queries: Queries, rows: EmbeddingLookup) -> Tensor:
        source, edge_type = source_and_type(queries)
        return self.factorization.multiply(rows(source), self.role[edge_type])

    def plan(self, facts: FactTable) -> Plan:
        groups = QueryGroups(facts, self.method.batch_size)
        return embedding_plan(groups, self.method.epochs, self.is_sampled)

    def optimizer(self) -> torch.optim.Optimizer:
        return LazyAdagrad(self.parameters(), self.method.learning_rate)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        groups = QueryGroups(facts.to(self.device), self.method.batch_size)
        for batch, negatives in with_negatives(groups, self.num_entities, self.is_sampled, batches):
            x = negatives.rows(self.entity, self.is_sparse)
            yield factorization_loss(self.factorization, x, self.role, self.n3, batch, negatives)


class WideDistMult(Multilinear):
    """m-DistMult, `Σ w ⊙ ∏ x_i`, with a `w` for each role that is asked for, as on triples."""

    def __init__(self, method: DistMult, graph: KnowledgeGraph) -> None:
        # Products of many small numbers would leave no gradient to start from.
        entity = _WIDE_INITIAL_SCALE * torch.randn(len(graph.entities), method.channels)
        super().__init__(method, graph, entity)
        self.method = method
        self.role = nn.Parameter(torch.full((int(graph.arity.sum()), method.channels), 0.5))

    def slot_vectors(
        self, facts: FactTable, x: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        return products_of_others(facts.ptr, x, self.role, facts.slot_roles(self.first_role))

    def penalty(self, facts: FactTable, x: Tensor) -> Tensor:
        """N3 with the power of the product, arity + 1. A lower one would drive all to zero."""
        arity = facts.arity.repeat_interleave(facts.arity)
        role = self.role.index_select(0, facts.slot_roles(self.first_role))
        n3 = self.method.n3 or 0.0
        return n3 * (_power_sum(role, arity) + arity * _power_sum(x, arity)).mean()

    def optimizer(self) -> torch.optim.Optimizer:
        return LazyAdagrad(self.parameters(), self.method.learning_rate)


def _power_sum(x: Tensor, arity: Tensor) -> Tensor:
    """Each row's `Σ |x|^(arity + 1)`. A tensor as exponent would be several times slower."""
    sums = x.new_zeros(len(x))
    for width in arity.unique().tolist():
        rows = (arity == width).nonzero().flatten()
        sums = sums.index_add(0, rows, x.index_select(0, rows).abs().pow(width + 1).sum(1))
    return sums


def with_negatives(
    groups: QueryGroups, num_entities: int, is_sampled: bool, batches: ResumableBatches
) -> Iterator[tuple[GroupBatch, Negatives]]:
    """Batches without end, each with the entities of its softmax."""
    mentions, generator = groups.mentions(num_entities), batches.generator
    for batch in batches.passes(lambda: groups.one_pass(generator)):
        if is_sampled:
            present = torch.cat([batch.source, batch.target])
            yield batch, Negatives.around(present, mentions, generator)
        else:
            yield batch, Negatives.every(num_entities)


def factorization_loss(
    factorization: Factorization,
    x: Tensor,
    weight: Tensor,
    n3: float,
    batch: GroupBatch,
    negatives: Negatives,
) -> Tensor:
    """The summed cross-entropy and N3 penalty of a batch's edges. `x` has the negatives' rows.

    A mean would weigh each edge by the size of its batch, which varies with the groups in it.
    """
    source, edge_type, group, target = batch
    source, target = negatives.columns(source), negatives.columns(target)
    head, role = x.index_select(0, source), weight.index_select(0, edge_type)
    logits = (factorization.multiply(head, role) @ x.t()).sub_(negatives.log_chance.to(x))
    loss = -logits.log_softmax(1).view(-1).index_select(0, group * len(x) + target).sum()
    if n3:
        count = torch.bincount(group).to(x.dtype)
        tails, tail_count = target.unique(return_counts=True)
        cubes = factorization.cubed_norm(torch.cat([head, role, x.index_select(0, tails)]))
        loss = loss + n3 * cubes @ torch.cat([count, count, tail_count])
    return loss


def embedding_plan(groups: QueryGroups, epochs: int | None, is_sampled: bool) -> Plan:
    batches = groups.num_batches
    steps = epochs * batches if epochs else max(_MIN_STEPS, _EPOCHS * batches)
    checks = min(_CHECKS, steps // batches)
    if is_sampled and not epochs:
        steps, checks = min(steps, sampled_steps(len(groups.count))), _SAMPLED_CHECKS
    return Plan(steps, checks, batches, None if epochs else _PATIENCE)


def require_whole_parts(channels: int, factorization: str) -> None:
    if channels % FACTORIZATIONS[factorization].parts:
        raise InputError(f"channels must be even for ComplEx, not {channels}.")
