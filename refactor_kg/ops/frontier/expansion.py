"""The part of a graph that a batch of queries reaches, as a graph of (query, entity) pairs."""

from typing import NamedTuple

from torch import Tensor

from refactor_kg.ops.adjacency import Adjacency
from refactor_kg.ops.frontier import any_device, cpu
from refactor_kg.ops.frontier.pruning import Limits
from refactor_kg.ops.messages.hypergraph import Hypergraph

BY_KERNELS = "cpu", "mps"  # MPS lacks the float64 that masses are divided in.


class Frontier(NamedTuple):
    """Pairs and facts are numbered by the hop that reached them, so each hop's are a prefix."""

    graph: Hypergraph
    query: Tensor  # [pairs]
    entity: Tensor  # [pairs]
    fact: Tensor  # [facts of `graph`]: the fact that each is a copy of
    seeds: Tensor  # like `given`: the pair of each given entity, else -1
    weight_condition: Tensor  # [weights]: each weight id stands for a condition and a role,
    weight_role: Tensor  # and only combinations that occur have one
    num_pairs: list[int]  # [hops + 1]: how many are reached by each hop
    num_facts: list[int]

    def within(self, hops: int) -> Hypergraph:
        return self.graph.prefix(self.num_pairs[hops], self.num_facts[hops])


def expand_frontier(
    graph: Adjacency,
    given: Tensor,
    condition: Tensor,
    hops: int,
    max_pairs: int | None = None,
    max_facts: int | None = None,
    visible: Tensor | None = None,
) -> Frontier:
    """Each hop adds the facts of the entities that the last one reached, with their members.

    Over budget, a query keeps what a random walk from its entities most likely reaches. The result
    depends on neither the ids nor the rest of the batch. It is built on the device of `given`,
    which keeps a copy of `graph` from the first call on.

    Args:
        given: `[queries, width]`: the entities that each query starts from, or -1.
        condition: `[queries]`: small ids. Queries with the same one share weight ids.
        max_pairs: The most entities per query, which never cuts the given ones.
        max_facts: The most facts that a query looks at. The first hop has half of each budget to
            itself, since direct neighbours matter most. The other half is released hop by hop.
        visible: `[facts]`: which facts exist; all by default.
    """
    _check(graph, given, condition, visible)
    expand = cpu.expand if given.device.type in BY_KERNELS else any_device.expand
    found = expand(graph, given, condition, Limits.of(hops, max_pairs, max_facts), visible)
    sizes = len(found.query), len(found.weight_role)
    copied = Hypergraph.from_slots(found.member, found.ptr, found.weight_id, *sizes)
    return Frontier._make([copied, *found[3:]])


def _check(graph: Adjacency, given: Tensor, condition: Tensor, visible: Tensor | None) -> None:
    if given.dim() != 2 or condition.shape != given.shape[:1]:
        raise ValueError("expected given [queries, width] and condition [queries]")
    if visible is not None and visible.shape != (graph.num_facts,):
        raise ValueError(f"visible must be [{graph.num_facts}], got {list(visible.shape)}")
    if (given >= graph.num_entities).any() | (condition < 0).any():
        raise IndexError("a given entity or a condition is out of range")
