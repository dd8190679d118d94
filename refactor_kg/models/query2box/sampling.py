"""Training queries, drawn from any graph of triples."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.fact_table import offsets
from refactor_kg.models.query2box import sampling_kernels
from refactor_kg.ops.matching import expand_rows
from refactor_kg.ops.walks.links import Links

# Each structure's number of branches, and of hops in a branch.
STRUCTURES = {"1p": (1, 1), "2p": (1, 2), "3p": (1, 3), "2i": (2, 1), "3i": (3, 1)}


class Sample(NamedTuple):
    """Queries of one structure: their answers are where all of their branches lead."""

    anchor: Tensor  # [branches, queries]
    role: Tensor  # [hops, branches, queries]: the one that each hop asks for
    answer: Tensor  # [queries]: one of them


class QuerySampler:
    """Draws a one-hop query and one of its answers, each evenly, and grows it backwards.

    Args:
        walk_budget: The most facts that `non_answers` crosses before a branch's last hop.
    """

    def __init__(self, links: Links, walk_budget: int = 2048) -> None:
        self.links, self._link_step = links, links.step
        self._scratch = np.empty(walk_budget + 1, np.int32), np.zeros(links.num_entities, bool)

    def sample(self, structure: str, size: int, generator: torch.Generator) -> Sample:
        branches, hops = STRUCTURES[structure]
        links = self.links
        group = torch.randint(len(links.group_step), (size,), generator=generator).numpy()
        start, stop = links.group_ptr[group], links.group_ptr[group + 1]
        link = start + torch.randint(2**62, (size,), generator=generator).numpy() % (stop - start)
        answer = links.other[link].astype(np.int64)
        entity, step = np.divmod(links.group_key[group], links.num_steps)
        anchor, role = np.tile(entity, (branches, 1)), np.tile(step ^ 1, (hops, branches, 1))
        draws = torch.rand(*role.shape, 2, generator=generator, dtype=torch.float64)
        sampling_kernels.walk_back(links, answer, draws.numpy(), anchor, role)
        return Sample._make(map(torch.from_numpy, (anchor, role, answer)))

    def non_answers(self, sample: Sample, candidates: Tensor) -> Tensor:
        """`[queries, candidates]`: which are surely no answers. Past the walk budget, none is."""
        candidate, link = expand_rows(self.links.ptr, candidates.numpy())
        role = self._link_step[link]
        order = np.argsort(role)
        role_ptr = offsets(torch.from_numpy(role).bincount(minlength=self.links.num_steps)).numpy()
        facts = role_ptr, candidate[order], self.links.other[link[order]]
        paths = sample.anchor.numpy(), sample.role.numpy()
        out = np.zeros((len(sample.answer), len(candidates)), bool)
        sampling_kernels.mark_non_answers(self.links, *paths, *facts, *self._scratch, out)
        return torch.from_numpy(out)
