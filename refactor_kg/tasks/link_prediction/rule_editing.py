"""Reading, changing and exporting a link predictor's rules."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts.names import quote
from refactor_kg.logic import Formula
from refactor_kg.logic.syntax.program import Predicate, Program, WeightedFormula
from refactor_kg.models import Hybrid
from refactor_kg.models.ensemble.hybrid import Mixture
from refactor_kg.models.hypermln.ground_rules import GroundRules
from refactor_kg.models.hypermln.method import VariationalModel
from refactor_kg.models.rules.scorer import RuleScorer
from refactor_kg.rules.formulas import as_rule, canonical
from refactor_kg.rules.table import ROLE
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.training import Scorer

RuleList = Formula | str | Iterable[Formula | str]


class RuleRecord(NamedTuple):
    rule: Formula
    weight: float
    support: int
    confidence: float


def rule_records(fitted: Fitted, k: int | None, relation: str | None) -> Iterator[RuleRecord]:
    """The heaviest first, with weights as they count in the model's scores."""
    if k is not None:
        check_count(k)
    scorer = fitted.scorer
    if isinstance(scorer, VariationalModel):
        parts: list[tuple[RuleScorer | GroundRules, float]]
        parts = [(scorer.rules, float(scorer.mix[1])), (scorer.network, float(scorer.mix[2]))]
    else:
        parts = [(_rules_of(scorer), scorer.rule_weight if isinstance(scorer, Mixture) else 1.0)]
    tables = [_records(fitted, part, factor, k, relation) for part, factor in parts]
    return islice(heapq.merge(*tables, key=lambda record: -record.weight), k)


def _records(
    fitted: Fitted,
    part: RuleScorer | GroundRules,
    factor: float,
    k: int | None,
    relation: str | None,
) -> Iterator[RuleRecord]:
    weights, weight = part.weights, factor * part.weights.weight
    order = weight.argsort(descending=True, stable=True).cpu()
    if relation is not None:
        heads = torch.from_numpy(part.writer.head_relations(weights.rows))
        order = order[heads[order] == fitted.graph.relations.index(relation)]
    order = order[:k]
    columns = weight, weights.support.long(), weights.confidence(weights.support).amax(1)
    figures = zip(*(column[order].tolist() for column in columns), strict=True)
    for row, (value, support, confidence) in zip(weights.rows[order.numpy()], figures, strict=True):
        if row[0] == ROLE:
            confidence = float(fitted.gaps.fill_share(int(row[1]))[row[2]])
        yield RuleRecord(part.writer.formula(row), value, support, confidence)


def as_program(fitted: Fitted, records: Iterable[RuleRecord]) -> Program:
    formulas = tuple(WeightedFormula(record.rule, round(record.weight, 6)) for record in records)
    arities = zip(fitted.graph.relations, fitted.graph.arity.tolist(), strict=True)
    return Program({name: Predicate(("entity",) * arity) for name, arity in arities}, formulas)


@torch.no_grad()
def with_rules(source: Fitted, add: RuleList, remove: RuleList) -> Fitted:
    part, graph = _rules_of(source.scorer), source.graph
    added, removed = _by_form(part.method.added), _by_form(part.method.removed)
    for form, text in _by_form(remove).items():
        is_mined = len(part.writer.matches(part.weights.rows, as_rule(text)))
        if not (added.pop(form, None) or is_mined or form in removed):
            raise InputError(f"The model has no rule {quote(text)}: see its table of rules.")
        removed[form] = text
    for form, text in _by_form(add).items():
        for name in (t for atom in as_rule(text).atoms for t in atom.terms if isinstance(t, str)):
            try:
                graph.entities.index(name)
            except UnknownNameError as error:
                raise UnknownNameError(f"{error} A variable starts with ?, as in ?x.") from None
        removed.pop(form, None)
        added[form] = text
    rules = replace(part.method, added=tuple(added.values()), removed=tuple(removed.values()))
    method = replace(source.method, rules=rules) if isinstance(source.method, Hybrid) else rules
    scorer = method.build(graph, source.seed, source.scorer.device)
    scorer.extend_from(source.scorer, graph.table)
    _rules_of(scorer).revise(part, source.seed)
    return replace(source, method=method, scorer=scorer)


def _by_form(rules: RuleList) -> dict[str, str]:
    listed = rules if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
    return {canonical(rule): str(rule) for rule in map(as_rule, listed)}


def _rules_of(scorer: Scorer) -> RuleScorer:
    if isinstance(scorer, VariationalModel):
        raise InputError(
            "HyperMLN's embeddings have learned from its rules, so it must be fitted again: give "
            "it rules=Rules(added=..., removed=...), or fit --set rules.added=RULE."
        )
    part = scorer.rules if isinstance(scorer, Mixture) else scorer
    if not isinstance(part, RuleScorer):
        raise InputError("This method has no rules. The methods hybrid, rules and hypermln have.")
    return part
