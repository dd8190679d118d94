"""The rules that counted for one answer, with the facts that grounded them."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.explain import Grounding, RuleContribution
from refactor_kg.explain.via import Via, strongest
from refactor_kg.facts.arrays import Array, Ids
from refactor_kg.facts.fact_table import Queries
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic import Implies
from refactor_kg.rules.engine import RuleGraph
from refactor_kg.rules.formulas import RuleWriter, patterns
from refactor_kg.rules.groundings import groundings
from refactor_kg.rules.table import CHAIN_1, CHAIN_3, CONSTANT, ROLE

_MOST_GROUNDINGS = 20  # Per rule. Each keeps its true share of the rule's contribution.
_MOST_GROUNDED_RULES = 50  # Of path rules, and of the others. The rest list no groundings.
_MOST_SEARCHED = 200_000  # Partial groundings of one rule


class FiredRules(NamedTuple):
    """The distinct rules that proposed an answer. Each array has an entry per rule."""

    rows: Ids  # As `rules.table` describes them
    weight: Array
    contribution: Array  # To the answer's score
    hits: Array  # How many of its proposals were the answer,
    cases: Array  # out of how many


class _Listed(NamedTuple):
    """Some of a rule's groundings."""

    facts: Tensor  # [groundings, atoms]
    share: Tensor  # [groundings]: over all groundings, listed or not, these sum to 1


_NONE_LISTED = _Listed(torch.zeros(0, 0, dtype=torch.long), torch.zeros(0))


def rule_reasons(
    graph: RuleGraph,
    writer: RuleWriter,
    fired: FiredRules,
    query: Queries,
    hidden: int,
    via: Via | None = None,
) -> list[RuleContribution]:
    """For one query with its answer. The groundings through `via` are listed for every rule."""
    order = np.argsort(-abs(fired.contribution), kind="stable")
    fired = FiredRules._make(c[order[: np.count_nonzero(fired.contribution)]] for c in fired)
    kinds, formulas = fired.rows[:, 0], list(writer.formulas(fired.rows))
    is_grounded = _are_leading(kinds) | ((via is not None) & (kinds != ROLE))
    found = [_NONE_LISTED] * len(formulas)
    for place in np.flatnonzero(is_grounded):
        facts = _groundings(graph, writer.graph, formulas[place], kinds[place], query, hidden)
        found[place] = _most_specific(graph, writer.graph, facts, via)
    cited = torch.cat([torch.arange(0), *(listed.facts.flatten() for listed in found)])
    names, reasons = iter(writer.graph.with_table(graph.facts[cited]).facts()), []
    for formula, (facts, shares), row, *figures in zip(formulas, found, *fired, strict=True):
        weight, total, hits, cases = map(float, figures)
        listed = [
            Grounding(tuple(dict.fromkeys(islice(names, facts.size(1)))), total * share)
            for share in shares.tolist()
        ]
        record = round(hits), round(cases)
        reasons.append(
            RuleContribution(formula, weight, total, listed, *record, is_prior=bool(row[0] == ROLE))
        )
    return reasons


def _are_leading(kinds: Ids) -> Array:
    """Rules about one entity are counted apart, or they could crowd out every path."""
    is_single = np.isin(kinds, (CONSTANT, ROLE))
    return np.where(is_single, is_single.cumsum(), (~is_single).cumsum()) <= _MOST_GROUNDED_RULES


def _groundings(
    graph: RuleGraph,
    names: KnowledgeGraph,
    formula: Implies,
    kind: int,
    query: Queries,
    hidden: int,
) -> Tensor:
    rule = patterns(formula, names)
    if rule is None or not rule[1]:
        return _NONE_LISTED.facts
    # Chains of triples visit no entity twice; the other slots of wider facts are free.
    is_path = CHAIN_1 <= kind <= CHAIN_3 and all(len(atom.terms) == 2 for atom in formula.atoms)
    without = torch.tensor([hidden])
    return groundings(graph.matcher, rule, query, without, True, is_path, _MOST_SEARCHED)[2]


def _most_specific(
    graph: RuleGraph, names: KnowledgeGraph, facts: Tensor, via: Via | None
) -> _Listed:
    share = graph.log_specificity[facts].sum(1).softmax(0)
    is_via = None
    if via is not None:
        is_via = via.mask(names, graph.facts[facts.flatten()]).view_as(facts).any(1)
    chosen = strongest(share, _MOST_GROUNDINGS, is_via)
    return _Listed(facts[chosen], share[chosen])
