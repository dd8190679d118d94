import math
from itertools import product

import numpy as np
import pytest

import refactor_kg as rk
from refactor_kg.logic import And, Atom, Equals, Exists, Iff, Implies, Not, Or


class BruteForce:
    """A network over one domain, evaluated by its definition: no grounding, joins or graphs."""

    def __init__(self, mln, constants):
        self.mln, self.constants = mln, constants
        self.predicates = mln.program.predicates

    def atoms(self, names):
        return [
            rk.Fact(name, *entities)
            for name in names
            for entities in product(self.constants, repeat=len(self.predicates[name].types))
        ]

    def bindings(self, variables):
        choices = product(self.constants, repeat=len(variables))
        return [dict(zip(variables, choice, strict=True)) for choice in choices]

    def holds(self, formula, truth, values):
        """`truth` maps facts to arrays, with an entry for each world."""
        if isinstance(formula, Atom | Equals):
            names = [values.get(term, term) for term in formula.terms]
            if isinstance(formula, Equals):
                return np.array(names[0] == names[1])
            return np.asarray(truth.get(rk.Fact(formula.relation, *names), False))
        if isinstance(formula, Exists):
            inner = [values | more for more in self.bindings(formula.bound)]
            return sum(self.holds(formula.operand, truth, v).astype(int) for v in inner) > 0
        parts = [self.holds(part, truth, values).astype(int) for part in formula.parts]
        return {
            Not: lambda: parts[0] == 0,
            And: lambda: sum(parts) == len(parts),
            Or: lambda: sum(parts) > 0,
            Implies: lambda: parts[0] <= parts[1],
            Iff: lambda: parts[0] == parts[1],
        }[type(formula)]()

    def log_weight(self, truth, weights=None):
        total = 0.0
        for formula, weight in zip(self.mln.formulas, weights or self.mln.weights, strict=True):
            for values in self.bindings(formula.variables):
                holds = self.holds(formula, truth, values)
                hard = np.where(holds, 0, -np.inf)
                total = total + (hard if weight == math.inf else weight * holds)
        for block in self.blocks(self.predicates):
            if self.predicates[block[0].relation].exclusive:
                count = sum(np.asarray(truth.get(fact, False)).astype(int) for fact in block)
                total = total + np.where(count == 1, 0, -np.inf)
        return total

    def blocks(self, names):
        blocks = {}
        for fact in self.atoms(names):
            keys = [fact.entities[i] for i in self.predicates[fact.relation].keys]
            blocks.setdefault((fact.relation, *keys), []).append(fact)
        return list(blocks.values())

    def worlds(self, evidence, query):
        """Every world's truth values and log weight. `evidence` maps facts to probabilities."""
        soft = {fact: p for fact, p in evidence.items() if 0 < p < 1}
        unknown = [*soft, *(fact for fact in self.atoms(query) if fact not in evidence)]
        numbers = np.arange(2 ** len(unknown))
        truth = {fact: p == 1 for fact, p in evidence.items()}
        truth |= {fact: (numbers >> i) % 2 == 1 for i, fact in enumerate(unknown)}
        prior = sum(np.log(np.where(truth[fact], p, 1 - p)) for fact, p in soft.items())
        return {f: truth[f] for f in unknown}, self.log_weight(truth) + prior + 0 * numbers

    def marginals(self, evidence, query):
        """None if no world is possible."""
        truth, log_weight = self.worlds(evidence, query)
        if np.isinf(log_weight).all():
            return None
        weight = np.exp(log_weight - log_weight.max())
        return {f: weight[t].sum() / weight.sum() for f, t in truth.items() if f.relation in query}

    def pseudo_likelihood(self, true_facts, query, weights):
        truth, total = dict.fromkeys(true_facts, True), 0.0
        for block in self.blocks(query):
            states = np.eye(len(block), max(2, len(block)), dtype=bool)
            changed = self.log_weight(truth | dict(zip(block, states, strict=True)), weights)
            changed = changed + np.zeros(states.shape[1])
            total += self.log_weight(truth, weights) - np.logaddexp.reduce(changed)
        return float(total)


@pytest.fixture(scope="session")
def brute_force():
    return BruteForce


@pytest.fixture(scope="session")
def write_db(tmp_path_factory):
    """From text, or from a dict of facts and probabilities."""
    folder = tmp_path_factory.mktemp("databases")

    def write(content, name="evidence.db"):
        if isinstance(content, dict):
            content = "\n".join(f"{p} {fact}" for fact, p in content.items())
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return write
