"""TreeSearch against enumeration, over a predictor whose scores are arbitrary."""

import math
from functools import cache
from itertools import count, product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.logic import And, Atom, Equals, Not, Or, Variable
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.training import Scorer

ENTITIES, ARITY, Y = list("abcde"), {"u": 1, "r": 2, "s": 2, "t": 3}, Variable("y")


class Arbitrary(Scorer):
    queries_at_once = 2

    def __init__(self, graph):
        super().__init__(graph)
        self.table = torch.nn.Parameter(2 * torch.randn(997, self.num_entities))

    def forward(self, queries):
        digits = (queries.given + 1) * 6 ** torch.arange(queries.rows.size(1))
        return self.table[4 * digits.sum(1) + queries.relation]

    def fit(self, *_):
        raise NotImplementedError


@cache
def predictor(seed):
    torch.manual_seed(seed)
    facts = [
        rk.Fact(relation, *row)
        for relation, arity in ARITY.items()
        for place, row in enumerate(product(ENTITIES, repeat=arity))
        if place == seed or torch.rand(()) < 0.25
    ]
    graph, model = rk.KnowledgeGraph.from_facts(facts, ENTITIES), rk.LinkPredictor()
    model._state = Fitted(Recipe(model.method, {}, seed), graph, Arbitrary(graph), None, None)
    return model


@cache
def truth(model, fact, position):
    """As docs/queries.md defines it, from `scores` alone."""
    known = model.graph.facts()
    if fact in known:
        return 1.0
    before, after = fact.entities[:position], fact.entities[position + 1 :]
    scores = model.scores([rk.Fact(fact.relation, *before, None, *after)])[0].tolist()
    weight = {
        name: math.exp(score / 2)
        for name, score in zip(model.graph.entities, scores, strict=True)
        if rk.Fact(fact.relation, *before, name, *after) not in known
    }
    share = weight[fact.entities[position]] / sum(weight.values())
    odds = share * max(1, len(ENTITIES) - len(weight))
    return odds / (1 + odds)


@st.composite
def queries(draw):
    """A formula about ?y, and a function that gives its value by trying every binding."""
    fresh = (Variable(f"x{number}") for number in count())

    def atom(variable, *others):
        relation = draw(st.sampled_from([name for name in ARITY if ARITY[name] > len(others)]))
        constants = [draw(st.sampled_from(ENTITIES)) for _ in range(ARITY[relation])]
        terms = draw(st.permutations([variable, *others, *constants][: ARITY[relation]]))

        def value(truth_of, *entities):
            bound = dict(zip((variable, *others), entities, strict=True))
            fact = rk.Fact(relation, *(bound.get(term, term) for term in terms))
            return truth_of(fact, terms.index(variable))

        return Atom(relation, *terms), value

    def about(variable, depth):
        kinds = ["atom", "free", "hop", "hop", "and", "or", "not", "unequal", "avoid"]
        kind = draw(st.sampled_from(kinds if depth else kinds[:2]))
        if kind == "atom":
            return atom(variable)
        if kind in ("free", "hop", "avoid"):
            link, edge = atom(variable, other := next(fresh))
            if kind == "free":
                return link, lambda t, e: max(edge(t, e, x) for x in ENTITIES)
            source, before = about(other, depth - 1)
            if kind == "hop":
                return And(source, link), lambda t, e: max(
                    before(t, x) * edge(t, e, x) for x in ENTITIES
                )
            guard, guarded = atom(variable)
            return (
                And(guard, Not(link), source),
                lambda t, e: (
                    guarded(t, e) * max(before(t, x) * (1 - edge(t, e, x)) for x in ENTITIES)
                ),
            )
        left, p = about(variable, depth - 1)
        if kind == "unequal":
            return And(left, Not(Equals(variable, "a"))), lambda t, e: p(t, e) * (e != "a")
        right, q = about(variable, depth - 1)
        if left == right:
            return left, p
        if kind == "or":
            return Or(left, right), lambda t, e: p(t, e) + (1 - p(t, e)) * q(t, e)
        if kind == "and":
            return And(left, right), lambda t, e: p(t, e) * q(t, e)
        return And(Not(right), left), lambda t, e: p(t, e) * (1 - q(t, e))

    formula, value = about(Y, draw(st.integers(0, 3)))
    return formula, value


def distinct(query):
    """TreeSearch counts a repeated conjunct once, and the enumeration twice."""
    return len(set(query[0].atoms)) == len(query[0].atoms)


def proved_by_enumeration(model, value):
    known = set(model.graph.facts())
    return {name for name in ENTITIES if value(lambda fact, _: float(fact in known), name) == 1}


@settings(max_examples=120)
@given(queries().filter(distinct), st.integers(0, 4))
def test_a_full_beam_is_exhaustive_search(query, seed):
    (formula, value), model = query, predictor(seed)
    proved = proved_by_enumeration(model, value)
    soft = {name: value(lambda *asked: truth(model, *asked), name) for name in ENTITIES}
    expected = {name: 1 if name in proved else min(soft[name], 0.9999) for name in ENTITIES}
    answers = model.query(str(formula), k=99)
    found = dict.fromkeys(ENTITIES, 0) | dict(zip(answers.entity, answers.score, strict=True))
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-6)
    assert answers.score.is_monotonic_decreasing
    assert (answers.score > 0).all()
    leading = [soft[name] for name in answers.entity[: len(proved)]]
    assert leading == pytest.approx(sorted(leading, reverse=True), abs=1e-5)


