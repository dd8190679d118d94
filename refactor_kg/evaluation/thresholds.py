"""From a fact's scores to the chance that it is true, as the user's own labels have it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from refactor_kg.evaluation.shortlist import minimise

# Standard deviations, for clues of unit variance: of what all relations share, and of how far one
# relation's weights and threshold may stray from that.
_SHARED_PRIOR, _WEIGHT_PRIOR, _THRESHOLD_PRIOR = 2.0, 0.4, 1.0
_LEAST_SPREAD, _ROUNDS = 0.5, 5
# Of a fact's first slot, of its last, and their mean over all slots.
CLUES = [
    f"{slot}_{clue}"
    for slot in ("first", "last", "mean")
    for clue in ("score", "log_share", "log_probability")
]


class Thresholds(NamedTuple):
    """`σ(clues · weight[relation] − threshold[relation])`."""

    weight: Tensor  # [relations, clues]
    threshold: Tensor  # [relations]

    @classmethod
    def fit(cls, clues: Tensor, relation: Tensor, label: Tensor, num_relations: int) -> Thresholds:
        """A relation departs from the global rule as far as its own labels warrant."""
        clues = clues.double()
        mean, spread = clues.mean(0), clues.std(0, correction=0).clamp(min=_LEAST_SPREAD)
        standard = pad((clues - mean) / spread, (0, 1), value=-1)
        stray = clues.new_tensor([_WEIGHT_PRIOR] * len(mean) + [_THRESHOLD_PRIOR])

        def rules(values: Tensor) -> Tensor:
            return _SHARED_PRIOR * values[0] + stray * values[1:]

        def loss(values: Tensor) -> Tensor:
            logits = vecdot(standard, rules(values).index_select(0, relation))
            misfit = binary_cross_entropy_with_logits(logits, label.double(), reduction="sum")
            return misfit + values.square().sum() / 2

        values = clues.new_zeros(1 + num_relations, len(stray))
        for _ in range(_ROUNDS):
            values = minimise(loss, values)
        weight = rules(values)[:, :-1] / spread
        return cls(weight, rules(values)[:, -1] + weight @ mean)

    @classmethod
    def from_named(cls, columns: dict[str, Tensor]) -> Thresholds:
        """A clue that is newer than the file counts for nothing."""
        threshold = columns["threshold"]
        weights = [columns.get(clue, torch.zeros_like(threshold)) for clue in CLUES]
        return cls(torch.stack(weights, 1), threshold)

    def named(self) -> dict[str, Tensor]:
        return {"threshold": self.threshold, **dict(zip(CLUES, self.weight.T, strict=True))}

    def extended(self, num_relations: int) -> Thresholds:
        """With the average rule for further relations."""
        new = num_relations - len(self.threshold)
        return Thresholds._make(
            torch.cat([rows, rows.mean(0).expand(new, *rows.shape[1:])]) for rows in self
        )

    def probability(self, clues: Tensor, relation: Tensor) -> Tensor:
        return (vecdot(clues.double(), self.weight[relation]) - self.threshold[relation]).sigmoid()
