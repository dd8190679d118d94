"""Reading, changing and exporting a link predictor's rules."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, cast

import numpy as np
import torch
from scipy.special import betaincinv
from torch import Tensor

from refactor_kg.errors import InputError, UnknownNameError
from refactor_kg.facts.names import quote
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic import Formula
from refactor_kg.logic.labels import formula_by_name
from refactor_kg.logic.syntax.program import Predicate, Program, WeightedFormula
from refactor_kg.models import Rules
from refactor_kg.models.base.protocols import HasRules, RevisesRules, RuleTable
from refactor_kg.rules.formulas import as_rule, canonical
from refactor_kg.rules.table import ROLE
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.training import Run

RuleList = Formula | str | Iterable[Formula | str]

_RISK = 0.001  # Of a confidence bound. Thousands of rules are tried, so some are lucky.


class RuleRecord(NamedTuple):
    rule: Formula
    weight: float
    support: int
    confidence: float


def rule_records(fitted: Fitted, k: int | None, relation: str | None) -> Iterator[RuleRecord]:
    """By `merit`, with weights as they count in the model's scores."""
    if k is not None:
        check_count(k)
    tables = fitted.scorer.rule_tables() if isinstance(fitted.scorer, HasRules) else []
    if not tables:
        raise _no_rules()
    records = [_records(fitted, table, k, relation) for table in tables]
    ranked = heapq.merge(*records, key=lambda pair: -pair[0])
    return (record for _, record in islice(ranked, k))


def merit(hits: Tensor, cases: Tensor) -> Tensor:
    """How reliable and general a rule is: the Clopper-Pearson lower bound on its confidence, times
    the square root of its hits."""
    right, wrong = (counts.cpu().double().numpy() for counts in (hits, cases - hits))
    bound = np.nan_to_num(betaincinv(right, wrong + 1, _RISK))  # It has no value without a hit.
    return torch.from_numpy(bound * np.sqrt(right))


def _records(
    fitted: Fitted, table: RuleTable, k: int | None, relation: str | None
) -> Iterator[tuple[float, RuleRecord]]:
    """Each with its merit."""
    weights, weight = table.weights, table.factor * table.weights.weight
    hits, cases = weights.best_record
    merits = merit(hits, cases)
    order = merits.argsort(descending=True, stable=True)
    if relation is not None:
        heads = torch.from_numpy(table.writer.head_relations(weights.rows))
        order = order[heads[order] == fitted.graph.relations.index(relation)]
    order = order[:k]
    columns = weight, weights.support.long(), hits / cases.clamp(min=1)
    figures = zip(*(column[order].tolist() for column in columns), strict=True)
    rows = weights.rows[order.numpy()]
    rules = table.writer.formulas(rows)
    for row, rule, own_merit, own in zip(rows, rules, merits[order].tolist(), figures, strict=True):
        value, support, confidence = own
        if row[0] == ROLE:
            confidence = float(fitted.gaps.fill_share(int(row[1]))[row[2]])
        yield own_merit, RuleRecord(rule, value, support, confidence)


def as_program(fitted: Fitted, records: Iterable[RuleRecord]) -> Program:
    formulas = tuple(WeightedFormula(record.rule, round(record.weight, 6)) for record in records)
    arities = zip(fitted.graph.relations, fitted.graph.arity.tolist(), strict=True)
    return Program({name: Predicate(("entity",) * arity) for name, arity in arities}, formulas)


@torch.no_grad()
def with_rules(source: Fitted, add: RuleList, remove: RuleList) -> Fitted:
    name, graph = _revisable_part(source), source.graph
    options, part = source.recipe.parts[name], source.parts[name]
    method = cast(Rules, getattr(options, "rules", options))
    (table,) = cast(RevisesRules, part).rule_tables()
    added, removed = _by_form(method.added, graph), _by_form(method.removed, graph)
    for form, text in _by_form(remove, graph).items():
        is_mined = len(table.writer.matches(table.weights.rows, as_rule(text)))
        if not (added.pop(form, None) or is_mined or form in removed):
            raise InputError(f"The model has no rule {quote(text)}: see its table of rules.")
        removed[form] = text
    for form, text in _by_form(add, graph).items():
        for term in (t for atom in as_rule(text).atoms for t in atom.terms if isinstance(t, str)):
            try:
                graph.entities.index(term)
            except UnknownNameError as error:
                raise UnknownNameError(f"{error} A variable starts with ?, as in ?x.") from None
        removed.pop(form, None)
        added[form] = text
    rules = {"added": tuple(added.values()), "removed": tuple(removed.values())}
    revised = source.rebuilt(
        source.recipe.with_rules(name, lambda old: old.changed(**rules)), graph
    )
    cast(RevisesRules, revised.parts[name]).revise(part, Run(source.recipe.seed))
    return revised


def _by_form(rules: RuleList, graph: KnowledgeGraph) -> dict[str, str]:
    listed = rules if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
    named = (formula_by_name(as_rule(rule), graph) for rule in listed)
    return {canonical(rule): str(rule) for rule in named}


def _revisable_part(fitted: Fitted) -> str:
    with_rules = {name: part for name, part in fitted.parts.items() if isinstance(part, HasRules)}
    if not with_rules:
        raise _no_rules()
    if not all(isinstance(part, RevisesRules) for part in with_rules.values()):
        raise InputError(
            "HyperMLN's embeddings have learned from its rules, so it must be fitted again: give "
            "it rules=Rules(added=..., removed=...), or fit --set rules.added=RULE."
        )
    return next(iter(with_rules))


def _no_rules() -> InputError:
    return InputError(
        "This method has no rules. The methods hybrid, pretrained, rules and hypermln have."
    )
