"""Random small networks, against their definition."""

import random
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.errors import ContradictionError
from refactor_kg.logic.grounding.world import PartialWorld
from refactor_kg.logic.learning.pseudo_likelihood import PseudoLikelihood
from refactor_kg.logic.syntax.evidence import graph_evidence
from refactor_kg.nn import MeanFieldConv

CONSTANTS = ["A", "B", "C"]
ARITY = {"P": 1, "Q": 1, "R": 2, "K": 2}
seeds = st.integers(0, 10**9).map(random.Random)


def random_formula(rng, depth):
    def term():
        return rng.choice("xxxyyzAB")

    if not depth or rng.random() < 0.15:
        name = rng.choice("PPQRRK")
        return f"{'!' * rng.randrange(2)}{name}({', '.join(term() for _ in range(ARITY[name]))})"
    left, right = random_formula(rng, depth - 1), random_formula(rng, depth - 1)
    if rng.random() < 0.2:
        return f"({'!' * rng.randrange(2)}(EXIST y R(x, y) {rng.choice('^v')} {left}))"
    if rng.random() < 0.15:
        return f"(R(x, y) ^ x {rng.choice(['=', '!='])} {rng.choice('yA')} => {left})"
    return f"({left} {rng.choice(['^', 'v', '=>', '<=>'])} {right})"


def random_network(rng, hard=0.2):
    lines = ["t = {A, B, C}", "P(t)", "Q(t)", "R(t, t)", "K(t, t!)"]
    for _ in range(rng.randint(1, 3)):
        formula = random_formula(rng, 2)
        lines.append(
            f"{formula}." if rng.random() < hard else f"{rng.uniform(-1, 1):.2f} {formula}"
        )
    return rk.MarkovLogicNetwork.parse("\n".join(lines))


def random_world(rng):
    facts = [rk.Fact("K", key, rng.choice(CONSTANTS)) for key in CONSTANTS]
    for name in "PQR":
        atoms = product(CONSTANTS, repeat=ARITY[name])
        facts += [rk.Fact(name, *entities) for entities in atoms if rng.random() < 0.4]
    return facts


def random_problem(rng, brute_force, hard=0.2):
    mln = random_network(rng, hard)
    oracle, query = brute_force(mln, CONSTANTS), rng.choice(["P", "PQ", "PR", "QK", "K", "R"])
    world, evidence = random_world(rng), {}
    for fact in oracle.atoms(ARITY):
        if fact.relation != "K" and rng.random() < 0.07:
            evidence[fact] = 0.8
        elif rng.random() < 0.2 or (fact in world and fact.relation not in query):
            evidence[fact] = int(fact in world)
    return mln, oracle, evidence, list(query)


def as_dict(frame):
    return dict(zip(frame.iloc[:, 0], frame.iloc[:, 1], strict=True))


@settings(max_examples=150)
@given(seeds)
def test_exact_marginals_and_most_probable_world(brute_force, write_db, rng):
    mln, oracle, evidence, query = random_problem(rng, brute_force)
    expected = oracle.marginals(evidence, query)
    if expected is None:
        with pytest.raises(ContradictionError, match=r"\n  \S.*\."):
            mln.infer(write_db(evidence), query)
        return
    assert as_dict(mln.infer(write_db(evidence), query)) == pytest.approx(expected, abs=1e-9)
    truth, log_weight = oracle.worlds(evidence, query)
    agrees = np.ones(len(log_weight), bool)
    for fact, value in as_dict(mln.most_probable(write_db(evidence), query)).items():
        agrees &= truth[fact] == value
    assert log_weight[agrees].max() == pytest.approx(log_weight.max())


@pytest.mark.parametrize("method", ["gibbs", "mcsat"])
@settings(max_examples=25)
@given(seeds)
def test_samplers(brute_force, write_db, method, rng):
    mln, oracle, evidence, query = random_problem(rng, brute_force, hard=0.3)
    expected = oracle.marginals(evidence, query)
    if expected is None:
        with pytest.raises(ContradictionError):
            mln.infer(write_db(evidence), query, method)
    else:
        found = mln.infer(write_db(evidence), query, method)
        assert as_dict(found) == pytest.approx(expected, abs=0.04)


