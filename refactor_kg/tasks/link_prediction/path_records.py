"""How often paths of one shape end in a known fact, for those that bring no rule's record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from refactor_kg.errors import LimitError
from refactor_kg.explain import Path, RuleContribution
from refactor_kg.facts import Fact
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.logic import And, Atom, Implies, Variable
from refactor_kg.rules.formulas import MAX_BODY_ATOMS, as_rule, canonical, patterns
from refactor_kg.rules.groundings import groundings
from refactor_kg.rules.table import distinct_rows

_MOST_EXAMPLES, _MOST_ROWS = 1000, 50_000  # Per shape, so that counting takes milliseconds.


def with_record(
    path: Path,
    fact: Fact,
    position: int,
    rules: Sequence[RuleContribution],
    graph: KnowledgeGraph,
    graph_index: GraphIndex,
) -> Path:
    """From the rule of its shape, which may have listed other groundings; or else by counting."""
    if path.cases is not None or not path.stops or len(path.facts) > MAX_BODY_ATOMS:
        return path
    shape = _shape(path.facts, fact)
    for term in rules:
        if term.cases is not None and _relations(term.rule.atoms) == _relations(shape.atoms):
            if canonical(as_rule(term.rule)) == canonical(shape):
                return replace(path, rule=term.rule, hits=term.hits, cases=term.cases)
    hits, cases = count_record(shape, position, graph, graph_index)
    return replace(path, hits=hits, cases=cases) if cases else path


def count_record(
    shape: Implies, position: int, graph: KnowledgeGraph, graph_index: GraphIndex
) -> tuple[int, int]:
    """Hits and cases as a mined rule's are counted, on as many examples as are cheap.

    Each example is a fact that is hidden and asked for. A case is an answer that the paths
    propose, unless it is another known one.
    """
    rule, facts = patterns(shape, graph), graph_index.facts
    assert rule is not None
    examples = _sample((facts.relation == rule[0].relation).nonzero().flatten())
    while len(examples):
        queries = facts.queries(facts.ptr[examples] + position)
        try:
            query, answer, _ = groundings(
                graph_index.matcher, rule, queries, examples, False, True, _MOST_ROWS, False
            )
        except LimitError:
            examples = examples[: len(examples) // 4]
            continue
        first = torch.from_numpy(distinct_rows([query.numpy(), answer.numpy()])[0])
        asked, answer = queries[query[first]], answer[first]
        hits = int((answer == asked.answer).sum())
        return hits, hits + int((~graph_index.known.contains(asked.answered_by(answer))).sum())
    return 0, 0


def _sample(facts: Tensor) -> Tensor:
    order = torch.randperm(len(facts), generator=torch.Generator().manual_seed(0))
    return facts[order[:_MOST_EXAMPLES]]


def _shape(body: Sequence[Fact], head: Fact) -> Implies:
    """The rule with a variable for each entity."""
    names = dict.fromkeys(name for fact in (head, *body) for name in fact.entities)
    variable = {name: Variable(f"_{number}") for number, name in enumerate(names)}
    *atoms, last = (Atom(f.relation, *(variable[n] for n in f.entities)) for f in (*body, head))
    return Implies(And.of(*atoms), last)


def _relations(atoms: Sequence[Atom]) -> list[str]:
    return sorted(atom.relation for atom in atoms)
