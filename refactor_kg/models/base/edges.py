"""Triples as directed edges, one per open slot, for the methods that factorize them.

An edge's type is the role that it asks for: `2r + 1` for r's tail and `2r` for its head. So each
relation has a vector per direction, and a new relation only appends rows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import FactTable, Queries, expand_ranges, offsets


def directed_edges(facts: FactTable) -> tuple[Tensor, Tensor]:
    """`edge_index` and `edge_type`, from the given entity of each slot's query to its answer."""
    ends = facts.member.view(-1, 2)
    edge_type = 2 * facts.relation[:, None] + torch.arange(2, device=ends.device)
    return torch.stack([ends.flip(1).flatten(), facts.member]), edge_type.flatten()


def source_and_type(queries: Queries) -> tuple[Tensor, Tensor]:
    source = queries.rows.gather(1, 1 - queries.position[:, None]).squeeze(1)
    return source, 2 * queries.relation + queries.position


class GroupBatch(NamedTuple):
    source: Tensor  # Of each group.
    edge_type: Tensor
    group: Tensor  # Of each edge.
    target: Tensor


class QueryGroups:
    """The edges grouped by source and type. A batch of whole groups needs one softmax per group."""

    def __init__(self, facts: FactTable, batch_size: int) -> None:
        (source, target), edge_type = directed_edges(facts)
        num_types = int(edge_type.max()) + 1
        keys, order = (source * num_types + edge_type).sort(stable=True)
        keys, self.count = keys.unique_consecutive(return_counts=True)
        self.source, self.edge_type = keys // num_types, keys % num_types
        self.target, self.start = target[order], offsets(self.count)[:-1]
        self.num_batches = math.ceil(len(keys) / batch_size)

    def mentions(self, num_entities: int) -> Tensor:
        """How often a batch has each entity on average, as a group's source or an edge's target."""
        ends = torch.cat([self.source, self.target]).cpu()
        return ends.bincount(minlength=num_entities) / self.num_batches

    def one_pass(self, generator: torch.Generator) -> Iterator[GroupBatch]:
        order = torch.randperm(len(self.count), generator=generator).to(self.count.device)
        for groups in order.tensor_split(self.num_batches):
            group, edge = expand_ranges(self.start[groups], self.count[groups])
            yield GroupBatch(self.source[groups], self.edge_type[groups], group, self.target[edge])
