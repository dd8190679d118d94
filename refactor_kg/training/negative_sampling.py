"""The softmax loss, over all entities or over a sample that stands for them."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric.utils import softmax

from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph.graph_index import GraphIndex

_UNIFORM_DRAWS, _POPULAR_DRAWS = 512, 256
_EVEN_SHARE = 0.25  # Of a query's draws, so that a proposal with a poor score is still corrected.


class Proposals(NamedTuple):
    """Entities that score unusually for a query, such as those near it."""

    query: Tensor
    entity: Tensor
    score: Tensor

    def rates(self, draws: int) -> Tensor:
        """How often each is to be drawn, on average, if a query has this many draws."""
        by_score = softmax(self.score.detach(), self.query).cpu()
        evenly = 1 / self.query.bincount()[self.query].cpu()
        return draws * by_score.lerp(evenly, _EVEN_SHARE)


class Rivals(NamedTuple):
    """The entities of one training step's softmax, on the CPU.

    It stands for the softmax over all, because each logit is lowered by the log of its entity's
    chance of being among them.
    """

    entity: Tensor  # ascending
    log_chance: Tensor

    @classmethod
    def around(cls, present: Tensor, rate: Tensor, generator: torch.Generator) -> Rivals:
        """The `present` entities and some random ones. `rate` is how often each of all entities
        is present, on average."""
        if len(rate) <= _UNIFORM_DRAWS:
            return cls(torch.arange(len(rate)), torch.zeros(len(rate)))
        drawn = torch.randint(len(rate), (_UNIFORM_DRAWS,), generator=generator)
        entity = torch.cat([present.cpu(), drawn]).unique()
        return cls(entity, _at_least_once(rate[entity] + _UNIFORM_DRAWS / len(rate)).log())

    @classmethod
    def of(
        cls,
        queries: Queries,
        graph_index: GraphIndex,
        proposals: Proposals,
        draws: int,
        generator: torch.Generator,
    ) -> Rivals:
        """The queries' answers, about `draws` of each one's proposals, and popular entities."""
        member, rates = graph_index.facts.member, proposals.rates(draws)
        popular = member[torch.randint(len(member), (_POPULAR_DRAWS,), generator=generator)]
        is_drawn = torch.rand(len(rates), generator=generator) < _at_least_once(rates)
        proposed = proposals.entity.cpu()
        present = torch.cat([queries.answer.cpu(), popular, proposed[is_drawn]])
        rate = graph_index.degree(None).mul_((len(queries) + _POPULAR_DRAWS) / len(member))
        rate.index_add_(0, proposed, rates)
        return cls.around(present, rate, generator)

    def columns(self, entity: Tensor) -> Tensor:
        """Each one's place among the rivals, or -1."""
        table = torch.full((int(self.entity[-1]) + 2,), -1, dtype=torch.int32)
        table[self.entity] = torch.arange(len(self.entity), dtype=torch.int32)
        return table[entity.cpu().clamp(max=len(table) - 1)].to(entity)

    def add(self, scores: Tensor, proposals: Proposals) -> Tensor:
        """`scores` is `[queries, rivals]`, and gains the scores of the proposals among them."""
        column = self.columns(proposals.entity)
        kept = (column >= 0).nonzero().flatten()
        own = proposals.query[kept], column[kept], proposals.score.index_select(0, kept)
        return add_scores(scores, Proposals(*own))

    def loss(self, scores: Tensor, queries: Queries, known: AnswerIndex) -> Tensor:
        """`filtered_loss`, from `[queries, rivals]` scores."""
        query, answer = known.answers(queries)
        column = self.columns(answer)
        logits = scores - self.log_chance.to(scores)
        target = self.columns(queries.answer)
        return _masked_loss(logits, target, query[column >= 0], column[column >= 0])


def add_scores(scores: Tensor, proposals: Proposals) -> Tensor:
    """In place, to `[queries, entities]` scores."""
    place = proposals.query * scores.size(1) + proposals.entity
    return scores.view(-1).index_add_(0, place, proposals.score).view(scores.shape)


def filtered_loss(scores: Tensor, queries: Queries, known: AnswerIndex) -> Tensor:
    """The mean cross-entropy, where a query's other answers are no rivals. It changes `scores`."""
    return _masked_loss(scores, queries.answer, *known.answers(queries))


def _at_least_once(rate: Tensor) -> Tensor:
    return -(-rate).expm1()


def _masked_loss(scores: Tensor, target: Tensor, query: Tensor, answer: Tensor) -> Tensor:
    is_other = answer != target[query]
    scores[query[is_other], answer[is_other]] = -math.inf
    return cross_entropy(scores, target)
