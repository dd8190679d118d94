"""Sampling the facts around some nodes, in time that follows the sample and not the graph."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import FactTable, expand_ranges, offsets


class Neighbourhood(NamedTuple):
    node: Tensor  # Ids in the whole graph, ascending. So are those of `fact`.
    fact: Tensor
    table: FactTable  # These facts, with places in `node` as their members.

    def places(self, node: Tensor) -> Tensor:
        return torch.searchsorted(self.node, node.contiguous())


class FactSampler:
    """An index of each node's facts. A hyperedge is sampled whole, from any of its members."""

    def __init__(self, facts: FactTable, num_nodes: int) -> None:
        num_types = int(facts.relation.max()) + 1 if len(facts) else 0
        fact = facts.slot_facts()[0]
        # An *entry* is a slot's place once the slots are sorted by node, and then by type.
        order = (facts.member * num_types + facts.relation[fact]).argsort(stable=True)
        self.facts, self.entry_fact = facts, fact[order]
        self.slot_entry = torch.empty_like(order).scatter_(0, order, torch.arange(len(order)))
        self.node_ptr = offsets(facts.member.bincount(minlength=num_nodes))

    def sample(
        self,
        seeds: Tensor,
        num_neighbors: Sequence[int],
        hidden: Tensor,
        generator: torch.Generator,
    ) -> Neighbourhood:
        """Hop by hop, up to so many facts of each node that is new, or all of them for -1.

        The result is that of a graph without the `hidden` facts, so no gap gives them away.
        """
        start, stop = self.facts.ptr[hidden], self.facts.ptr[hidden + 1]
        skipped = self.slot_entry[expand_ranges(start, stop - start)[1]].unique()
        nodes = frontier = seeds.unique()
        drawn = [hidden[:0]]
        for most in num_neighbors:
            drawn.append(self._draw(frontier, most, skipped, generator))
            reached = self.facts[drawn[-1]].member.unique()
            frontier = reached[~torch.isin(reached, nodes, assume_unique=True)]
            nodes = torch.cat([nodes, frontier])
        fact, nodes = torch.cat(drawn).unique(), nodes.sort().values
        table = self.facts[fact]
        member = torch.searchsorted(nodes, table.member)
        return Neighbourhood(nodes, fact, FactTable(table.relation, table.ptr, member))

    def _draw(self, node: Tensor, most: int, skipped: Tensor, generator: torch.Generator) -> Tensor:
        """Evenly spaced from a random start: equal chances, and each type keeps its share."""
        bounds = self.node_ptr[torch.stack([node, node + 1])]
        start, stop = bounds - torch.searchsorted(skipped, bounds)  # Among the visible entries.
        degree = stop - start
        count = degree if most < 0 else degree.clamp(max=most)
        phase = torch.randint(2**62, node.shape, generator=generator) % degree.clamp(min=1)
        owner, turn = expand_ranges(torch.zeros_like(count), count)
        visible = start[owner] + (turn * degree[owner] + phase[owner]) // count[owner]
        passed = torch.searchsorted(skipped - torch.arange(len(skipped)), visible, right=True)
        return self.entry_fact[visible + passed]
