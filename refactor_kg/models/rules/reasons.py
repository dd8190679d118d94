"""The rules that counted for one answer, with the facts that grounded them."""

from __future__ import annotations

from itertools import islice

import numpy as np
import torch
from torch import Tensor

from refactor_kg.explain import Grounding, RuleContribution
from refactor_kg.facts.fact_table import Queries
from refactor_kg.rules.engine import RuleGraph
from refactor_kg.rules.formulas import RuleWriter, patterns
from refactor_kg.rules.groundings import groundings
from refactor_kg.rules.roles import damped
from refactor_kg.rules.table import CHAIN_1, CHAIN_3, Firings
from refactor_kg.rules.weights import RuleWeights

_MOST_GROUNDINGS = 20  # Per rule. Each keeps its true share of the rule's contribution.
_MOST_GROUNDED_RULES = 50  # The rest are listed with their contributions alone.


def rule_reasons(
    graph: RuleGraph,
    writer: RuleWriter,
    weights: RuleWeights,
    firings: Firings,
    query: Queries,
    hidden: Tensor,
) -> list[RuleContribution]:
    rules, of_firing = np.unique(firings.use >> 1, return_inverse=True)
    weight = weights.weight.cpu().numpy()[rules]
    feature = damped(torch.from_numpy(firings.groundings))
    contribution = weight * np.bincount(of_firing, feature, len(rules))
    count = np.bincount(of_firing, firings.groundings, len(rules))
    order = np.argsort(-abs(contribution), kind="stable")[: np.count_nonzero(contribution)]
    rows = weights.rows[rules[order]]
    formulas = list(writer.formulas(rows))
    found = [torch.zeros(0, 0, dtype=torch.long)] * len(rows)
    for place, formula in enumerate(formulas[:_MOST_GROUNDED_RULES]):
        if (rule := patterns(formula, writer.graph)) and rule[1]:
            # Chains of triples visit no entity twice; the other slots of wider facts are free.
            is_binary = all(len(atom.terms) == 2 for atom in formula.atoms)
            is_path = is_binary and CHAIN_1 <= rows[place, 0] <= CHAIN_3
            found[place] = groundings(graph.matcher, rule, query, hidden, True, is_path)[2]
    cited = torch.cat([torch.arange(0), *(facts[:_MOST_GROUNDINGS].flatten() for facts in found)])
    names, reasons = iter(writer.graph.with_table(graph.facts[cited]).facts()), []
    for index, formula, facts in zip(order, formulas, found, strict=True):
        total, (size, width) = float(contribution[index]), facts.shape
        share = total / float(max(count[index], size))
        listed = [
            Grounding(tuple(dict.fromkeys(islice(names, width))), share)
            for _ in range(min(size, _MOST_GROUNDINGS))
        ]
        reasons.append(RuleContribution(formula, float(weight[index]), total, listed))
    return reasons