@settings(max_examples=120)
@given(queries(), st.integers(0, 4), st.sampled_from([1, 2, 5]))
def test_any_beam_finds_every_proof_and_gives_true_witnesses(query, seed, beam):
    (formula, value), model = query, predictor(seed)
    answers, known = model.query(str(formula), k=99, beam=beam), model.graph.facts()
    proved = proved_by_enumeration(model, value)
    assert set(answers.entity[: len(proved)]) == proved
    for entity, score, witness in answers.itertuples(index=False):
        assert witness.proved == (entity in proved) == (score == 1)
        assert witness.bindings["?y"] == entity
        bound = {Variable(name[1:]): filler for name, filler in witness.bindings.items()}
        atoms = {atom.substitute(bound) for atom in formula.atoms}
        for fact, status, _ in witness.steps:
            assert (fact in known) == (status == "known")
            assert not (witness.proved and status == "predicted")
            assert not isinstance(fact, rk.Fact) or Atom(fact.relation, *fact.entities) in atoms
        if not any(isinstance(part, Or) for part in formula.walk()):
            worth = math.prod(step.truth for step in witness.steps)
            assert score == pytest.approx(worth, rel=2e-4)


def test_beyond_the_beam_known_facts_are_still_followed():
    model, text = predictor(0), "t(a, ?x, b) & r(?x, ?y)"
    narrow = model.query(text, k=99, beam=1).set_index("entity").score
    for fact in model.graph.facts():
        if fact.relation == "r":
            x, y = fact.entities
            assert narrow[y] >= 0.999 * truth(model, rk.Fact("t", "a", x, "b"), 1)


def test_a_choice_of_relations_between_two_variables_is_multiplied_out():
    model = predictor(1)
    short = model.query("u(?x) & (r(?x, ?y) | s(?y, ?x))")
    assert short.equals(model.query("u(?x) & r(?x, ?y) | u(?x) & s(?y, ?x)"))


def test_a_variable_can_be_given_its_entity():
    model = predictor(2)
    assert model.query("?x = a & r(?x, ?y)").score.equals(model.query("r(a, ?y)").score)


def chain(length):
    hops = (f"r(?x{i}, ?x{i + 1})" for i in range(length - 2))
    return " & ".join(["r(a, ?x0)", *hops, f"r(?x{length - 2}, ?y)"])


def test_the_longest_query_is_answered():
    assert len(predictor(0).query(chain(64), k=1).witness[0].steps) == 64


CHOICES = " & ".join(f"(r(?x{i}, ?x{i + 1}) | s(?x{i}, ?x{i + 1}))" for i in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r(?y, ?x) & r(?x, ?z) & r(?z, ?y)", "cyclic"),
        ("r(?y, ?x) & s(?x, ?y)", "cyclic"),
        ("r(?y, ?x) & r(?x, ?z) & r(?z, ?w) & r(?w, ?x)", "cyclic"),
        ("r(?y, ?y)", "cyclic"),
        ("r(a, ?x) & r(?x, ?y) & ?x != ?y", "cyclic"),
        ("!r(a, ?y)", "unsafe"),
        ("r(a, ?y) | !s(a, ?y)", "unsafe"),
        ("r(a, ?y) | s(a, ?x)", "unsafe"),
        ("r(a, ?y) & s(a, ?x)", r"unsafe: nothing joins s\(a, \?x\) to \?y"),
        ("r(a, ?y) & s(a, b)", "unsafe"),
        ("r(a, ?x) & !s(?x, ?y)", r"unsafe.*\?y"),
        ("u(?y) & !r(?y, ?x) & !u(?x)", r"unsafe.*\?x"),
        ("u(?y) & u(?x) & !(r(?x, ?y) | s(?x, ?y))", "only an atom"),
        ("t(?x, ?y, ?z)", "3 variables"),
        ("r(a, ?x)", r"target \?y; its variables are: \?x"),
        ("r(a, ?y) => u(?y)", "no =>"),
        ("r(a, b, ?y)", "2 entities per fact"),
        ("r(a, ?y) & ?y != zed", "Unknown entity 'zed'"),
        ("q(a, ?y)", "Unknown relation 'q'"),
        ("r(a, ?)", r"expected a name or a \?variable"),
        ("r(a, ?x), r(?x, ?y)", r"expected '&' or '\|'"),
        ("r(a, ?)", r"such as \?y.*predict"),
        ("r(a, ?x)", r'target="\?x"'),
        ("u(?y) & not r(?y, a)", "put ! before"),
        ("u(?y) & ~r(?y, a)", "put ! before"),
        ("u(?y) & NOT (r(?y, a))", "put ! before"),
        ("u(?y) & ?y != Bob Smith", "name with spaces needs double quotes"),
        ("u(?y) & ?y <> a", "write !="),
        ("r(?x, ?y) & ?x != ?y", r"both join \?x and \?y\. = and != can only compare"),
        ("", "Can't read"),
        (None, "query's text"),
        pytest.param(chain(65), "at most 64 atoms", id="long"),
        pytest.param(f"{CHOICES} & r(?x25, ?y)", "at most 64 atoms", id="exponential"),
        pytest.param("u(?y) & " + "!" * 5000 + "r(a, ?y)", "nested", id="deep"),
        pytest.param("(u(?y) & " * 2000 + "u(?y)" + ")" * 2000, "nested", id="brackets"),
    ],
)
def test_refusals_say_why(text, message):
    with pytest.raises(rk.RefactorKGError, match=message):
        predictor(0).query(text)


@pytest.mark.parametrize("option", [{"k": 0}, {"beam": 0}, {"beam": 1.5}, {"target": None}])
def test_bad_options_are_named(option):
    with pytest.raises(rk.RefactorKGError, match=next(iter(option))):
        predictor(0).query("r(a, ?y)", **option)
