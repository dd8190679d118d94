"""The rules that propose a candidate, weighed by their records and pooled."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.counted_rules import NUM_RULE_FEATURES
from refactor_kg.models.pretrained.inputs import Inputs

# A pool is `log(1 + Σ vote^p) / p`. With p = 1 many weak rules add up, and with 4 the best decides.
POWERS = 1, 4
_LOG_VOTE_RANGE = -30, 60  # Within it, float32 sums neither overflow nor turn subnormal.


class Votes(NamedTuple):
    firing: list[Tensor]  # For each pool, `[firings]`: `vote^p`
    total: Tensor  # [pools, candidates]: their sums
    pooled: Tensor  # [pools, candidates]

    def shared_out(self, score: Tensor, candidate: Tensor) -> Tensor:
        """Each firing's part of `[pools, candidates]` scores, in proportion to its votes."""
        return (torch.stack(self.firing) / self.total[:, candidate] * score[:, candidate]).sum(0)


class RuleVoter(nn.Module):
    """`log vote = a + b · log(groundings) + c · log(the rule's groundings for any candidate)`,
    where a, b and c come from the rule's kind, hits and misses."""

    powers: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.hidden_channels
        self.mlp = nn.Sequential(
            nn.Linear(NUM_RULE_FEATURES, width), nn.ReLU(), nn.Linear(width, 3 * len(POWERS))
        )
        self.register_buffer("powers", torch.tensor(POWERS, dtype=torch.float32), persistent=False)

    def lone_votes(self, rule_features: Tensor) -> Tensor:
        """The pools' sum for a candidate that has one grounding of one rule, and no competitor."""
        base = self.mlp(rule_features).view(-1, len(POWERS), 3)[:, :, 0]
        return (softplus(2 * self.powers * base) / self.powers).sum(1)

    def forward(self, inputs: Inputs) -> Votes:
        candidates = inputs.candidates
        own, of_all = (n.float().log() for n in (candidates.groundings, candidates.all_groundings))
        coefficients = self.mlp(inputs.rule_features).t().contiguous().view(len(POWERS), 3, -1)
        firing, totals = [], []
        for power, (base, own_gain, all_gain) in zip(POWERS, coefficients, strict=True):
            scaled = 2 * power * base, power * own_gain.sigmoid(), -power * (all_gain - 1).sigmoid()
            a, b, c = (values.index_select(0, candidates.firing_use) for values in scaled)
            firing.append(a.addcmul(b, own).addcmul(c, of_all).clamp(*_LOG_VOTE_RANGE).exp())
            total = own.new_zeros(len(candidates.query))
            totals.append(total.index_add_(0, candidates.firing_candidate, firing[-1]))
        sums = torch.stack(totals)
        return Votes(firing, sums, sums.log1p() / self.powers[:, None])
