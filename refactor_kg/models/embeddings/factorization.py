"""DistMult and ComplEx with N3 and reciprocal roles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from refactor_kg.errors import InputError
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models.base.defaults import Defaults
from refactor_kg.models.base.edges import QueryGroups, source_and_type
from refactor_kg.models.base.method import Method
from refactor_kg.models.embeddings.multilinear import (
    EntityVectors,
    Multilinear,
    products_of_others,
    sampled_steps,
)
from refactor_kg.nn.kge.factorization import FACTORIZATIONS, Factorization
from refactor_kg.training import Plan, ResumableBatches, Scorer
from refactor_kg.training.negative_sampling import Rivals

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
        learning_rate: AdaGrad's.
        batch_size: Distinct queries per step, each with all of its answers. On a graph with other
            facts than triples: facts per step.
        epochs: The most passes over the facts. By default 60, or 400 steps if that is more.
            With a sampled softmax, the steps grow with the root of the number of facts.
        sampled: Whether the softmax on triples is over a sample of the entities. By default, on
            a large graph or if entities × facts exceed 75 million. On other facts it always is.
        sparse: Whether a step updates only the entities' vectors that it has read. By default, on
            triples if it is sampled, and on other facts past 100,000 entities.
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
    """`DistMult` over complex numbers (Trouillon et al. 2016); `channels` counts both parts."""

    name: ClassVar[str] = "complex"
    only_triples: ClassVar[bool] = True

    channels: int = 512


def distmult_scorer(method: DistMult, graph: KnowledgeGraph) -> Scorer:
    return (Embeddings if (graph.arity == 2).all() else WideDistMult)(method, graph)


class Embeddings(EntityVectors):
    def __init__(self, method: DistMult, graph: KnowledgeGraph) -> None:
        super().__init__(graph)
        self.method, self.factorization = method, FACTORIZATIONS[method.name]
        self.is_sampled, self.is_sparse = bool(method.sampled), bool(method.sparse)
        self.entity = nn.Parameter(INITIAL_SCALE * torch.randn(self.num_entities, method.channels))
        self.role = nn.Parameter(
            INITIAL_SCALE * torch.randn(2 * len(graph.relations), method.channels)
        )

    def forward(self, queries: Queries) -> Tensor:
        source, edge_type = source_and_type(queries)
        return (
            self.factorization.multiply(self.entity[source], self.role[edge_type]) @ self.entity.t()
        )

    def plan(self, facts: FactTable) -> Plan:
        groups = QueryGroups(facts, self.method.batch_size)
        return embedding_plan(groups, self.method.epochs, self.is_sampled)

    def optimizer(self) -> torch.optim.Optimizer:
        return adagrad(self, self.method.learning_rate, self.is_sparse)

    def losses(self, facts: FactTable, batches: ResumableBatches) -> Iterator[Tensor]:
        groups = QueryGroups(facts.to(self.device), self.method.batch_size)
        mentions = groups.mentions(self.num_entities)
        n3, generator = self.method.n3 or 0.0, batches.generator
        for batch in batches.passes(lambda: groups.one_pass(generator)):
            x: Tensor = self.entity
            log_chance = None
            if self.is_sampled:
                rivals, batch = among_rivals(batch, mentions, generator)
                x, log_chance = self.rows(rivals.entity), rivals.log_chance.to(x)
            yield shared_factorization_loss(
                self.factorization, x, self.role, n3, batch, batches, log_chance
            )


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
        return adagrad(self, self.method.learning_rate, self.is_sparse)


def _power_sum(x: Tensor, arity: Tensor) -> Tensor:
    """Each row's `Σ |x|^(arity + 1)`. A tensor as exponent would be several times slower."""
    sums = x.new_zeros(len(x))
    for width in arity.unique().tolist():
        rows = (arity == width).nonzero().flatten()
        sums = sums.index_add(0, rows, x.index_select(0, rows).abs().pow(width + 1).sum(1))
    return sums


def factorization_loss(
    factorization: Factorization,
    x: Tensor,
    weight: Tensor,
    n3: float,
    source: Tensor,
    edge_type: Tensor,
    group: Tensor,
    target: Tensor,
    log_chance: Tensor | None = None,
) -> Tensor:
    """The edges' summed cross-entropy and N3 penalty, for one batch of `QueryGroups`.

    A mean would weigh each edge by the size of its batch, which varies with the groups in it.
    With `log_chance`, the rows of `x` are those of `Rivals`.
    """
    head, role = x.index_select(0, source), weight.index_select(0, edge_type)
    logits = factorization.multiply(head, role) @ x.t()
    log_p = (logits if log_chance is None else logits - log_chance).log_softmax(1)
    loss = -log_p.view(-1).index_select(0, group * len(x) + target).sum()
    if n3:
        count = torch.bincount(group).to(x.dtype)
        tails, tail_count = target.unique(return_counts=True)
        cubes = factorization.cubed_norm(torch.cat([head, role, x.index_select(0, tails)]))
        loss = loss + n3 * cubes @ torch.cat([count, count, tail_count])
    return loss


def shared_factorization_loss(
    factorization: Factorization,
    x: Tensor,
    weight: Tensor,
    n3: float,
    batch: tuple[Tensor, ...],
    batches: ResumableBatches,
    log_chance: Tensor | None = None,
) -> Tensor:
    """That of this process's groups."""
    source, edge_type, group, target = batch
    rows = (share := batches.own_share(len(source))).rows
    is_own = (group >= rows.start) & (group < rows.stop)
    own = source[rows], edge_type[rows], group[is_own] - rows.start, target[is_own]
    return share.of_sum(factorization_loss(factorization, x, weight, n3, *own, log_chance))


def among_rivals(
    batch: tuple[Tensor, ...], mentions: Tensor, generator: torch.Generator
) -> tuple[Rivals, tuple[Tensor, ...]]:
    """A batch's rivals, and the batch with its entities as their places among them."""
    source, edge_type, group, target = batch
    rivals = Rivals.around(torch.cat([source, target]), mentions, generator)
    return rivals, (rivals.columns(source), edge_type, group, rivals.columns(target))


def embedding_plan(groups: QueryGroups, epochs: int | None, is_sampled: bool) -> Plan:
    batches = groups.num_batches
    steps = epochs * batches if epochs else max(_MIN_STEPS, _EPOCHS * batches)
    checks = min(_CHECKS, steps // batches)
    if is_sampled and not epochs:
        steps, checks = min(steps, sampled_steps(len(groups.count))), _SAMPLED_CHECKS
    return Plan(steps, checks, batches, None if epochs else _PATIENCE)


class _SparseAdagrad(torch.optim.Adagrad):
    def step(self, closure: Any = None) -> Any:
        with torch.sparse.check_sparse_tensor_invariants(False):  # Unless told, torch warns.
            return super().step(closure)


def adagrad(
    module: nn.Module, learning_rate: float, is_sparse: bool = False
) -> torch.optim.Optimizer:
    parameters = list(module.parameters())
    if is_sparse:
        return _SparseAdagrad(parameters, learning_rate)
    return torch.optim.Adagrad(parameters, learning_rate, fused=parameters[0].is_cpu)


def require_whole_parts(channels: int, factorization: str) -> None:
    if channels % FACTORIZATIONS[factorization].parts:
        raise InputError(f"channels must be even for ComplEx, not {channels}.")
