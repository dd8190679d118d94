"""The best answers to a logical query, by name."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.facts import Fact, FactLike, as_fact
from refactor_kg.facts.names import quote
from refactor_kg.logic import Formula, Variable
from refactor_kg.logic.labels import Labels, formula_by_name
from refactor_kg.logic.query_tree import has_negation
from refactor_kg.logic.syntax.formula import parse_query
from refactor_kg.models.base.protocols import EmbedsQueries
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.queries.chance import StepPlace, chance, step_chances
from refactor_kg.tasks.queries.planning import plan
from refactor_kg.tasks.queries.search import TreeSearch
from refactor_kg.tasks.queries.truth import ALMOST_TRUE
from refactor_kg.tasks.queries.witness import Witness, witness
from refactor_kg.tasks.queries.wrong_side import on_wrong_side

DEFAULT_BEAM = 32
_FAR = 100.0  # Added to a distance, it ranks an entity last and leaves it a score above 0.


class QueryAnswer(NamedTuple):
    entity: str
    score: float
    witness: Witness


class LogicalQuery:
    """One query, put to one predictor. Nothing is predicted until it is needed."""

    def __init__(
        self, fitted: Fitted, text: str, target: str = "?y", beam: int | None = None
    ) -> None:
        self.scorer, self.names = fitted.scorer, fitted.graph.entities
        self.calibrated = fitted.probabilities
        self.labels, self.type_ban = Labels.of(fitted.graph), fitted.type_ban
        self.beam = DEFAULT_BEAM if beam is None else beam
        _check_options(target, self.beam)
        self.target = Variable(target.strip().removeprefix("?"))
        self.tree = plan(
            formula_by_name(parse_query(text), fitted.graph), self.target, fitted.graph
        )
        # Whether boxes can express a query mustn't depend on how many answers are proved.
        self._by_boxes = None
        if isinstance(self.scorer, EmbedsQueries):
            self._by_boxes = self.scorer.tree_scores(self.tree)
        self.proof = TreeSearch(self.scorer, self.tree, beam=0)
        self.is_proved = self.proof.answers == 1

    @cached_property
    def search(self) -> TreeSearch:
        return TreeSearch(
            self.scorer, self.tree, self.beam, self.type_ban, self.calibrated.rejected
        )

    def scores(self) -> Tensor:
        """`[entities]`: 1 for what the graph proves, and 0 for what it rules out."""
        if self._by_boxes is None:
            truth = self.search.answers
        else:
            nearness = self._by_boxes.double() - _FAR * on_wrong_side(self.tree, self.proof)
            truth = nearness.masked_fill(self.is_proved, -math.inf).softmax(0)
        return truth.clamp(max=ALMOST_TRUE).masked_fill(self.is_proved, 1)

    def best(self, k: int, probabilities: bool = False) -> list[QueryAnswer]:
        """With `probabilities`, their witnesses have the chance of each step."""
        check_count(k)
        answers = list(self._best(k))
        if not probabilities:
            return [answer for answer, _ in answers]
        all_places = (place for _, places in answers for place in places)
        chance_of = step_chances(self.calibrated, self.search, all_places).__getitem__
        return [
            QueryAnswer(entity, score, replace(why, probabilities=tuple(map(chance_of, places))))
            for (entity, score, why), places in answers
        ]

    def _best(self, k: int) -> Iterator[tuple[QueryAnswer, list[StepPlace]]]:
        proved = self.is_proved.nonzero().squeeze(1)
        if has_negation(self.tree):  # What the graph lacks may only be missing: the surest first.
            proved = proved[_top(self.search.answers[proved], k)]
        for entity in proved[:k].tolist():
            yield self._answer(self.proof, entity, 1.0)
        if len(proved) < k:
            scores = self.scores().masked_fill(self.is_proved | (self.search.answers == 0), 0)
            for entity in _top(scores, min(k - len(proved), int(scores.count_nonzero()))).tolist():
                yield self._answer(self.search, entity, float(scores[entity]))

    def probabilities(self, answers: Iterable[str]) -> Tensor:
        """The chance that each of these entities answers it."""
        entities = torch.tensor([self.names.index(name) for name in answers], dtype=torch.long)
        return chance(self.calibrated, self.search, self.tree, entities)

    def _answer(
        self, search: TreeSearch, entity: int, score: float
    ) -> tuple[QueryAnswer, list[StepPlace]]:
        why, places = witness(search, self.tree, self.target, entity, self.names, self.labels)
        return QueryAnswer(self.names[entity], score, why), places


def explainable(fact: FactLike | Formula) -> Fact:
    """A witness's `absent` step may hold a formula where the others hold a fact."""
    if isinstance(fact, Formula):
        raise InputError(
            f"Can't explain {fact}, which is a formula and not one fact. A witness's absent step "
            "says only that the graph has nothing like it. Give one fact, with an entity for each "
            "variable."
        )
    return as_fact(fact)


def _check_options(target: str, beam: int) -> None:
    if not isinstance(target, str):
        raise InputError(f"target must be a variable such as '?y', not {quote(target)}.")
    if not (isinstance(beam, Integral) and beam > 0):
        raise InputError(f"beam must be a positive whole number, not {quote(beam)}.")


def _top(values: Tensor, k: int) -> Tensor:
    """Equal values stay in order, so that a larger `k` only adds answers."""
    if not 0 < k < len(values):
        return values.argsort(descending=True, stable=True)[:k]
    (close,) = torch.where(values >= values.topk(k).values[-1])
    return close[values[close].argsort(descending=True, stable=True)[:k]]
