"""The one place where a fact gets its probability."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from refactor_kg.evaluation.ranking import Ranker, slot_blocks
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.ops.distributed import ALONE, Shard
from refactor_kg.probability.calibration import MISSING_PER_FACT, Calibration, log_odds
from refactor_kg.probability.clues import STANDING, Clues, count_clues, standings
from refactor_kg.probability.cycles import Cycles
from refactor_kg.probability.gaps import Gaps
from refactor_kg.probability.mirroring import Mirroring
from refactor_kg.probability.verdicts import Verdicts

_LEAST_CASES = 10  # Of a regularity without an exception. Fewer may be a coincidence.
_FACTS_AT_ONCE = 2**16
_LEEWAY = 0.3  # In log odds

type Progress = Callable[[float], object]


@dataclass(frozen=True, eq=False)
class Probabilities:
    """A fact's log odds come from the queries of all its slots, so they are the same from each.

    Calls sort by the log odds, which don't round to 0 or 1. Facts are on the CPU.
    """

    scorer: Ranker
    gaps: Gaps
    calibration: Calibration
    is_pretrained: bool
    verdicts: Verdicts | None = None

    def recalibrated(self, **changes: Any) -> Probabilities:
        return replace(self, calibration=replace(self.calibration, **changes))

    def of(self, facts: FactTable) -> Tensor:
        return self.calibration.probability(self.log_odds(facts))

    def log_odds(
        self, facts: FactTable, progress: Progress = lambda _: None, shard: Shard = ALONE
    ) -> Tensor:
        """Infinite for the graph's facts, and for those that are ruled out."""
        is_known = self.graph_index.known.contains(facts)
        is_open = ~is_known & ~self.rules_out(facts)
        found = torch.where(is_known, math.inf, -math.inf).double()
        asked = self.mirroring.representatives(facts[is_open])
        found[is_open] = self.from_standing(asked, self.standing(asked, progress, shard))
        return found

    def rules_out(self, facts: FactTable) -> Tensor:
        return self.graph_index.loop_ban.rules_out(facts) | self.rejected.contains(facts)

    def as_if_missing(self, fact: FactTable, scores: Tensor) -> Tensor:
        """The log odds of one fact of the graph, from `[slots, entities]` scores without it."""
        slots = fact.queries()
        own = torch.arange(len(slots)), slots.answer
        taken = self._no_rivals(slots).index_put_(own, torch.tensor(False))
        return self.from_standing(
            fact, standings(scores, self.calibration.scale, taken, *own), hidden=1
        )

    def rough_log_odds(
        self, block: Queries, scores: Tensor, query: Tensor, entity: Tensor
    ) -> Tensor:
        """From the candidates' own query alone, to choose which are worth `log_odds`."""
        own = standings(scores, self.calibration.scale, self._no_rivals(block), query, entity)
        return self.seen_from_one_slot(block[query].to("cpu"), entity.cpu(), own)

    def seen_from_one_slot(self, asked: Queries, entity: Tensor, own: Tensor) -> Tensor:
        """The log odds of each query's entity, given only its standing there."""
        facts = asked.answered_by(entity)
        standing = torch.zeros(len(facts.member), len(STANDING))
        standing[facts.ptr[:-1] + asked.position] = own
        return self.from_standing(facts, standing)

    def taken(self, queries: Queries) -> Tensor:
        """`[queries, entities]`: the known answers, and those that are ruled out."""
        mask = self._no_rivals(queries)
        mask[self.rejected.answers(queries)] = True
        return mask

    def _no_rivals(self, queries: Queries) -> Tensor:
        """Rejected answers keep their share: a query may have no answer left to inherit it."""
        mask = queries.rows.new_zeros(len(queries), self.scorer.num_entities, dtype=torch.bool)
        mask[self.graph_index.known.answers(queries)] = True
        mask[self.graph_index.loop_ban.answers(queries)] = True
        return mask

    def standing(
        self, facts: FactTable, progress: Progress = lambda _: None, shard: Shard = ALONE
    ) -> Tensor:
        """`[slots, STANDING]`: how each slot's entity stands among its query's candidates."""
        found, scale = torch.zeros(len(facts.member), len(STANDING)), self.calibration.scale
        for queries, scores, slot, row, done in slot_blocks(self.scorer, facts.queries(), shard):
            own = row.to(scores.device), facts.member[slot].to(scores.device)
            found[slot] = standings(scores, scale, self._no_rivals(queries), *own)
            progress(done)
        return shard.summed(found)

    def clues(self, facts: FactTable, standing: Tensor, hidden: int = 0) -> Clues:
        counts = count_clues(self.gaps, facts.queries(), self.is_pretrained, hidden)
        return Clues.of(facts, standing, counts)

    def from_standing(self, facts: FactTable, standing: Tensor, hidden: int = 0) -> Tensor:
        """The log odds of facts that the graph lacks, from their slots' standing."""
        found = [torch.zeros(0, dtype=torch.double)]
        weights = {name: tensor.double() for name, tensor in self.calibration.weights.items()}
        for start in range(0, len(facts), _FACTS_AT_ONCE):
            some = facts[start : start + _FACTS_AT_ONCE]
            own = standing[facts.ptr[start] :][: len(some.member)]
            # Rounded from double precision, they don't depend on the batch.
            odds = log_odds(weights, self.clues(some, own, hidden)).float()
            odds = odds.minimum(self._exclusive_limit(some, own))
            found.append(self._with_regularities(some, odds, hidden))
        return self.with_verdicts(facts, torch.cat(found))

    def with_verdicts(self, facts: FactTable, odds: Tensor) -> Tensor:
        """These log odds, moved by the user's verdicts on similar facts."""
        return odds if self.verdicts is None else odds + self.verdicts.shift(facts)

    def second_answers(self, facts: FactTable, hidden: int = 0) -> Tensor:
        """If the fact would be a query's second answer where none has two: how many have one."""
        slots = facts.queries()
        cases = self._single_answers(slots) * (self.graph_index.known.count(slots) > hidden)
        return torch.zeros(len(facts)).scatter_reduce(0, facts.slot_facts()[0], cases, "amax")

    def first_cycles(self, facts: FactTable) -> Tensor:
        """If the fact would close its relation's first cycle: how many triples continue another."""
        cases = self._cycles.chained
        return cases[facts.relation] * self._cycles.closed_by(facts, cases >= _LEAST_CASES)

    @property
    def graph_index(self) -> GraphIndex:
        return self.gaps.graph_index

    @cached_property
    def mirroring(self) -> Mirroring:
        return Mirroring(self.graph_index)

    @cached_property
    def rejected(self) -> AnswerIndex:
        """The facts that the user called false, and their mirrors unless the graph has those."""
        facts = self.graph_index.facts[:0]
        if self.verdicts is not None:
            facts = FactTable.cat(
                [self.verdicts.false, self.mirroring.mirrors(self.verdicts.false)]
            )
            facts = facts[~self.graph_index.known.contains(facts)]
        return AnswerIndex(facts)

    @cached_property
    def _cycles(self) -> Cycles:
        return Cycles(self.graph_index)

    def _single_answers(self, slots: Queries) -> Tensor:
        """If no query of the slot's role has two answers, and enough have one: how many."""
        role = self.gaps.role(slots)
        cases = self.gaps.queries_with(role, 1) * (self.gaps.queries_with(role, 2) == 0)
        return cases * (cases >= _LEAST_CASES)

    def _exclusive_limit(self, facts: FactTable, standing: Tensor) -> Tensor:
        """The highest log odds at which answers that exclude each other sum to no more than 1."""
        # Other methods' shares can be far too flat on a small graph.
        is_single = (self._single_answers(facts.queries()) > 0) & self.is_pretrained
        log_share = standing[:, STANDING.index("log_share")] * is_single
        least = torch.zeros(len(facts)).scatter_reduce(0, facts.slot_facts()[0], log_share, "amin")
        return least - (-least.expm1()).abs().log()

    def _with_regularities(self, facts: FactTable, odds: Tensor, hidden: int) -> Tensor:
        """With what the graph holds to. After n cases without an exception, the next has the odds
        1 : n + 1 of being one, by the rule of succession; a fact that is one is no likelier."""
        cases = torch.maximum(self.second_answers(facts, hidden), self.first_cycles(facts)).double()
        factor = self.mirroring.discount(facts, MISSING_PER_FACT) / (cases + 2).where(cases > 0, 1)
        # The logit of `factor * sigmoid(odds)`.
        odds = factor.log() - torch.logaddexp((1 - factor).log(), -odds.double())
        implied = (self.mirroring.chance(facts, MISSING_PER_FACT) * (cases == 0)).logit()
        # The graph's own count is the better guide. The model's odds only order what it implies.
        return torch.where(implied > -math.inf, implied + _LEEWAY * (odds / 4).tanh(), odds)
