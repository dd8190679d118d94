"""Ways to draw negatives, and the softmax over them that stands for the one over all entities."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric.utils import softmax

from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.arrays import Ids
from refactor_kg.facts.devices import moved
from refactor_kg.facts.fact_table import FactTable, Queries
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.training.optimizers import read_rows

UNIFORM_DRAWS, POPULAR_DRAWS = 512, 256
_EVEN_SHARE = 0.25  # Of a query's draws, so that a proposal with a poor score is still corrected.


def uniform_entities(num_entities: int, count: int, generator: torch.Generator) -> Tensor:
    return torch.randint(num_entities, (count,), generator=generator)


def popular_entities(facts: FactTable, count: int, generator: torch.Generator) -> Tensor:
    """Each is drawn in proportion to its facts."""
    return facts.member[torch.randint(len(facts.member), (count,), generator=generator)]


def uniform_except(num_entities: int, count: int, known: Ids, random: np.random.Generator) -> Ids:
    """Those of `count` uniform draws that aren't `known`."""
    drawn = random.integers(num_entities, size=count)
    return drawn[~np.isin(drawn, known)]


def with_corruptions(
    triples: Tensor, graph_index: GraphIndex, self_loops: float, generator: torch.Generator
) -> Tensor:
    """From `[3, facts]` to `[3, 2, pairs]`: each fact beside a copy with another head or tail,
    unless that is a fact too. In the share `self_loops` of the copies, both ends are the same."""
    row = 2 * torch.randint(2, triples[:1].shape, generator=generator)
    entity = uniform_entities(graph_index.num_entities, triples.size(1), generator)
    is_loop = torch.rand(row.shape, generator=generator) < self_loops
    false = triples.scatter(0, row, triples.gather(0, 2 - row).where(is_loop, entity))
    is_fact = graph_index.known.contains(FactTable.from_rows(false[1], false[::2].t()))
    return torch.stack([triples, false], 1)[:, :, ~is_fact]


class Proposals(NamedTuple):
    """Entities that score unusually for a query, such as those near it.

    `Negatives` reads the ids on the CPU, so they may stay there while the scores are on a device.
    """

    query: Tensor
    entity: Tensor
    score: Tensor

    def rates(self, draws: int) -> Tensor:
        """How often each is to be drawn, on average, if a query has this many draws."""
        query, score = moved((self.query, self.score.detach()), "cpu")
        by_score, evenly = softmax(score, query), 1 / query.bincount()[query]
        return draws * by_score.lerp(evenly, _EVEN_SHARE)


class Negatives(NamedTuple):
    """The entities of one training step's softmax, with its answers, on the CPU.

    It stands for the softmax over all, because each logit is lowered by the log of its entity's
    chance of being among them. The exact softmax is the one with `every` entity drawn.
    """

    entity: Tensor  # ascending
    log_chance: Tensor

    @classmethod
    def every(cls, num_entities: int) -> Negatives:
        return cls(torch.arange(num_entities), torch.zeros(num_entities))

    @classmethod
    def around(cls, present: Tensor, rate: Tensor, generator: torch.Generator) -> Negatives:
        """The `present` entities and some random ones. `rate` is how often each of all entities
        is present, on average."""
        if len(rate) <= UNIFORM_DRAWS:
            return cls.every(len(rate))
        drawn = uniform_entities(len(rate), UNIFORM_DRAWS, generator)
        entity = torch.cat([present.cpu(), drawn]).unique()
        return cls(entity, _at_least_once(rate[entity] + UNIFORM_DRAWS / len(rate)).log())

    @classmethod
    def of(
        cls,
        queries: Queries,
        graph_index: GraphIndex,
        proposals: Proposals,
        draws: int,
        generator: torch.Generator,
    ) -> Negatives:
        """The queries' answers, about `draws` of each one's proposals, and popular entities."""
        facts, rates = graph_index.facts, proposals.rates(draws)
        popular = popular_entities(facts, POPULAR_DRAWS, generator)
        is_drawn = torch.rand(len(rates), generator=generator) < _at_least_once(rates)
        proposed = proposals.entity.cpu()
        present = torch.cat([queries.answer.cpu(), popular, proposed[is_drawn]])
        rate = graph_index.degree(None).mul_((len(queries) + POPULAR_DRAWS) / len(facts.member))
        rate.index_add_(0, proposed, rates)
        return cls.around(present, rate, generator)

    def rows(self, table: Tensor, sparse: bool) -> Tensor:
        """Their rows of an entity table: if that is all of them, the table and not a copy."""
        return table if len(self.entity) == len(table) else read_rows(table, self.entity, sparse)

    def columns(self, entity: Tensor) -> Tensor:
        """Each one's place among the negatives, or -1."""
        table = torch.full((int(self.entity[-1]) + 2,), -1, dtype=torch.int32)
        table[self.entity] = torch.arange(len(self.entity), dtype=torch.int32)
        return table[entity.cpu().clamp(max=len(table) - 1)].to(entity)

    def add(self, scores: Tensor, proposals: Proposals) -> Tensor:
        """`scores` is `[queries, negatives]`, and gains the scores of the proposals among them."""
        query, entity = moved((proposals.query, proposals.entity), "cpu")
        column = self.columns(entity)
        kept = (column >= 0).nonzero().flatten()
        query, column, kept = moved((query[kept], column[kept], kept), scores.device)
        return add_scores(scores, Proposals(query, column, proposals.score.index_select(0, kept)))

    def loss(self, scores: Tensor, queries: Queries, known: AnswerIndex) -> Tensor:
        """`filtered_loss`, from `[queries, negatives]` scores."""
        queries = queries.to("cpu")
        query, answer = _other_answers(queries, known)
        column = self.columns(answer)
        ids = self.columns(queries.answer), query[column >= 0], column[column >= 0]
        log_chance, ids = moved((self.log_chance.to(scores.dtype), ids), scores.device)
        return _masked_loss(scores - log_chance, *ids)


def add_scores(scores: Tensor, proposals: Proposals) -> Tensor:
    """In place, to `[queries, entities]` scores."""
    place = proposals.query * scores.size(1) + proposals.entity
    return scores.view(-1).index_add_(0, place, proposals.score).view(scores.shape)


def filtered_loss(scores: Tensor, queries: Queries, known: AnswerIndex) -> Tensor:
    """The mean cross-entropy, without each query's other answers. It changes `scores`."""
    queries = queries.to("cpu")
    ids = queries.answer, *_other_answers(queries, known)
    return _masked_loss(scores, *moved(ids, scores.device))


def _at_least_once(rate: Tensor) -> Tensor:
    return -(-rate).expm1()


def _other_answers(queries: Queries, known: AnswerIndex) -> tuple[Tensor, Tensor]:
    query, answer = known.answers(queries)
    is_other = answer != queries.answer[query]
    return query[is_other], answer[is_other]


def _masked_loss(scores: Tensor, target: Tensor, query: Tensor, other: Tensor) -> Tensor:
    scores[query, other] = scores.new_full((), -math.inf)  # A float would be copied from the host.
    return cross_entropy(scores, target)
