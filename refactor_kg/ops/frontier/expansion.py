"""The part of a graph that a batch of queries reaches, as a graph of (query, entity) pairs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.devices import moved
from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.compiling.threads import available_threads, in_parts
from refactor_kg.ops.frontier import cpu_kernels
from refactor_kg.ops.frontier.cpu_kernels import FACTS, PAIRS, SLOTS
from refactor_kg.ops.frontier.pruning import Limits
from refactor_kg.ops.messages.hypergraph import MAX_INDEX, Hypergraph, unchecked_prefix


class Frontier(NamedTuple):
    """What a batch of queries reaches, as one graph. `expand_frontier` makes it.

    Its nodes are pairs of a query and an entity, so each query has its own copy of every entity and
    fact that it reaches. Pairs and facts are numbered by the hop that reached them, and the given
    entities are hop 0. Each combination of a condition and a role that occurs has a weight id.

    Attributes:
        graph: The copied facts, over the pairs.
        query: `[pairs]`. Each pair's query.
        entity: `[pairs]`. Each pair's entity.
        fact: `[facts of graph]`. The id of the fact that each is a copy of.
        seeds: Shaped like `given`. The pair of each given entity, and -1 where none was given.
        weight_condition: `[weight ids]`. Each weight id's condition.
        weight_role: `[weight ids]`. Each weight id's role.
        num_pairs: `[hops + 1]`. How many pairs lie within each number of hops.
        num_facts: `[hops + 1]`. The same for facts.
        num_slots: `[hops + 1]`. The same for the facts' slots.

    Example:
        >>> graph = rk.KnowledgeGraph.from_facts(["knows(ada, bob)", "knows(bob, cy)"])
        >>> adjacency = rk.ops.Adjacency.of(graph.table, len(graph.entities), graph.arity)
        >>> given, condition = torch.tensor([[0]]), torch.tensor([0])  # One query, from ada
        >>> frontier = rk.ops.expand_frontier(adjacency, given, condition, hops=2)
        >>> frontier.num_pairs, frontier.num_facts
        ([1, 2, 3], [0, 1, 2])
        >>> frontier.within(1).num_nodes
        2
    """

    graph: Hypergraph
    query: Tensor
    entity: Tensor
    fact: Tensor
    seeds: Tensor
    weight_condition: Tensor
    weight_role: Tensor
    num_pairs: list[int]
    num_facts: list[int]
    num_slots: list[int]

    def within(self, hops: int) -> Hypergraph:
        """The part of `graph` that the first hops reached. Nothing is copied or sorted.

        Args:
            hops: How many, from 0 to those that were expanded.

        Returns:
            The first `num_facts[hops]` facts, over the first `num_pairs[hops]` pairs.
        """
        sizes = self.num_pairs[hops], self.num_facts[hops], self.num_slots[hops]
        return unchecked_prefix(self.graph, *sizes)


def expand_frontier(
    graph: Adjacency,
    given: Tensor,
    condition: Tensor,
    hops: int,
    max_pairs: int | None = None,
    max_facts: int | None = None,
    visible: Tensor | None = None,
) -> Frontier:
    """Find the part of a graph that each query reaches, so that layers visit nothing else.

    Each hop adds the facts of the entities that the last one reached, with their members. Over
    budget, a query keeps what a random walk from its entities most likely reaches. The first hop
    has half of each budget to itself, since direct neighbours matter most. The other half is
    released hop by hop. What a query keeps depends on neither the ids nor the rest of the batch.

    Args:
        graph: The indexed facts.
        given: `[queries, width]`. The entities that each query starts from, padded with -1.
        condition: `[queries]`. Ids from 0, such as the relation that each query asks about. Queries
            with the same one share their weight ids.
        hops: How many hops to take.
        max_pairs: The most entities for one query; the given ones are never cut. By default, all.
        max_facts: The most facts that one query looks at. By default, all.
        visible: `[facts]`. A mask of the facts that may be used. By default, all.

    Returns:
        The frontier. It is built on the CPU, and sent to the device of `given` in one copy.

    Example:
        >>> graph = rk.KnowledgeGraph.from_facts(["knows(ada, bob)", "knows(bob, cy)"])
        >>> adjacency = rk.ops.Adjacency.of(graph.table, len(graph.entities), graph.arity)
        >>> given, condition = torch.tensor([[0]]), torch.tensor([0])  # One query, from ada
        >>> frontier = rk.ops.expand_frontier(adjacency, given, condition, hops=1)
        >>> graph.entities.names(frontier.entity), frontier.fact.tolist()
        (['ada', 'bob'], [0])
    """
    device = given.device
    given, condition, visible = moved((given, condition, visible), "cpu")
    _check(graph, given, condition, visible)
    limits = Limits.of(hops, max_pairs, max_facts)
    return moved(_expand(graph, given, condition, limits, visible), device)


def _check(graph: Adjacency, given: Tensor, condition: Tensor, visible: Tensor | None) -> None:
    if given.dim() != 2 or condition.shape != given.shape[:1]:
        raise ValueError("expected given [queries, width] and condition [queries]")
    if visible is not None and visible.shape != (graph.num_facts,):
        raise ValueError(f"visible must be [{graph.num_facts}], got {list(visible.shape)}")
    if (given >= graph.num_entities).any() | (condition < 0).any():
        raise IndexError("a given entity or a condition is out of range")


def _expand(
    graph: Adjacency, given: Tensor, condition: Tensor, limits: Limits, visible: Tensor | None
) -> Frontier:
    sources = np.ascontiguousarray(given, np.int64)
    conditions, kind = np.unique(np.asarray(condition, np.int64), return_inverse=True)
    mask = np.ascontiguousarray([] if visible is None else visible, bool)
    buffers, seeds = _buffers(graph, sources, limits), np.full_like(sources, -1)
    sizes = np.zeros((len(sources), len(limits.pairs) + 1, 3), np.int64)
    used = np.zeros((len(conditions), graph.num_roles), bool)
    parts, outputs = len(buffers[0]), (buffers, sizes, seeds, used)
    in_parts(cpu_kernels.explore, parts, graph, mask, sources, kind, limits, *outputs)

    by_hop = sizes.transpose(1, 0, 2)
    ends = by_hop.reshape(-1, 3).cumsum(0).reshape(by_hop.shape)
    starts, totals = (ends - by_hop).transpose(1, 0, 2).copy(), by_hop.sum(1).cumsum(0)
    pairs, facts, slots = totals[-1, [PAIRS, FACTS, SLOTS]].tolist()
    if slots > MAX_INDEX:
        raise ValueError("the frontier is too large: set a budget, or expand fewer queries at once")
    weights, weight_ids = np.flatnonzero(used), np.empty(used.shape, np.int32)
    weight_ids.reshape(-1)[weights] = np.arange(len(weights))
    entity, query, fact = (np.empty(size, np.int64) for size in (pairs, pairs, facts))
    ptr, member, weight_id = (np.empty(size, np.int32) for size in (facts + 1, slots, slots))
    ptr[-1] = slots
    merged = entity, query, fact, ptr, member, weight_id
    in_parts(cpu_kernels.interleave, parts, kind, weight_ids, buffers, sizes, starts, *merged)

    seeds = np.where(seeds < 0, -1, seeds + starts[:, :1, PAIRS])
    weight_kind, weight_role = np.divmod(weights, max(1, graph.num_roles))
    structure = torch.from_numpy(member), torch.from_numpy(ptr), torch.from_numpy(weight_id)
    copied = Hypergraph.from_slots(*structure, pairs, len(weights))
    arrays = query, entity, fact, seeds, conditions[weight_kind], weight_role
    by_hops = totals[:, [PAIRS, FACTS, SLOTS]].T.tolist()
    return Frontier._make([copied, *map(torch.from_numpy, arrays), *by_hops])


def _buffers(graph: Adjacency, given: np.ndarray, limits: Limits) -> tuple[np.ndarray, ...]:
    """Room for what each thread finds. Pages that stay unused cost nothing."""
    parts = max(1, min(available_threads(), len(given)))
    queries = -(-len(given) // parts)
    max_pairs, max_facts = (int(limit[:1].sum() + limit[1:][-1:].sum()) for limit in limits)
    pairs = min(max_pairs + given.shape[1], graph.num_entities)
    facts = min(max_facts, graph.num_facts)
    slots = min(facts * graph.max_arity, len(graph.member))
    return tuple(
        np.empty((parts, queries * room), np.int32) for room in (pairs, facts, facts, slots, slots)
    )
