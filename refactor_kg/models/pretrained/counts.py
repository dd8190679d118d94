"""All that the pretrained network knows of a graph, counted from its facts with no gradient."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from refactor_kg.facts import FactTable
from refactor_kg.facts.arrays import Floats, Ids
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.pretrained.chain_statistics import NUM_CHAIN_FEATURES, ChainStatistics
from refactor_kg.models.pretrained.config import CountingConfig
from refactor_kg.models.pretrained.counted_rules import CountedRules, MinedRules, RuleEdits
from refactor_kg.models.pretrained.holdings import Holdings
from refactor_kg.models.pretrained.joined import joined_log_odds
from refactor_kg.models.pretrained.link_graph import LinkGraph
from refactor_kg.models.pretrained.role_statistics import (
    NUM_OVERLAP_FEATURES,
    NUM_ROLE_FEATURES,
    Overlaps,
    RoleStatistics,
)
from refactor_kg.models.pretrained.sampling import Colours
from refactor_kg.ops.distributed import ALONE, Shard

NUM_LINK_FEATURES = 2 * (NUM_CHAIN_FEATURES + NUM_OVERLAP_FEATURES + NUM_ROLE_FEATURES)


@dataclass(frozen=True, eq=False)
class Counts:
    graph_index: GraphIndex
    config: CountingConfig
    links: LinkGraph
    roles: RoleStatistics
    chains: ChainStatistics  # From `mined`, so that editing a rule changes only its own term.
    mined: CountedRules
    rules: CountedRules  # Those in use: `mined` with `edits`
    target: tuple[int, ...] = ()  # The relations that have most of the examples, if any.
    edits: RuleEdits = field(default_factory=RuleEdits)
    joined: float = 0.0  # Added to the score of an entity that shares a fact with a given one.
    _holdings: dict[torch.device, Holdings] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        graph_index: GraphIndex,
        config: CountingConfig,
        shard: Shard = ALONE,
        mined: MinedRules | None = None,
        target: tuple[int, ...] = (),
    ) -> Counts:
        """The shard's processes divide the mining, unless the rules are `mined` already."""
        graph, colours = graph_index.adjacency, Colours.of(graph_index.adjacency)
        if mined is None:
            rules = CountedRules.mine(graph_index, colours.fact, config, shard, target)
        else:
            rules = CountedRules.of(graph_index, mined, config.walk_budget)
        links = LinkGraph.of(graph_index, rules.graph.steps, config)
        chains = ChainStatistics.of(rules, links.role)
        of_rules = np.column_stack([_symmetry(chains, links.role, graph.num_roles), rules.reach()])
        arity = graph_index.arity.numpy()
        roles = RoleStatistics.of(graph, arity, of_rules, colours.entity, config.max_holders)
        return cls(graph_index, config, links, roles, chains, rules, rules, target)

    def edited(self, edits: RuleEdits) -> Counts:
        """With these edits in place of any earlier ones. Nothing is mined again."""
        return replace(self, rules=self.mined.edited(edits), edits=edits)

    def expecting(self, valid: FactTable) -> Counts:
        """For queries about facts like these, none of which may be among the counted facts."""
        return replace(self, joined=joined_log_odds(self.mined.graph, valid))

    def link_features(self, overlaps: Overlaps, index: Ids, link_role: Ids) -> Floats:
        """`[pairs, NUM_LINK_FEATURES]`, for `overlaps.asked[index]` with `link_role`."""
        blocks = []
        for end in (link_role, link_role ^ 1):
            role = self.links.role[end]
            blocks.append(self.chains.features(overlaps.asked[index], end))
            blocks += [overlaps.features(index, role), self.roles.features[role]]
        return np.hstack(blocks)

    def holdings(self, entity: Ids | None, hidden: int, device: torch.device) -> Holdings:
        """Of these entities, or of all, without the fact `hidden` unless that is -1."""
        graph = self.graph_index.adjacency
        if entity is not None:
            return Holdings.of(graph, entity, hidden, device)
        if hidden >= 0:
            return Holdings.of(graph, np.arange(graph.num_entities), hidden, device)
        if device not in self._holdings:
            self._holdings[device] = Holdings.of(graph, np.arange(graph.num_entities), -1, device)
        return self._holdings[device]


def _symmetry(chains: ChainStatistics, role_of_link: Ids, num_roles: int) -> Floats:
    """For each role, from the confidence that one of its links also holds the other way round."""
    symmetry = np.zeros(num_roles, np.float32)
    reverse = chains.features(role_of_link, np.arange(len(role_of_link)) ^ 1)
    np.maximum.at(symmetry, role_of_link, reverse[:, 0])
    return symmetry
