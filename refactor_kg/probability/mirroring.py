"""Relations that a graph stores both ways, where a triple is as likely as its mirror."""

from functools import cached_property

import torch
from torch import Tensor

from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.facts.mirrors import mirror_shares
from refactor_kg.graph.graph_index import GraphIndex

# Looser than for splitting: a graph that lacks a tenth of its facts lacks a tenth of its mirrors.
_LEAST_SHARE, _LEAST_FACTS = 0.8, 6


class Mirroring:
    """Each relation has at most one partner, which may be itself."""

    def __init__(self, graph_index: GraphIndex) -> None:
        self.graph_index, size = graph_index, len(graph_index.arity)
        self.partner, self.share = torch.full((size,), -1), torch.zeros(size, dtype=torch.double)
        pairs, shares = mirror_shares(graph_index.facts, _LEAST_SHARE, _LEAST_FACTS)
        share = dict(zip(map(tuple, pairs.tolist()), shares.tolist(), strict=True))
        for first, second in sorted(share, key=lambda pair: -share[pair]):
            if self.partner[first] < 0 and self.partner[second] < 0:
                self.partner[first], self.partner[second] = second, first
                self.share[first], self.share[second] = share[second, first], share[first, second]

    def mirrors(self, facts: FactTable, chosen: Tensor | None = None) -> FactTable:
        """With each fact that has a mirror, or each `chosen` one of those, turned into it."""
        turns = self.has_mirror(facts) if chosen is None else chosen & self.has_mirror(facts)
        member, head = facts.member.clone(), facts.ptr[:-1][turns]
        member[head], member[head + 1] = facts.member[head + 1], facts.member[head]
        return FactTable(
            self.partner[facts.relation].where(turns, facts.relation), facts.ptr, member
        )

    def has_mirror(self, facts: FactTable) -> Tensor:
        head, tail = facts.member[facts.ptr[:-1]], facts.member[facts.ptr[1:] - 1]
        return (self.partner[facts.relation] >= 0) & (head != tail)

    def is_symmetric(self, facts: FactTable) -> Tensor:
        return self.partner[facts.relation] == facts.relation

    def is_implied(self, facts: FactTable) -> Tensor:
        """Whether the graph has the fact's mirror."""
        return self.has_mirror(facts) & self.graph_index.known.contains(self.mirrors(facts))

    def implied_answers(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """(query, entity) for the answers whose mirror the graph has."""
        partner = self.partner.to(queries.relation.device)[queries.relation]
        asked = (partner >= 0).nonzero().flatten()
        turned = Queries(
            partner[asked], queries.rows[asked, :2].flip(1), 1 - queries.position[asked]
        )
        query, entity = self.graph_index.known.answers(turned)
        return asked[query], entity

    def representatives(self, facts: FactTable, chosen: Tensor | bool = True) -> FactTable:
        """The same fact for a triple and its mirror, if it is `chosen` and the graph lacks both."""
        head, tail = facts.member[facts.ptr[:-1]], facts.member[facts.ptr[1:] - 1]
        is_later = self.partner[facts.relation] < facts.relation
        is_later |= self.is_symmetric(facts) & (head > tail)
        return self.mirrors(facts, is_later & chosen & ~self.is_implied(facts))

    @cached_property
    def lacking(self) -> FactTable:
        """The mirrors of the graph's facts that it doesn't have."""
        facts = self.graph_index.facts
        mirrors = self.mirrors(facts[self.has_mirror(facts)])
        return mirrors[~self.graph_index.known.contains(mirrors)]

    def discount(self, facts: FactTable, missing_per_fact: float) -> Tensor:
        """The factor on the probability of a fact whose mirror is absent too.

        The absent mirrors of the graph's own facts use up a relation's missing facts, except for
        those that chance removes both ways.
        """
        absent = self._absent_per_fact[facts.relation]
        left = torch.maximum(1 - absent / missing_per_fact, absent)
        return left.where(self.has_mirror(facts) & ~self.is_implied(facts), 1)

    def chance(self, facts: FactTable, missing_per_fact: float) -> Tensor:
        """That a fact is true because of its mirror. If more mirrors are absent than a graph
        usually lacks, the others are absent because they are false."""
        share = self.share[facts.relation]
        return share * (missing_per_fact / (1 - share)).clamp(max=1) * self.is_implied(facts)

    @cached_property
    def _absent_per_fact(self) -> Tensor:
        absent, present = (
            facts.relation.bincount(minlength=len(self.partner)).double()
            for facts in (self.lacking, self.graph_index.facts)
        )
        return absent / present.maximum(absent).clamp(min=1)