@settings(max_examples=40)
@given(seeds)
def test_a_changed_prior_and_reweighted_formulas(brute_force, write_db, rng):
    mln, oracle, evidence, query = random_problem(rng, brute_force)
    assume(oracle.marginals(evidence, query))
    data = mln.ground(write_db(evidence), query)
    logit = {atom: rng.uniform(-2, 2) for atom in data.atoms}
    scale = [1 if np.isinf(w) else rng.choice([0, 0.5, 2]) for w in mln.weights]
    data.prior += torch.tensor(list(logit.values()))
    data.hyperedge_weight *= torch.tensor(scale)[data.hyperedge_type]

    truth, log_weight = oracle.worlds(evidence, query)
    known = {fact: p == 1 for fact, p in evidence.items()}
    extra = [w if np.isinf(w) else w * (s - 1) for w, s in zip(mln.weights, scale, strict=True)]
    log_weight += oracle.log_weight(known | truth, extra) + sum(logit[f] * truth[f] for f in logit)
    odds = np.exp(log_weight - log_weight.max())
    expected = {f: odds[t].sum() / odds.sum() for f, t in truth.items() if f.relation in query}
    assert as_dict(mln.infer(data)) == pytest.approx(expected, abs=1e-5)
    fact = rng.choice(list(expected))
    assert mln.explain(fact, data).probability == pytest.approx(expected[fact], abs=1e-5)
    if rng.random() < 0.25:
        found = mln.infer(data, method=rng.choice(["gibbs", "mcsat"]))
        assert as_dict(found) == pytest.approx(expected, abs=0.04)


@settings(max_examples=60)
@given(seeds)
def test_pseudo_likelihood_and_its_gradient(brute_force, rng):
    mln, facts = random_network(rng), random_world(rng)
    oracle, query = brute_force(mln, CONSTANTS), rng.sample(list(ARITY), rng.randint(1, 4))
    evidence = graph_evidence(rk.KnowledgeGraph.from_facts(facts), mln.program)
    worlds = [PartialWorld(mln.program, evidence, query, training=True)]
    if np.isinf(oracle.log_weight(dict.fromkeys(facts, True))):
        with pytest.raises(ContradictionError):
            PseudoLikelihood(worlds, mln.program.formulas)
        return
    objective, weight = PseudoLikelihood(worlds, mln.program.formulas), np.array(mln.weights)
    step = 1e-4 * np.array([rng.uniform(-1, 1) for _ in weight])

    def expected(weights):
        return -oracle.pseudo_likelihood(facts, query, weights.tolist())

    loss, gradient = objective.loss(np.nan_to_num(weight, posinf=0))
    at_zero = np.where(np.isinf(weight), weight, 0)
    change = loss - objective.loss(np.zeros(len(weight)))[0]
    assert change == pytest.approx(expected(weight) - expected(at_zero), abs=1e-8)
    slope = (expected(weight + step) - expected(weight - step)) / 2
    assert gradient @ step == pytest.approx(slope, abs=1e-8)


@given(seeds)
def test_explanation_and_layer_give_the_blanket_logit(brute_force, write_db, rng):
    mln, oracle, evidence, query = random_problem(rng, brute_force, hard=0)
    truth, log_weight = oracle.worlds(evidence, query)
    assume("K" not in query and any(fact.relation in query for fact in truth))
    fact = rng.choice([fact for fact in truth if fact.relation in query])
    odds = np.exp(log_weight - log_weight.max())
    q = {other: odds[values].sum() / odds.sum() for other, values in truth.items()}
    chance = np.ones(len(odds))
    for other in truth.keys() - {fact}:
        chance *= np.where(truth[other], q[other], 1 - q[other])
    logit = (chance * np.where(truth[fact], log_weight, -log_weight)).sum()

    explanation = mln.explain(fact, write_db(evidence), query)
    assert explanation.score == pytest.approx(logit, abs=1e-8)
    assert explanation.probability == pytest.approx(q[fact])

    data = mln.ground(write_db(evidence), query)
    x = torch.tensor([q[atom] for atom in data.atoms], dtype=torch.float64).logit()
    conv = MeanFieldConv.from_data(data, iterations=1)
    out = conv(x, data.hyperedge_index, data.hyperedge_type, data.hyperedge_weight)
    found = (out - x + data.prior)[list(data.atoms).index(fact)]
    assert found.item() == pytest.approx(logit, abs=1e-4)
