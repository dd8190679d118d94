"""Each rule's record on the graph, and the weight that follows from it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from refactor_kg.facts.answers import distinct_rows
from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.rules.table import CHAIN_1, JOIN, MAPPING, NUM_KINDS, ROLE, ROW_WIDTH, SAME, USER

_PRIOR_MISSES = 3  # Two hits out of two are no certainty.
_PER_RULE = ("rules", "needed", "hits", "misses", "own", "own_start", "weight")


class RuleWeights(nn.Module):
    """`weight = own + shared[kind] · features(support, confidence)`.

    Most rules have too few examples to learn a weight of their own, so they borrow from all rules
    of their kind with a similar record. In training, a rule's record leaves out the query's own
    fact; otherwise every rule with two examples would look infallible on both.
    """

    rules: Tensor  # [rules, ROW_WIDTH], sorted
    needed: Tensor  # [rules]: with less support, it wouldn't have been mined
    hits: Tensor  # [rules, 2], by direction: answers that it proposed,
    misses: Tensor  # and other entities
    own_start: Tensor  # Where training on the present graph began,
    shared_start: Tensor  # and begins again after an edit
    weight: Tensor  # [rules], as of the last `settle`

    def __init__(self) -> None:
        super().__init__()
        self.shared = nn.Parameter(torch.tensor([0, 0, 0.5, 0.3, 0]).repeat(NUM_KINDS, 1))
        with torch.no_grad():
            self.shared[SAME, 0], self.shared[USER, 0] = -10, 3
        self.register_buffer("shared_start", self.shared.detach().clone())
        self.own = nn.Parameter(torch.zeros(0))
        self.register_buffer("rules", torch.zeros(0, ROW_WIDTH, dtype=torch.long))
        self.register_buffer("needed", torch.zeros(0, dtype=torch.long))
        for name, shape in {
            "hits": (0, 2),
            "misses": (0, 2),
            "own_start": (0,),
            "weight": (0,),
        }.items():
            self.register_buffer(name, torch.zeros(shape))

    @classmethod
    def of(cls, rows: Ids, hits: Array, misses: Array, weight: Tensor) -> RuleWeights:
        """To list rules that were counted and weighed elsewhere."""
        table = cls()
        table.rules, table.weight = torch.from_numpy(rows), weight
        table.hits, table.misses = (torch.from_numpy(n).float() for n in (hits, misses))
        return table

    @property
    def rows(self) -> Ids:
        return self.rules.cpu().numpy()

    @property
    def support(self) -> Tensor:
        return self.hits.amax(1)

    @property
    def best_record(self) -> tuple[Tensor, Tensor]:
        """Its hits, and its proposals that were a hit or no known fact, in the better direction.

        A hub can stop the walks in one direction, which then has few misses but few hits too. So
        both counts come from one direction: that with the higher precision times hits.
        """
        hits = self.support[:, None].where(self._is_undirected[:, None], self.hits)
        cases = hits + self.misses
        better = (hits.square() / cases.clamp(min=1)).argmax(1).masked_fill(self._is_undirected, 0)
        return hits.gather(1, better[:, None])[:, 0], cases.gather(1, better[:, None])[:, 0]

    @property
    def pooled_confidence(self) -> Tensor:
        return self._over_directions(self.support)

    def features(self, num_entities: int) -> Tensor:
        """`[2, rules, features]`: as they are, and with one hit left out. 0 for an unmined rule."""
        support = torch.stack([self.support, (self.support - 1).clamp(min=0)])
        confidence = torch.stack([self._over_directions(hits) for hits in support])
        lift = (confidence * num_entities).log1p()
        columns = torch.ones_like(lift), support.log1p(), confidence, confidence.sqrt(), lift
        scale = lift.new_tensor([0.3, 0.2, 3, 2, 0.2])  # So that one learning rate suits them all.
        return torch.stack(columns, 2) * scale * (support >= self.needed)[:, :, None]

    def forward(self, features: Tensor, rule: Tensor) -> Tensor:
        """The weights of these rules, from a row of features for each."""
        kind = self.rules[:, 0].index_select(0, rule)
        # With no hit, a chain of one atom is a warning, as the rule of an entity with itself is.
        kind = kind.masked_fill((kind == CHAIN_1) & (features[:, 1] == 0), SAME)
        shared = (features @ self.shared.t()).gather(1, kind[:, None])[:, 0]
        return shared + self.own.index_select(0, rule) * (features[:, 0] > 0)

    @torch.no_grad()
    def settle(self, features: Tensor) -> None:
        self.weight = self(features[0], torch.arange(len(self.rules), device=features.device))

    def start_here(self) -> None:
        self.own_start, self.shared_start = self.own.detach().clone(), self.shared.detach().clone()

    def start_again(self) -> None:
        self.own.data, self.shared.data = self.own_start.clone(), self.shared_start.clone()

    def keep(self, index: Ids) -> None:
        self._replace({name: getattr(self, name).detach()[index] for name in _PER_RULE})

    def add(self, rows: Ids, needed: Ids) -> None:
        """Rules that are here already keep their record."""
        columns = {name: getattr(self, name).detach() for name in _PER_RULE}
        new = {name: old.new_zeros(len(rows), *old.shape[1:]) for name, old in columns.items()}
        new["rules"][:], new["needed"][:] = torch.from_numpy(rows), torch.from_numpy(needed)
        self._replace({name: torch.cat([columns[name], new[name]]) for name in _PER_RULE})
        self.sort()

    def sort(self) -> None:
        self.keep(distinct_rows(self.rows.T)[0])

    def record(self, hits: np.ndarray, misses: np.ndarray, pooled: bool) -> None:
        """Add counts from other facts, or else keep for each rule the fuller of two records."""
        new_hits, new_misses = (
            torch.from_numpy(n).view(-1, 2).to(self.hits) for n in (hits, misses)
        )
        if pooled:
            self.hits, self.misses = self.hits + new_hits, self.misses + new_misses
        else:
            fuller = (new_hits + new_misses - self.hits - self.misses).sum(1) > 0
            self.hits[fuller], self.misses[fuller] = new_hits[fuller], new_misses[fuller]

    def _over_directions(self, support: Tensor) -> Tensor:
        """One cautious confidence per rule: the share of its proposals that were the answer."""
        both = support[:, None] / (support[:, None] + self.misses + _PRIOR_MISSES)
        return torch.where(self._is_undirected, both[:, 0], both.prod(1).sqrt())

    @property
    def _is_undirected(self) -> Tensor:
        """Some kinds keep their whole record in direction 0."""
        return torch.isin(self.rules[:, 0], self.rules.new_tensor([ROLE, MAPPING, JOIN]))

    def _replace(self, columns: dict[str, Tensor]) -> None:
        for name, column in columns.items():
            setattr(self, name, nn.Parameter(column) if name == "own" else column)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        resize_for(self, state_dict, prefix, _PER_RULE)
        super()._load_from_state_dict(state_dict, prefix, *others)


def resize_for(module: nn.Module, state_dict: Any, prefix: str, names: Iterable[str]) -> None:
    """Give tensors whose length training decides the lengths that are about to be loaded."""
    for name in names:
        old, size = getattr(module, name), len(state_dict[prefix + name])
        if size != len(old):
            new = old.new_zeros(size, *old.shape[1:])
            setattr(module, name, nn.Parameter(new) if isinstance(old, nn.Parameter) else new)
