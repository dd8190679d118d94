from collections import Counter

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.facts import FactTable
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.tasks.audit.corruptions import FOLDS, Examples
from refactor_kg.tasks.audit.embeddings import SampledComplEx
from refactor_kg.tasks.audit.held_out import HeldOut
from refactor_kg.tasks.audit.network import RIVALS, Standing, standing
from refactor_kg.tasks.audit.regression import Features, FoldRegression
from refactor_kg.tasks.audit.subgraph_features import SubgraphFeatures
from refactor_kg.training import Clock, Run

name = st.sampled_from("abcdefgh")
TRIPLES = st.lists(st.builds(rk.Fact, st.sampled_from("pq"), name, name), min_size=2, max_size=12)
WIDE = st.lists(st.builds(rk.Fact, st.just("wide"), name, name, name), max_size=2)
WORLD = rk.datasets.generate_world(20, nary=True).graph


def evidence_of(graph):
    return GraphIndex(graph.table, graph.num_nodes, graph.arity)


def examples_of(graph, count):
    return Examples.of(evidence_of(graph), count, torch.Generator().manual_seed(0))


@given(TRIPLES, WIDE)
def test_a_hidden_fact_leaves_no_trace_in_roles_or_path_counts(triples, wide):
    graph = rk.KnowledgeGraph.from_facts(triples + wide)
    index = torch.arange(graph.num_facts)
    fact, whole = graph.table[index[-1:]], SubgraphFeatures(evidence_of(graph))
    rest = SubgraphFeatures(evidence_of(graph.with_table(graph.table[index[:-1]])))
    (features, measures), (expected, expected_measures) = (
        whole.roles(fact, index[-1:]),
        rest.roles(fact, torch.tensor([-1])),
    )
    assert sorted(features.key) == sorted(expected.key)
    assert_close(measures, expected_measures)
    (features, measures), (expected, expected_measures) = (
        whole.paths(fact, index[-1:]),
        rest.paths(fact, torch.tensor([-1])),
    )
    assert sorted(features.key) == sorted(expected.key)
    assert_close(measures, expected_measures)


@given(TRIPLES)
def test_short_paths_are_counted_as_by_enumeration(triples):
    graph = rk.KnowledgeGraph.from_facts(triples)
    hidden, *others = graph.facts()
    links = [(f.relation, way, *f.entities[::way]) for f in others for way in (1, -1)]
    (source, target), found = hidden.entities, Counter()
    walks = [((), (source,))] if source != target else []
    for _ in range(4):
        walks = [
            ((*kind, (r, way)), (*seen, b))
            for kind, seen in walks
            for r, way, a, b in links
            if a == seen[-1] != target and b not in seen
        ]
        found.update(len(kind) for kind, seen in walks if seen[-1] == target)
    first = torch.tensor([0])
    _, measures = SubgraphFeatures(evidence_of(graph)).paths(graph.table[first], first)
    assert measures[0, :8:2].expm1().round().tolist() == [found[n] for n in range(1, 5)]


@settings(max_examples=15)
@given(TRIPLES, WIDE, st.integers(1, 300))
def test_corruptions_are_distinct_well_formed_and_no_facts(triples, wide, count):
    graph = rk.KnowledgeGraph.from_facts(triples + wide)
    examples = examples_of(graph, count)
    facts = graph.with_table(examples.facts).facts()
    assert facts[: examples.num_real] == graph.facts() and len(set(facts)) == len(facts)
    assert examples.hidden[: examples.num_real].tolist() == list(range(examples.num_real))
    hides = examples.hidden >= 0
    assert torch.equal(examples.fold[hides], examples.fold[examples.hidden[hides]])


def test_a_regression_learns_but_not_from_the_fold_that_it_scores():
    fold, label = torch.arange(400) % FOLDS, torch.arange(400) >= 200
    key = np.stack([label.numpy(), 2 + np.arange(400)], 1).astype(np.int32).ravel()
    features = Features(np.arange(0, 801, 2), key, np.ones(800, np.float32))
    results = []
    for labels in (label, label ^ (fold == 0)):
        (regression := FoldRegression(400)).learn(features, labels, fold)
        results.append(regression(features, fold))
    assert torch.equal(results[0][:, 0] > 0, label)
    assert torch.equal(results[0][fold == 0], results[1][fold == 0])
    assert not torch.equal(results[0], results[1])


def test_link_predictors_neither_learn_from_nor_see_the_facts_that_they_score(monkeypatch):
    def has_seen(scorer, queries, *_):
        facts = FactTable.from_rows(queries.relation, queries.rows)
        seen = [known.contains(facts) for known in (scorer.taught, scorer.graph_index.known)]
        return torch.stack(seen, 1).float()

    def train(held_out, scorer, is_hidden, clock):
        original(held_out, scorer, is_hidden, Clock.of_seconds(0))
        scorer.taught = scorer.graph_index.known

    def stands(scorer, queries, *_):
        scorer.taught = scorer.graph_index.known
        return Standing(*[has_seen(scorer, queries)] * 3)

    original = HeldOut._train
    monkeypatch.setattr(HeldOut, "_train", train)
    monkeypatch.setattr(SampledComplEx, "clues", has_seen)
    monkeypatch.setattr("refactor_kg.tasks.audit.held_out.standing", stands)
    held_out = HeldOut(WORLD, examples := examples_of(WORLD, 50), Run(), torch.device("cpu"))
    for clues in (held_out.embeddings(Clock()), held_out.pooled(held_out.network(Clock()).score)):
        assert len(clues) == len(examples) and not clues.any()


def test_a_fact_shares_its_fold_with_its_mirror():
    pairs = [f"p({a}{i}, {b}{i})" for i in range(30) for a, b in ("ab", "ba")]
    fold = examples_of(rk.KnowledgeGraph.from_facts(pairs), 50).fold[:60]
    assert torch.equal(fold[::2], fold[1::2]) and len(fold.unique()) > 1


class TableOfScores:
    queries_at_once, device = 3, torch.device("cpu")

    def __init__(self, num_entities):
        self.num_entities = num_entities
        self.table = torch.randn(9, num_entities, generator=torch.Generator().manual_seed(0))

    def __call__(self, queries):
        return self.table[(queries.given.sum(1) + queries.relation + queries.position) % 9]


@settings(max_examples=15)
@given(TRIPLES, WIDE)
def test_rivals_are_those_of_the_graph_without_the_hidden_fact(triples, wide):
    graph = rk.KnowledgeGraph.from_facts(triples + wide)
    examples, scorer = examples_of(graph, 30), TableOfScores(graph.num_nodes)
    freed = examples.displaced(torch.ones(len(examples), dtype=torch.bool))
    slots = examples.facts.queries()
    found = standing(scorer, slots, evidence_of(graph).known, freed)
    facts, names = graph.with_table(examples.facts).facts(), list(graph.entities)
    owners = zip(*(ids.tolist() for ids in examples.facts.slot_facts()), strict=True)
    for (example, at), scores, rivals in zip(owners, scorer(slots), found.rival, strict=True):
        fact, hidden = facts[example], int(examples.hidden[example])
        taken = {fact} | {f for i, f in enumerate(graph.facts()) if i != hidden}
        expected = [
            entity
            for entity in scores.argsort(descending=True).tolist()
            if rk.Fact(fact.relation, *fact.entities[:at], names[entity], *fact.entities[at + 1 :])
            not in taken
        ]
        assert rivals.tolist() == (expected + [-1] * RIVALS)[:RIVALS]
