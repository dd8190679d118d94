"""Counts about every role of a graph, each from a sample of bounded size."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from refactor_kg.facts.fact_table import expand_ranges, offsets
from refactor_kg.graph.graph_index import GraphIndex

_SAMPLE, _COUNTED_AT_ONCE, SHARES_AT_ONCE = 2000, 2**19, 2**22


class AnswerCounts:
    """How many of each role's queries have how many answers."""

    def __init__(self, graph_index: GraphIndex) -> None:
        slot_role, num_roles = (
            torch.from_numpy(graph_index.adjacency.role),
            int(graph_index.arity.sum()),
        )
        role, place, stride = _evenly_spaced(slot_role.bincount(minlength=num_roles))
        slots = slot_role.argsort(stable=True)[place].split(_COUNTED_AT_ONCE)
        count = torch.cat(
            [graph_index.known.count(graph_index.facts.queries(some)) for some in slots]
        )
        # A role has a cell for each number of answers, from none to its most.
        self._first = offsets(1 + torch.zeros_like(stride).scatter_reduce(0, role, count, "amax"))
        cell_role, answers = expand_ranges(torch.zeros_like(stride), self._first.diff())
        sampled = (self._first[role] + count).bincount(minlength=len(answers))
        # A query with k answers has k slots.
        exactly = sampled.double() * stride[cell_role] / answers.clamp(min=1)
        self._before = torch.cat([exactly.new_zeros(1), exactly.cumsum(0)])

    def at_least(self, role: Tensor, answers: Tensor | int) -> Tensor:
        """How many of the role's answered queries have this many answers or more."""
        end = self._first[role + 1]
        start = torch.minimum(self._first[role] + answers, end)
        return (self._before[end] - self._before[start]).float()


class FillShares:
    """For a role and each other one, the share of the other's entities that fill the first too."""

    def __init__(self, graph_index: GraphIndex) -> None:
        graph, holders = graph_index.adjacency, graph_index.holders
        shape = graph.num_entities, graph.num_roles
        ones = np.ones(len(graph.group_role), bool)
        self.held = csr_array((ones, graph.group_role, graph.node_groups), shape)
        self._num_holders = np.diff(holders.ptr).astype(np.float32)
        role, place, stride = _evenly_spaced(torch.from_numpy(holders.ptr).diff().long())
        cells = role.numpy().astype(np.int32), holders.entity[place.numpy()]
        self._sample = csr_array((stride[role].float().numpy(), cells), shape[::-1])
        self._most_shares = (self._sample.astype(bool) @ np.diff(graph.node_groups)).clip(
            max=graph.num_roles
        )

    def of(self, roles: Tensor) -> Iterator[tuple[Tensor, csr_array]]:
        """The roles in runs that fit in memory, each with its shares, `[run, all roles]`."""
        run = self._most_shares[roles.numpy()].cumsum() // SHARES_AT_ONCE
        for some in roles.split(np.unique(run, return_counts=True)[1].tolist()):
            sample = self._sample[some.numpy()]
            # The product copies its factors, so it gets only the entities in use.
            entity, column = np.unique(sample.indices, return_inverse=True)
            sample = csr_array((sample.data, column, sample.indptr), (len(some), len(entity)))
            shares = sample @ self.held[entity]
            shares.data = (shares.data / self._num_holders[shares.indices]).clip(max=1)
            yield some, shares

    def between(self, role: Tensor, other: Tensor) -> Tensor:
        """The share for each pair of roles."""
        role, order = role.sort()
        found, start = torch.zeros(len(role)), 0
        for some, shares in self.of(role.unique_consecutive()):
            end = int(torch.searchsorted(role, some[-1], right=True))
            row, pairs = torch.searchsorted(some, role[start:end]), order[start:end]
            shares.sort_indices()  # For a binary search.
            cells = row.numpy().astype(np.int32), other[pairs].numpy().astype(np.int32)
            found[pairs] = torch.from_numpy(shares[cells])
            start = end
        return found


def _evenly_spaced(size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of consecutive runs with these sizes: the sampled items' runs and places, and the strides."""
    stride = 1 + size // _SAMPLE
    run, turn = expand_ranges(torch.zeros_like(size), (size + stride - 1) // stride)
    return run, offsets(size)[run] + turn * stride[run], stride
