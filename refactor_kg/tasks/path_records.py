"""How often paths of one shape end in a known fact.

A mined rule's own record counts only queries that have an answer. By that, a city in a country is
always its capital. So an explanation counts every pair of entities that such a path joins.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from refactor_kg.errors import LimitError
from refactor_kg.explain import Explanation, Path, RuleContribution
from refactor_kg.facts import Fact
from refactor_kg.facts.answers import distinct_rows
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.logic import And, Atom, Formula, Implies, Variable
from refactor_kg.ops.matching import Matches, Pattern, Var
from refactor_kg.rules.formulas import MAX_BODY_ATOMS, as_rule, canonical, patterns

_MOST_STARTS, _MOST_ROWS = 2000, 100_000  # Per shape, so that counting takes milliseconds.


class PathRecords:
    """Each shape is counted once, since a graph's explanations share most of theirs."""

    def __init__(self, graph: KnowledgeGraph, graph_index: GraphIndex) -> None:
        self.graph, self.graph_index = graph, graph_index
        self._records: dict[Implies, tuple[int, int]] = {}

    def added_to(self, explanation: Explanation) -> list[Path]:
        """Its `all_reasons`, in which each path has its record and its rule, if there are such."""

        def completed(path: Path) -> Path:
            if not path.stops or len(path.facts) > MAX_BODY_ATOMS:
                return path
            shape = _shape(path.facts, explanation.fact)
            # A rule lists only some of its groundings, and the network may have found another.
            if path.rule is None and (term := _term_of(shape, explanation.rules)):
                path = replace(path, rule=term.rule, hits=term.hits, cases=term.cases)
            if shape not in self._records:
                self._records[shape] = self.count(shape)
            hits, cases = self._records[shape]
            return replace(path, hits=hits, cases=cases) if cases else path

        return list(map(completed, explanation.all_reasons))

    def count(self, shape: Implies) -> tuple[int, int]:
        """A case is a choice of the head's entities that the body joins. It is a hit if another
        fact of the graph has them."""
        rule = patterns(shape, self.graph)
        assert rule is not None
        head, body = rule
        ends = [term for term in head.terms if any(term in atom.terms for atom in body)]
        if (paths := self._paths_from(ends[0], body)) is None or not len(paths.source):
            return 0, 0
        is_simple = torch.stack([*paths.bindings.values()]).sort(0).values.diff(dim=0).all(0)
        joined = {end: paths.bindings[end][is_simple] for end in ends if isinstance(end, Var)}
        cases, case, _ = distinct_rows(column.numpy() for column in joined.values())
        known = self.graph_index.matcher.match([head], joined, _MOST_ROWS, truncate=True)
        is_other = (paths.facts[is_simple][known.source] != known.facts).all(1)
        return len(torch.from_numpy(case)[known.source[is_other]].unique()), len(cases)

    def _paths_from(self, start: Var | int, body: list[Pattern]) -> Matches | None:
        """From a sample of the entities that `start` can take, as many as are cheap."""
        assert isinstance(start, Var)
        atom, holders = next(a for a in body if start in a.terms), self.graph_index.holders
        role = int(self.graph.arity[: atom.relation].sum()) + atom.terms.index(start)
        starts = torch.from_numpy(holders.entity[holders.of_role(role)])
        order = torch.randperm(len(starts), generator=torch.Generator().manual_seed(0))
        starts = starts[order[:_MOST_STARTS]]
        while len(starts):
            try:
                return self.graph_index.matcher.match(body, {start: starts}, _MOST_ROWS)
            except LimitError:
                starts = starts[: len(starts) // 4]
        return None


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
