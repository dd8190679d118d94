"""From a fact's scores to the chance that it is true, as the user's own labels have it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from refactor_kg.evaluation.shortlist import minimise
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.probability.clues import CLUES as SLOT_CLUES
from refactor_kg.probability.probabilities import Probabilities, Progress
from refactor_kg.probability.released_clues import RELEASED_CLUES, released_clues

# Standard deviations, for clues of unit variance: of what all relations share, and of how far one
# relation's weights and threshold may stray from that.
_SHARED_PRIOR, _WEIGHT_PRIOR, _THRESHOLD_PRIOR = 2.0, 0.4, 1.0
_LEAST_SPREAD, _ROUNDS = 0.5, 5
_OF_A_SLOT = "log_share", "lead", "known_answers"
# Of a fact's first slot, of its last, and their mean over all slots; and of the whole fact.
CLUES = [f"{slot}_{clue}" for slot in ("first", "last", "mean") for clue in _OF_A_SLOT]
CLUES += ["log_odds"]


def threshold_clues(probabilities: Probabilities, facts: FactTable, progress: Progress) -> Tensor:
    """`[facts, CLUES]`, for facts that the graph lacks."""
    standing = probabilities.standing(facts, progress)
    clues = probabilities.clues(facts, standing)
    slots = clues.values[:, [SLOT_CLUES.index(name) for name in _OF_A_SLOT]]
    ends = slots[facts.ptr[:-1]], slots[facts.ptr[1:] - 1]
    return torch.column_stack(
        [*ends, clues.mean(slots), probabilities.from_standing(facts, standing)]
    )


class Thresholds(NamedTuple):
    """`σ(clues · weight[relation] − threshold[relation])`."""

    weight: Tensor  # [relations, clues]
    threshold: Tensor  # [relations]
    released: Tensor | None = None  # From a file of format 1: what `released_clues` needs.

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
        threshold, released = columns["threshold"], columns.get("released")
        weights = [columns.get(clue, torch.zeros_like(threshold)) for clue in _names(released)]
        return cls(torch.stack(weights, 1), threshold, released)

    def named(self) -> dict[str, Tensor]:
        columns = dict(zip(_names(self.released), self.weight.T, strict=True))
        released = {} if self.released is None else {"released": self.released}
        return {"threshold": self.threshold, **columns, **released}

    def extended(self, num_relations: int) -> Thresholds:
        """With the average rule for further relations."""
        new = num_relations - len(self.threshold)
        weight, threshold = (
            torch.cat([rows, rows.mean(0).expand(new, *rows.shape[1:])])
            for rows in (self.weight, self.threshold)
        )
        return self._replace(weight=weight, threshold=threshold)

    def probability(
        self, probabilities: Probabilities, facts: FactTable, progress: Progress
    ) -> Tensor:
        """For facts that the graph lacks."""
        if self.released is None:
            clues = threshold_clues(probabilities, facts, progress)
        else:
            clues = released_clues(probabilities.scorer, probabilities.gaps, self.released, facts)
        weight, threshold = self.weight[facts.relation], self.threshold[facts.relation]
        return (vecdot(clues.double(), weight) - threshold).sigmoid()


def _names(released: Tensor | None) -> list[str]:
    return CLUES if released is None else RELEASED_CLUES
