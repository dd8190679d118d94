"""KPRN's network, which gives each path a score."""

import numpy as np
import torch
from torch import Tensor, nn

from refactor_kg.facts.arrays import Ids
from refactor_kg.models.recommending.interaction_graph import HAS, InteractionGraph
from refactor_kg.ops.walks.paths import Paths

_INITIAL_STD = 0.1


class PathReader(nn.Module):
    """An LSTM over `[entity ; entity's type ; next relation]`, and two layers on its last state."""

    def __init__(self, graph: InteractionGraph, channels: int) -> None:
        super().__init__()
        self.type_starts = [graph.num_items, graph.first_user]
        self.end = 2 * len(graph.relations)  # The relation after the last node.
        widths = channels // 2, channels // 4, channels // 4
        # Row 0 stays zero: it is a new user's, and that of an entity that dropout hides.
        self.entity = nn.Embedding(1 + len(graph.entities), widths[0], padding_idx=0)
        self.entity_type = nn.Embedding(3, widths[1])
        self.relation = nn.Embedding(self.end + 1, widths[2])
        self.entity.weight.data.mul_(_INITIAL_STD)
        self.lstm = nn.LSTM(sum(widths), channels)
        self.readout = nn.Sequential(
            nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, 1)
        )

    def forward(self, paths: Paths, user: Ids | int, shown: np.ndarray | None = None) -> Tensor:
        """`[paths]`. They start at a user's item, and `shown` is `[paths, nodes with the user]`."""
        device, rows = self.entity.weight.device, np.arange(len(paths.owner))
        if not len(rows):
            return torch.zeros(0, device=device)
        entity = np.insert(paths.nodes, 0, user, axis=1) + 1
        entity_type = np.insert(np.digitize(paths.nodes, self.type_starts), 0, 2, axis=1)
        steps = np.pad(paths.steps, ((0, 0), (1, 1)), constant_values=2 * HAS)
        relation = steps ^ 1  # The role that each step enters.
        relation[rows, paths.length + 1] = self.end
        ids = entity if shown is None else entity * shown, entity_type, relation
        tables = self.entity, self.entity_type, self.relation
        parts = [
            table(torch.from_numpy(index.T).to(device))
            for table, index in zip(tables, ids, strict=True)
        ]
        states, _ = self.lstm(torch.cat(parts, 2))
        last = torch.from_numpy((paths.length + 1) * len(rows) + rows).to(device)
        return self.readout(states.flatten(0, 1).index_select(0, last))[:, 0]
