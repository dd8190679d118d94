from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from refactor_kg.errors import LimitError
from refactor_kg.facts import FactTable
from refactor_kg.ops.matching import BodyMatcher, Pattern, Var

X, Y, Z = map(Var, range(3))
entities = st.integers(0, 2)


def atoms(terms):
    """Relation r has arity r + 1."""
    return st.lists(terms, min_size=1, max_size=3).map(lambda t: Pattern(len(t) - 1, tuple(t)))


def matcher_of(facts):
    rows = torch.tensor([[*terms, -1, -1][:3] for _, terms in facts], dtype=torch.long).view(-1, 3)
    relations = torch.tensor([relation for relation, _ in facts], dtype=torch.long)
    return BodyMatcher(FactTable.from_rows(relations, rows))


@given(
    st.lists(atoms(entities), max_size=25, unique=True),
    st.lists(atoms(st.sampled_from([X, Y, Z, X, Y, 0, 7])), max_size=3),
    st.none() | st.lists(entities, max_size=3),
)
def test_matches_are_the_tuples_of_facts_that_agree(facts, body, starts):
    expected = []
    for source, start in enumerate([{}] if starts is None else [{X: x} for x in starts]):
        for chosen in product(range(len(facts)), repeat=len(body)):
            values = dict(start)
            if all(
                atom.relation == facts[fact].relation
                and all(
                    (values.setdefault(term, entity) if isinstance(term, Var) else term) == entity
                    for term, entity in zip(atom.terms, facts[fact].terms, strict=True)
                )
                for atom, fact in zip(body, chosen, strict=True)
            ):
                expected.append((source, list(chosen), values))
    found = matcher_of(facts).match(body, None if starts is None else {X: torch.tensor(starts)})
    rows = [
        (source, found.facts[i].tolist(), {v: int(ids[i]) for v, ids in found.bindings.items()})
        for i, source in enumerate(found.source.tolist())
    ]
    assert sorted(rows, key=lambda row: row[:2]) == expected


def test_a_join_past_the_limit_is_refused_or_cut_fairly():
    facts = [Pattern(1, (head, tail)) for head, n in enumerate([50, 2, 30]) for tail in range(n)]
    matcher, body, starts = matcher_of(facts), [Pattern(1, (X, Y))], {X: torch.arange(3)}
    with pytest.raises(LimitError, match="82 rows"):
        matcher.match(body, starts, max_rows=21)
    cut = matcher.match(body, starts, max_rows=21, truncate=True)
    assert cut.source.bincount().tolist() == [10, 2, 9]
    assert matcher.find(Pattern(1, (X, 40)), starts).tolist() == [40, -1, -1]
