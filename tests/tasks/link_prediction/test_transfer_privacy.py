"""A model fitted on a private graph, and moved to a public one with the same entities."""

from functools import cache
from random import Random

import pytest
import torch
from safetensors.torch import load_file

import refactor_kg as rk
from refactor_kg.models import (
    ComplEx,
    Conditional,
    Hybrid,
    HypergraphGNN,
    Pretrained,
    ReFactor,
    Rules,
)
from refactor_kg.models.base.protocols import parts_of
from refactor_kg.rules.table import CONSTANT

RANDOM, PEOPLE = Random(0), [f"p{i}" for i in range(160)]
# A team tells its members' illness, so rules with constants can.
ILLNESS = {team: RANDOM.randrange(8) for team in range(40)}
ILL = [(name, "has", f"illness{ILLNESS[i % 40]}") for i, name in enumerate(PEOPLE)]
TEAMS = [(name, "in", f"team{i % 40}") for i, name in enumerate(PEOPLE)]
OTHERS = [(f"other{i}", "has", f"illness{i % 8}") for i in range(32)]
PUBLIC, SECRET, VALID = TEAMS + OTHERS, ILL[:140], ILL[140:]
NETWORK = Conditional(depth=3, steps=20)
METHODS = {
    "hybrid": Hybrid(Pretrained(steps=4), embeddings=ComplEx(32, epochs=30)),
    "hybrid, conditional": Hybrid(NETWORK, embeddings=ComplEx(32, epochs=30)),
    "pretrained": Pretrained(steps=4),
    "rules": Rules(),
    "conditional": NETWORK,
    "refactor": ReFactor(2, channels=32, steps=10),
    "hypergraph": HypergraphGNN(1, 32, steps=30),
    "unbounded": ReFactor(None, channels=32, steps=30),
}


@cache
def private(method):
    return rk.LinkPredictor(METHODS[method]).fit(PUBLIC + SECRET, valid=VALID)


def share_given_back(model, facts):
    illnesses = [f"illness{i}" for i in range(8)]
    best = model.predict([(name, "has", None) for name, _, _ in facts], 1, candidates=illnesses)
    return (best["entity"] == [illness for _, _, illness in facts]).mean()


@pytest.mark.parametrize("adapt", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_removed_facts_are_neither_saved_nor_predicted(method, adapt, tmp_path):
    private(method).transfer(PUBLIC, adapt).save(tmp_path / "public.rkg")
    tensors = load_file(tmp_path / "public.rkg")
    model = rk.load(tmp_path / "public.rkg")
    weights = {f"part {name}" for name in model.recipe.parts}
    if model.method.name == "hybrid":
        weights.add("ensemble")
    assert {name.split("/")[0] for name in tensors} == {*weights, "graph", "calibration"}
    assert model.graph.num_facts == len(PUBLIC)
    assert share_given_back(model, SECRET) < 0.3  # Chance is 1 in 8, over 40 teams.
    if not adapt:
        rules = [rows for name, rows in tensors.items() if name.endswith("weights.rules")]
        assert not any((rows[:, 0] == CONSTANT).any() for rows in rules)


@pytest.mark.parametrize("method", METHODS)
def test_a_frozen_file_has_no_row_of_the_old_entities(method, tmp_path):
    old = private(method)
    old.transfer(PUBLIC + SECRET[1:], adapt=False).save(tmp_path / "public.rkg")
    tensors = load_file(tmp_path / "public.rkg")
    saved = [rows[0] for rows in tensors.values() if rows.dim() == 2 and len(rows)]
    for scorer in parts_of(old.scorer, old.method.name).values():
        for name, rows in scorer.state_dict().items():
            if rows.dim() == 2 and len(rows) == old.graph.num_nodes:
                assert not any(torch.equal(row, rows[0]) for row in saved), name
    if old.method.name == "hybrid":
        assert not tensors["ensemble/embedded"].any()
        assert not any(name.startswith("part embeddings/") for name in tensors)


@pytest.mark.parametrize("adapt", [False, True])
@pytest.mark.parametrize("method", ["hybrid", "pretrained"])
def test_the_counted_rules_are_those_of_the_public_graph_alone(method, adapt):
    def counted(model):
        return model.rules.set_index("rule")[["support", "confidence"]].sort_index()

    public = counted(rk.LinkPredictor().fit(PUBLIC, adapt=False))
    assert not counted(private(method)).equals(public)
    assert counted(private(method).transfer(PUBLIC, adapt)).equals(public)


@pytest.mark.parametrize("method", ["hybrid", "hybrid, conditional", "rules"])
def test_a_graph_with_all_the_old_facts_keeps_all_but_the_validation_facts(method, tmp_path):
    old = private(method)
    moved = old.transfer(old.graph + [("new", "in", "team0")], adapt=False)  # noqa: RUF005
    assert moved.rules["rule"].tolist() == old.rules["rule"].tolist()
    assert share_given_back(moved, VALID) > 0.9
    for model, has_valid in ((old, True), (moved, False)):
        model.save(tmp_path / "model.rkg")
        groups = {name.split("/")[0] for name in load_file(tmp_path / "model.rkg")}
        assert ("valid" in groups) == has_valid
