"""A weighted sample of all the facts that a graph lacks. The withheld ones count as true."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.facts.queries import triple_queries
from refactor_kg.facts.sampling import below, draw_from_groups
from refactor_kg.probability.clues import Clues
from refactor_kg.probability.gaps import EXPECTED_SHARE, Gaps
from refactor_kg.probability.probabilities import Probabilities

_CANDIDATES = 8  # Drawn from each query, before the likelier of them are chosen.
_FALSE_PER_TRUE = 2


class Examples(NamedTuple):
    clues: Clues
    is_true: Tensor  # [facts]
    weight: Tensor  # [facts]: how many each stands for

    @classmethod
    def draw(
        cls, probabilities: Probabilities, withheld: FactTable, size: int, generator: Generator
    ) -> Examples:
        """Up to `size` true ones, and false ones from about as many queries.

        A relation without withheld facts gives no example: nothing shows what it lacks.
        """
        true = withheld[torch.randperm(len(withheld), generator=generator)[:size]]
        false, weight, rough = _candidates(probabilities, withheld, size, generator)
        chance = _inclusion(weight * rough.sigmoid().pow(0.75), _FALSE_PER_TRUE * size)
        is_drawn = torch.rand(len(false), generator=generator) < chance
        facts = FactTable.cat([true, false[is_drawn]])
        weights = torch.full((len(true),), len(withheld) / len(true)), (weight / chance)[is_drawn]
        clues = probabilities.clues(facts, probabilities.standing(facts))
        return cls(clues, torch.arange(len(facts)) < len(true), torch.cat(weights).float())


def corrupted(
    graph: FactTable, facts: FactTable, position: Tensor, generator: Generator
) -> FactTable:
    """With this slot of each fact refilled from a random fact of the graph in the same relation."""
    has_donor = torch.isin(facts.relation, graph.relation)
    facts, position = facts[has_donor], position[has_donor]
    donor = draw_from_groups(graph.ptr[:-1], graph.relation, facts.relation, generator)
    member = facts.member.index_put((facts.ptr[:-1] + position,), graph.member[donor + position])
    return FactTable(facts.relation, facts.ptr, member)


def _candidates(
    probabilities: Probabilities, withheld: FactTable, size: int, generator: Generator
) -> tuple[FactTable, Tensor, Tensor]:
    """False facts, drawn by their scores, with their weights and their rough log odds."""
    tables, weights, rough = [withheld[:0]], [torch.zeros(0)], [torch.zeros(0).double()]
    for queries, stands_for in _population(
        probabilities.gaps, withheld.relation.unique(), size, generator
    ):
        for block, scores in score_blocks(probabilities.scorer, queries):
            tempered = scores * (probabilities.calibration.scale / 2)
            share = (
                tempered.masked_fill_(probabilities.taken(block), -math.inf)
                .softmax(1)
                .nan_to_num_()
            )
            # Evenly spaced draws: an entity is taken once at most, with the chance `share`, capped.
            reach = share.mul_(_CANDIDATES).clamp_(max=1).cumsum(1)
            points = torch.rand(len(block), 1, generator=generator) + torch.arange(_CANDIDATES)
            drawn = torch.searchsorted(reach, points.to(reach), right=True)
            query, place = (drawn < reach.size(1)).nonzero().unbind(1)
            entity = drawn[query, place]
            tables.append(block[query].answered_by(entity).to("cpu"))
            weights.append(stands_for / share[query, entity].cpu())
            rough.append(probabilities.rough_log_odds(block, scores, query, entity))
    facts = FactTable.cat(tables)
    is_false = ~AnswerIndex(withheld).contains(facts)
    return facts[is_false], torch.cat(weights)[is_false], torch.cat(rough)[is_false]


def _inclusion(importance: Tensor, count: int) -> Tensor:
    """Chances in proportion to the importance, at most 1, that sum to about `count`."""
    factor = count / importance.sum()
    for _ in range(5):
        factor *= count / (factor * importance).clamp(max=1).sum()
    return (factor * importance).clamp(max=1)


def _population(
    gaps: Gaps, relations: Tensor, size: int, generator: Generator
) -> Iterator[tuple[Queries, float]]:
    """Samples of the queries for these relations' surest slots, which between them have each
    fact once. With each sample comes the number of queries that one stands for."""
    index, parts = gaps.graph_index, gaps.parts(generator)
    for queries, most in zip(gaps.worth_asking(parts[0]), (size, size // 2), strict=True):
        own = torch.isin(queries.relation, relations).nonzero().flatten()
        chosen = own[torch.randperm(len(own), generator=generator)[:most]]
        yield queries[chosen], len(parts) * len(own) / max(1, len(chosen))
    count = 1 + size // 8
    if len(binary := relations[index.arity[relations] == 2]):
        relation = binary[torch.randint(len(binary), (count,), generator=generator)]
        entity = torch.randint(index.num_entities, (count,), generator=generator)
        odd = triple_queries(entity, relation, gaps.surest_slots[relation])
        yield (
            odd[gaps.expectation(odd)[:, 1] < EXPECTED_SHARE],
            len(binary) * index.num_entities / count,
        )
    is_wide = torch.isin(index.facts.relation, relations) & (index.facts.arity > 2)
    if len(wide := is_wide.nonzero().flatten()):
        yield from _unanswered(gaps, wide, 4 * count, generator)


def _unanswered(
    gaps: Gaps, wide: Tensor, count: int, generator: Generator
) -> Iterator[tuple[Queries, float]]:
    """Wider facts have too many queries to list. These are one entity away from an answered one."""
    index = gaps.graph_index
    facts = index.facts[wide[torch.randint(len(wide), (count,), generator=generator)]]
    asked = gaps.surest_slots[facts.relation]
    given = (asked + 1 + below(facts.arity - 1, generator)) % facts.arity
    queries = corrupted(index.facts, facts, given, generator).queries(facts.ptr[:-1] + asked)
    role = gaps.first_role[facts.relation] + given
    fillers = torch.from_numpy(index.holders.ptr).diff()[role] * (facts.arity - 1)
    yield queries[index.known.count(queries) == 0], len(wide) * float(fillers.median()) / count
