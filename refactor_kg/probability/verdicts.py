"""The facts that a user has accepted or rejected, and what they teach about similar ones."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from refactor_kg.evaluation.shortlist import minimise
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact import MAX_ARITY
from refactor_kg.facts.fact_table import FactTable, offsets
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.overlap import Overlap

# Standard deviations, in log odds: how far the model is expected to be off for all facts of a
# relation, and for all with one entity in one role.
_RELATION_STRAY, _ENTITY_STRAY = 0.5, 0.7
_ENTITY_SPAN = 2**32
_UNLIKELY = -4.0  # Log odds. An added fact below them was no suggestion, and is no verdict on one.


@dataclass(frozen=True, eq=False)
class Verdicts:
    """A logistic regression on relations and on entities in roles, kept as a weight per verdict.

    So dropping a verdict drops its part in what was learned.
    """

    facts: FactTable
    is_true: Tensor
    surprise: Tensor  # [facts]: the verdict, as 0 or 1, less the probability fitted to it

    @classmethod
    def learned(cls, facts: FactTable, is_true: Tensor, log_odds: Tensor) -> Verdicts:
        """`log_odds` are those from before the verdicts. Infinite ones teach nothing."""
        teaches = log_odds.isfinite() & (log_odds > _UNLIKELY)
        surprise = torch.zeros(len(facts), dtype=torch.double)
        if (teaches & ~is_true).any():
            surprise[teaches] = _surprise(facts[teaches], is_true[teaches], log_odds[teaches])
        return cls(facts, is_true, surprise).only(~is_true | (surprise != 0))

    @classmethod
    def from_named(cls, tensors: dict[str, Tensor], graph: KnowledgeGraph) -> Verdicts:
        relation = tensors["relation"]
        facts = FactTable(relation, offsets(graph.arity[relation]), tensors["member"])
        return cls(graph.with_table(facts).table, tensors["is_true"], tensors["surprise"])

    def named(self) -> dict[str, Tensor]:
        ids = {"relation": self.facts.relation, "member": self.facts.member}
        return ids | {"is_true": self.is_true, "surprise": self.surprise}

    def __len__(self) -> int:
        return len(self.facts)

    def __add__(self, other: Verdicts) -> Verdicts:
        return Verdicts(
            FactTable.cat([self.facts, other.facts]),
            torch.cat([self.is_true, other.is_true]),
            torch.cat([self.surprise, other.surprise]),
        )

    @property
    def false(self) -> FactTable:
        return self.facts[~self.is_true]

    def only(self, mask: Tensor) -> Verdicts:
        return Verdicts(self.facts[mask], self.is_true[mask], self.surprise[mask])

    def agreeing_with(self, facts: FactTable) -> Verdicts:
        """Without accepted facts that a graph has lost, and rejected ones that it has gained."""
        return self.only(AnswerIndex(facts).contains(self.facts) == self.is_true)

    def moved(self, old: KnowledgeGraph, new: KnowledgeGraph) -> Verdicts | None:
        """Verdicts may reveal old facts. So a graph that lacks any gets only the rejections, as
        far as it has facts about their entities, and nothing of what they taught."""
        member = new.entities.ids(old.entities)[self.facts.member]
        is_absent = member < 0
        fact, is_kept = self.facts.slot_facts()[0], torch.ones(len(self), dtype=torch.bool)
        surprise = self.surprise
        if not Overlap.of(old, new).keeps_all:
            is_absent = ~torch.isin(member, new.table.member)
            is_kept, surprise = ~self.is_true, torch.zeros_like(surprise)
        is_kept[fact[is_absent]] = False
        facts = FactTable(self.facts.relation, self.facts.ptr, member)
        kept = Verdicts(facts, self.is_true, surprise).only(is_kept)
        return kept.agreeing_with(new.table) or None

    def shift(self, facts: FactTable) -> Tensor:
        """What to add to these facts' log odds."""
        keys, effect = self._effects
        owner, key, _ = _traits(facts)
        place = torch.searchsorted(keys[:-1], key)
        found = effect[place] * (keys[place] == key)
        return effect.new_zeros(len(facts)).index_add_(0, owner, found)

    @cached_property
    def _effects(self) -> tuple[Tensor, Tensor]:
        owner, key, stray = _traits(self.facts)
        keys, place = key.unique(return_inverse=True)
        return keys, place.bincount(self.surprise[owner] * stray.square())


def _traits(facts: FactTable) -> tuple[Tensor, Tensor, Tensor]:
    """(fact, key, standard deviation) for each fact's relation, and for each of its slots."""
    fact, position = facts.slot_facts()
    role = facts.relation[fact] * MAX_ARITY + position
    stray = torch.full((len(facts) + len(fact),), _ENTITY_STRAY, dtype=torch.double)
    stray[: len(facts)] = _RELATION_STRAY
    key = torch.cat([-1 - facts.relation, role * _ENTITY_SPAN + facts.member])
    return torch.cat([torch.arange(len(facts)), fact]), key, stray


def _surprise(facts: FactTable, is_true: Tensor, log_odds: Tensor) -> Tensor:
    """Users add true facts that no one suggested, so a surplus of them is fitted and dropped."""
    owner, key, stray = _traits(facts)
    keys, place = key.unique(return_inverse=True)

    def logits(values: Tensor) -> Tensor:
        return log_odds.index_add(0, owner, stray * values[1:][place]) + softplus(values[0])

    def loss(values: Tensor) -> Tensor:
        misfit = binary_cross_entropy_with_logits(logits(values), is_true.double(), reduction="sum")
        return misfit + values[1:].square().sum() / 2

    return is_true.double() - logits(minimise(loss, log_odds.new_zeros(1 + len(keys)))).sigmoid()
