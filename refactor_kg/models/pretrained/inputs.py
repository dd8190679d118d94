"""What a graph's counts say about one batch of queries. Nothing here has a weight."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.fact_table import Queries
from refactor_kg.models.pretrained.candidates import Candidates
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.joined import joined_entities
from refactor_kg.models.pretrained.role_statistics import Overlaps
from refactor_kg.ops import Frontier
from refactor_kg.rules.table import Firings
from refactor_kg.training.negative_sampling import Proposals

NUM_QUERY_FEATURES = 4


class LinkPairs(NamedTuple):
    """Pairs of a condition and a link role: one per weight id of the frontier, and then one per
    seed, for the link from that given entity to the open slot."""

    condition: Tensor
    link_role: Tensor
    features: Tensor
    seed: Tensor  # [given entities]: each one's number in the frontier

    @classmethod
    def of(
        cls, counts: Counts, overlaps: Overlaps, frontier: Frontier, queries: Queries, of_query: Ids
    ) -> LinkPairs:
        graph = counts.rules.graph
        starts = graph.steps.starts(queries, torch.full((len(queries),), -1))
        first_role = graph.first_role.numpy()[queries.relation.numpy()[starts.query]]
        seed = frontier.seeds.cpu().numpy()[
            starts.query, counts.links.role[starts.step] - first_role
        ]
        condition = np.append(frontier.weight_condition.cpu().numpy(), of_query[starts.query])
        link_role = np.append(frontier.weight_role.cpu().numpy(), starts.step ^ 1)
        arrays = condition, link_role, counts.link_features(overlaps, condition, link_role), seed
        return cls._make(torch.from_numpy(array).to(frontier.seeds.device) for array in arrays)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Its tensors are on the queries' device. A *condition* is one of the batch's asked roles."""

    counts: Counts
    hidden: int
    overlaps: Overlaps
    condition: Tensor  # [queries]
    frontier: Frontier  # Over `counts.links`
    link_pairs: LinkPairs
    query_features: Tensor  # [queries, NUM_QUERY_FEATURES]
    candidates: Candidates
    rule_features: Tensor  # For each of `candidates.use`
    joined: Proposals

    @classmethod
    def of(
        cls,
        counts: Counts,
        queries: Queries,
        hidden: int = -1,
        visible: Tensor | None = None,
        firings: Firings | None = None,
    ) -> Inputs:
        """`hidden` is a fact that paths, profiles and rules may not use. Statistics keep it.

        To hide several instead, give a mask of the `visible` facts and the rules' `firings` there.
        """
        device, graph, on_cpu = queries.rows.device, counts.rules.graph, queries.to("cpu")
        asked, of_query = np.unique(graph.asked_roles(on_cpu), return_inverse=True)
        overlaps, condition = counts.roles.overlaps(asked), torch.from_numpy(of_query).to(device)
        if hidden >= 0:
            visible = torch.arange(len(graph.facts)) != hidden
        frontier = counts.links.expand(queries.given, condition, visible)

        without = torch.full((len(queries),), hidden)
        if firings is None:
            firings = counts.rules.engine.fire(on_cpu, without)
        candidates = Candidates.of(frontier, firings, counts.graph_index.num_entities)
        rule_features = counts.rules.features(candidates.use.cpu().numpy())
        return cls(
            counts,
            hidden,
            overlaps,
            condition,
            frontier,
            LinkPairs.of(counts, overlaps, frontier, on_cpu, of_query),
            _query_features(counts, on_cpu, frontier).to(device),
            candidates,
            torch.from_numpy(rule_features).to(device),
            Proposals._make(column.to(device) for column in _joined(counts, on_cpu, without)),
        )

    @property
    def fact(self) -> Tensor:
        """For each link of the frontier, and so for each gate: the fact that it comes from."""
        return self.counts.links.fact[self.frontier.fact.cpu()]


def _query_features(counts: Counts, queries: Queries, frontier: Frontier) -> Tensor:
    """Its known answers, whether it has any, and the entities within one hop and within reach."""
    known, owner = counts.graph_index.known.count(queries), frontier.query.cpu()
    sizes = [owner[: frontier.num_pairs[hop]].bincount(minlength=len(queries)) for hop in (1, -1)]
    return torch.stack([known.log1p() / 2, known.sign(), *(n.log1p() / 4 for n in sizes)], 1)


def _joined(counts: Counts, queries: Queries, hidden: Tensor) -> Proposals:
    query = entity = torch.arange(0)
    if counts.joined:
        query, entity = joined_entities(counts.rules.graph, queries, hidden)
    return Proposals(query, entity, torch.full((len(query),), counts.joined))
