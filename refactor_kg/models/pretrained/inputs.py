"""What a graph's counts say about one batch of queries. Nothing here has a weight."""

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
    asked: Tensor  # The condition's role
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
        seed = frontier.seeds.numpy()[starts.query, counts.links.role[starts.step] - first_role]
        condition = np.append(frontier.weight_condition.numpy(), of_query[starts.query])
        link_role = np.append(frontier.weight_role.numpy(), starts.step ^ 1)
        features = counts.link_features(overlaps, condition, link_role)
        arrays = condition, overlaps.asked[condition].astype(np.int64), link_role, features, seed
        return cls._make(map(torch.from_numpy, arrays))


class Inputs(NamedTuple):
    """Made on the CPU, from where the network sends it to its device in one copy.

    A *condition* is one of the batch's asked roles.
    """

    counts: Counts
    hidden: int
    overlaps: Overlaps
    condition: Tensor  # [queries]
    asked_features: Tensor  # Of each condition
    frontier: Frontier  # Over `counts.links`
    log_degree: Tensor  # [the frontier's links, 2]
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
        graph, queries = counts.rules.graph, queries.to("cpu")
        asked, of_query = np.unique(graph.asked_roles(queries), return_inverse=True)
        overlaps, condition = counts.roles.overlaps(asked), torch.from_numpy(of_query)
        if hidden >= 0:
            visible = torch.arange(len(graph.facts)) != hidden
        frontier = counts.links.expand(queries.given, condition, visible)

        without = torch.full((len(queries),), hidden)
        if firings is None:
            firings = counts.rules.engine.fire(queries, without)
        candidates = Candidates.of(frontier, firings, counts.graph_index.num_entities)
        return cls(
            counts,
            hidden,
            overlaps,
            condition,
            torch.from_numpy(overlaps.asked_features),
            frontier,
            counts.links.log_degree.index_select(0, frontier.fact),
            LinkPairs.of(counts, overlaps, frontier, queries, of_query),
            _query_features(counts, queries, frontier),
            candidates,
            torch.from_numpy(counts.rules.features(candidates.use.numpy())),
            _joined(counts, queries, without),
        )

    @property
    def fact(self) -> Tensor:
        """For each link of the frontier, and so for each gate: the fact that it comes from."""
        return self.counts.links.fact[self.frontier.fact]


def _query_features(counts: Counts, queries: Queries, frontier: Frontier) -> Tensor:
    """Its known answers, whether it has any, and the entities within one hop and within reach."""
    known, owner = counts.graph_index.known.count(queries), frontier.query
    sizes = [owner[: frontier.num_pairs[hop]].bincount(minlength=len(queries)) for hop in (1, -1)]
    return torch.stack([known.log1p() / 2, known.sign(), *(n.log1p() / 4 for n in sizes)], 1)


def _joined(counts: Counts, queries: Queries, hidden: Tensor) -> Proposals:
    query = entity = torch.arange(0)
    if counts.joined:
        query, entity = joined_entities(counts.rules.graph, queries, hidden)
    return Proposals(query, entity, torch.full((len(query),), counts.joined))
