"""Training queries, drawn from any graph of triples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.fact_table import expand_ranges, offsets
from refactor_kg.models.query2box import sampling_kernels
from refactor_kg.ops.adjacency import Adjacency

# Each structure's number of branches, and of hops in a branch.
STRUCTURES = {"1p": (1, 1), "2p": (1, 2), "3p": (1, 3), "2i": (2, 1), "3i": (3, 1)}


class Sample(NamedTuple):
    """Queries of one structure: their answers are where all of their branches lead."""

    anchor: Tensor  # [branches, queries]
    role: Tensor  # [hops, branches, queries]: 2r + 1 leads to r's tail, and 2r to its head
    answer: Tensor  # [queries]: one of them


class QuerySampler:
    """Draws a one-hop query and one of its answers, each evenly, and grows it backwards.

    Args:
        walk_budget: The most facts that `non_answers` crosses before a branch's last hop.
    """

    def __init__(self, graph: Adjacency, walk_budget: int = 2048) -> None:
        self.graph = graph
        self.node_groups, self.group_role, self.group_ptr, fact = (
            torch.from_numpy(ids).long()
            for ids in (graph.node_groups, graph.group_role, graph.group_ptr, graph.entry_fact)
        )
        self.group_entity = torch.repeat_interleave(self.node_groups.diff())
        self.entry_role = self.group_role.repeat_interleave(self.group_ptr.diff())
        self.neighbour = graph.member[(2 * fact + 1 - self.entry_role % 2).numpy()]
        self._scratch = np.empty(walk_budget + 1, np.int32), np.zeros(graph.num_entities, bool)

    def sample(self, structure: str, size: int, generator: torch.Generator) -> Sample:
        branches, hops = STRUCTURES[structure]
        group = torch.randint(len(self.group_role), (size,), generator=generator)
        start, count = self.group_ptr[group], self.group_ptr[group + 1] - self.group_ptr[group]
        entry = start + torch.randint(2**62, (size,), generator=generator) % count
        answer = torch.from_numpy(self.neighbour)[entry].long()
        anchor = self.group_entity[group].repeat(branches, 1)
        role = (self.group_role[group] ^ 1).repeat(hops, branches, 1)
        draws = torch.rand(*role.shape, 2, generator=generator, dtype=torch.float64)
        arrays = (tensor.numpy() for tensor in (answer, draws, anchor, role))
        sampling_kernels.walk_back(self.graph, self.neighbour, *arrays)
        return Sample(anchor, role, answer)

    def non_answers(self, sample: Sample, candidates: Tensor) -> Tensor:
        """`[queries, candidates]`: which are surely no answers. Past the walk budget, none is."""
        start, stop = (self.group_ptr[self.node_groups[candidates + end]] for end in (0, 1))
        candidate, entry = expand_ranges(start, stop - start)
        role = self.entry_role[entry]
        order = np.argsort(role.numpy().astype(np.int32))
        role_ptr = offsets(role.bincount(minlength=self.graph.num_roles)).numpy()
        facts = role_ptr, candidate.numpy()[order], self.neighbour[entry.numpy()[order]]
        paths = sample.anchor.numpy(), sample.role.numpy()
        out = np.zeros((len(sample.answer), len(candidates)), bool)
        sampling_kernels.mark_non_answers(
            self.graph, self.neighbour, *paths, *facts, *self._scratch, out
        )
        return torch.from_numpy(out)
