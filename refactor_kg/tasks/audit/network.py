"""How facts stand among the default model's answers, when it hasn't seen them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.evaluation.gaps import query_numbers
from refactor_kg.evaluation.ranking import Ranker, score_blocks
from refactor_kg.evaluation.split import Split
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.fact_table import NO_ENTITY, FactTable, Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.models import Pretrained
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.training import Run, Scorer

RIVALS = 16
_FAR = 20.0  # A lead beyond this says nothing more, and one over no rival would be infinite.


class Standing(NamedTuple):
    """A slot's *rivals* are the best other entities for it that make no fact of the graph."""

    score: Tensor  # [slots]: over that of the average entity, as are the rivals'
    rival_score: Tensor  # [slots, RIVALS]: best first, and minus infinity where they run out
    rival: Tensor  # [slots, RIVALS]: `NO_ENTITY` there

    @property
    def lead(self) -> Tensor:
        """Over the best rival."""
        return (self.score - self.rival_score[:, 0]).clamp(max=_FAR)

    def clues(self) -> Tensor:
        """`[slots, 3]`: the score, and its leads over the best rival and over all of them."""
        over_all = (self.score - self.rival_score.logsumexp(1)).clamp(max=_FAR)
        return torch.stack([self.score, self.lead, over_all], 1)


def counted(graph: KnowledgeGraph, facts: FactTable, device: torch.device) -> Scorer:
    """The pretrained network, which knows only these facts of the graph."""
    scorer = Recipe.resolve(Pretrained(steps=0), graph, 0).build(graph, device)
    scorer.fit(Split.of_all(facts), Run())
    return scorer.eval()


def standing(
    scorer: Ranker, slots: Queries, known: AnswerIndex, freed: Tensor | None = None
) -> Standing:
    """A query that several slots share is scored once.

    `freed` is for each slot a known answer that counts as a rival, or `NO_ENTITY`.
    """
    answer, (first, number) = slots.answer, query_numbers(slots)
    freed = torch.full_like(answer, NO_ENTITY) if freed is None else freed
    (number, order), done = number.sort(), 0
    score, rival = torch.zeros(len(slots)), torch.full((len(slots), RIVALS + 2), NO_ENTITY)
    rival_score, width = torch.full(rival.shape, -math.inf), min(RIVALS + 1, scorer.num_entities)
    for block, on_device in score_blocks(scorer, slots[first]):
        start, end = torch.searchsorted(number, torch.tensor([done, done + len(block)]))
        own, query, done = order[start:end], number[start:end] - done, done + len(block)
        scores = on_device.cpu()
        scores -= scores.mean(1, keepdim=True)
        score[own] = scores[query, answer[own]]
        rival_score[own, -1], rival[own, -1] = scores[query, freed[own]], freed[own]
        scores[known.answers(block.to("cpu"))] = -math.inf
        rival_score[own, :width], rival[own, :width] = (top[query] for top in scores.topk(width))
    rival_score[(rival == answer[:, None]) | (rival == NO_ENTITY)] = -math.inf
    rival_score, place = rival_score.topk(RIVALS)
    return Standing(
        score, rival_score, rival.gather(1, place).where(rival_score > -math.inf, NO_ENTITY)
    )
