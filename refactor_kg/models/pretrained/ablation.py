"""One query's scores without some facts, estimated without indexing the graph again."""

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.fact_table import Queries
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.inputs import Inputs
from refactor_kg.models.pretrained.network import PretrainedNetwork
from refactor_kg.rules.table import Firings


class Ablation:
    """Deleting some of `facts` hides them from paths, and takes away their groundings.

    Statistics, degrees and profiles stay as they are.
    """

    def __init__(
        self, network: PretrainedNetwork, counts: Counts, query: Queries, facts: Tensor
    ) -> None:
        self.network, self.counts, self.query, self.facts = network, counts, query, facts
        hidden, asked = torch.cat([torch.tensor([-1]), facts]), query.to("cpu")
        fired = counts.rules.engine.fire(asked[torch.zeros_like(hidden)], hidden)
        first, column, _ = distinct_rows([fired.entity, fired.use])
        self.entity, self.use = fired.entity[first], fired.use[first]
        groundings = np.zeros((len(hidden), len(first)), np.float32)
        np.add.at(groundings, (fired.query, column), fired.groundings)
        self.groundings = groundings[0]
        self.share = 1 - groundings[1:] / groundings[0].clip(1)  # [facts, firings]
        rows = counts.graph_index.facts[facts].rows()
        at_answer, at_start = (
            torch.isin(rows, ends[ends >= 0]).any(1) for ends in (asked.answer, asked.given)
        )
        self.sides = np.stack([at_answer, at_start & ~at_answer, ~at_start & ~at_answer])
        self.whole = self._scores([])

    def __call__(self, deleted: list[int]) -> Tensor:
        """`[entities]`: how the scores change without the `facts` at these places."""
        return self._scores(deleted) - self.whole

    def _scores(self, deleted: list[int]) -> Tensor:
        visible = torch.ones(len(self.counts.graph_index.facts), dtype=torch.bool)
        visible[self.facts[deleted]] = False
        inputs = Inputs.of(self.counts, self.query, -1, visible, self._firings(deleted))
        return self.network.terms(inputs).total()[0].cpu()

    def _firings(self, deleted: list[int]) -> Firings:
        """A chain has one fact at each end, so the shares of one end's facts add up. Different
        ends are taken to be independent."""
        lost = self.sides[:, deleted] @ self.share[deleted]
        left = (self.groundings * (1 - lost).clip(0).prod(0)).round().astype(np.int64)
        kept = np.flatnonzero(left)
        return Firings(np.zeros_like(kept), self.entity[kept], self.use[kept], left[kept])
