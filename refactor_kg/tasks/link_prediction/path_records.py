"""How often paths of one shape end in a known fact, for those that bring no rule's record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from refactor_kg.errors import LimitError
from refactor_kg.explain import Explanation, Path, RuleContribution
from refactor_kg.facts import Fact
from refactor_kg.facts.answers import distinct_rows
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.logic import And, Atom, Formula, Implies, Variable
from refactor_kg.rules.formulas import MAX_BODY_ATOMS, as_rule, canonical, patterns
from refactor_kg.rules.groundings import groundings

_MOST_EXAMPLES, _MOST_ROWS = 1000, 50_000  # Per shape, so that counting takes milliseconds.


def with_records(explanation: Explanation, graph: KnowledgeGraph, index: GraphIndex) -> list[Path]:
    """Its `all_reasons`, in which each path has a record if one can be counted."""
    fact = explanation.fact
    counted = cache(lambda shape, position: count_record(shape, position, graph, index))

    def completed(path: Path) -> Path:
        if path.cases is not None or not path.stops or len(path.facts) > MAX_BODY_ATOMS:
            return path
        shape = _shape(path.facts, fact)
        if term := _term_of(shape, explanation.rules):  # It listed other groundings.
            return replace(path, rule=term.rule, hits=term.hits, cases=term.cases)
        ends = [name for name in (path.stops[0], path.stops[-1]) if name in fact.entities]
        records = [counted(shape, fact.entities.index(name)) for name in ends]
        # As for a rule, the record is that of the better direction.
        hits, cases = max(records, key=lambda record: record[0] / record[1] if record[1] else -1)
        return replace(path, hits=hits, cases=cases) if cases else path

    return list(map(completed, explanation.all_reasons))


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


def _term_of(shape: Implies, terms: Sequence[RuleContribution]) -> RuleContribution | None:
    def relations(rule: Formula) -> list[str]:
        return sorted(atom.relation for atom in rule.atoms)

    wanted = relations(shape)
    alike = (term for term in terms if term.cases is not None and relations(term.rule) == wanted)
    return next((t for t in alike if canonical(as_rule(t.rule)) == canonical(shape)), None)
