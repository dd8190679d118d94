"""States of the entities that a query reaches, from messages that statistics weigh."""

from typing import Any

from torch import Tensor, nn

from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.counts import NUM_LINK_FEATURES
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.models.pretrained.role_statistics import NUM_ROLE_FEATURES
from refactor_kg.models.pretrained.role_vectors import RoleVectors
from refactor_kg.nn import RoleConv


class PathEncoder(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        channels, width = config.channels, config.pair_channels
        self.lin_asked = nn.Linear(2 * NUM_ROLE_FEATURES, width)
        self.lin_link = nn.Linear(NUM_LINK_FEATURES, width, bias=False)
        self.mlp = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.start = nn.Linear(width, channels)
        self.damping = nn.Linear(width, 1)
        self.convs: Any = nn.ModuleList(RoleConv(channels, width) for _ in range(config.layers))
        self.role_vectors: RoleVectors | None = None

    def forward(self, inputs: Inputs, gate: Tensor | None) -> Tensor:
        """`[pairs, channels]`, for the frontier's pairs."""
        frontier, seed = inputs.frontier, inputs.link_pairs.seed
        links, seeds = self._link_vectors(inputs).split([frontier.graph.num_weights, len(seed)])
        damping = self._damping(inputs, links)
        gate = damping if gate is None else gate * damping
        last_hop = len(frontier.num_pairs) - 1
        graphs = [frontier.within(hop) for hop in range(1, last_hop + 1)]
        x = links.new_zeros(graphs[0].num_nodes, self.start.out_features)
        x = x.index_add_(0, seed, self.start(seeds))
        for layer, conv in enumerate(self.convs):
            graph, following = (graphs[min(hop, last_hop - 1)] for hop in (layer, layer + 1))
            x = conv.step(x, graph, links, gate[: graph.num_facts], following.num_nodes - len(x))
        return x

    def _link_vectors(self, inputs: Inputs) -> Tensor:
        pairs, asked = inputs.link_pairs, self.lin_asked(inputs.asked_features)
        vectors = self.mlp(self.lin_link(pairs.features) + asked.index_select(0, pairs.condition))
        if self.role_vectors is None:
            return vectors
        return vectors + self.role_vectors(pairs.asked, pairs.link_role)

    def _damping(self, inputs: Inputs, links: Tensor) -> Tensor:
        """Each link's factor `degree^-a · degree^-b`, with exponents that the statistics choose."""
        exponent = (self.damping(links)[:, 0] - 1).sigmoid()
        exponent = exponent.index_select(0, inputs.frontier.graph.slots[:, 1].long())
        terms = exponent * inputs.log_degree.to(links).flatten()
        return (-terms[0::2] - terms[1::2]).exp()
