import math

import networkx as nx
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import refactor_kg as rk
from refactor_kg.facts import FactTable
from refactor_kg.facts.loops import is_loop
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.embeddings.multilinear import EntityVectors
from refactor_kg.ops.distributed import Shard
from refactor_kg.tasks.audit import blocks, embeddings, network
from refactor_kg.tasks.audit.clues import HOPS, RoleClues, WalkClues
from refactor_kg.tasks.audit.corruptions import TrainingSet
from refactor_kg.training import Clock, Run

name = st.sampled_from("abcdefgh")
TRIPLES = st.lists(st.builds(rk.Fact, st.sampled_from("pq"), name, name), min_size=2, max_size=12)
WIDE = st.lists(st.builds(rk.Fact, st.just("wide"), name, name, name), max_size=2)
CPU, MEETINGS = torch.device("cpu"), 1 + 3 * HOPS


def index_of(graph):
    return GraphIndex(graph.table, graph.num_nodes, graph.arity)


def examples_of(graph, count):
    return TrainingSet.of(index_of(graph), count, torch.Generator().manual_seed(0))


@settings(max_examples=25)
@given(TRIPLES, WIDE)
def test_a_hidden_fact_leaves_no_trace_in_walks_or_counts(triples, wide):
    graph = rk.KnowledgeGraph.from_facts(triples + wide)
    examples, index = examples_of(graph, 40), torch.arange(graph.num_facts)
    facts = examples.facts[examples.hidden == index[-1]]  # The last, and what replaces it.
    hidden, rest = index[-1:].repeat(len(facts)), graph.with_table(graph.table[index[:-1]])
    found = WalkClues(index_of(graph), 10**6)(facts, hidden)
    expected = WalkClues(index_of(rest), 10**6)(facts, torch.full_like(hidden, -1))
    assert_close(found[:, :MEETINGS], expected[:, :MEETINGS])
    own = slice(facts.ptr[1])  # The roles come in order of their sizes, which may have changed.
    assert_close(*(clues[own, MEETINGS:].sort().values for clues in (found, expected)))
    if not is_loop(facts).any():
        found = RoleClues(index_of(graph))(facts, hidden)[:, :4].expm1().round()
        names, expected = graph.with_table(facts).facts(), []
        slots = [(f, at) for f in rest.facts() for at in range(len(f.entities))]
        for fact in names:
            for at, entity in enumerate(fact.entities):
                held = [(f.relation, i) for f, i in slots if f.entities[i] == entity]
                answers = sum(but(f, i) == but(fact, at) for f, i in slots)
                expected.append([answers, held.count((fact.relation, at)), len(held), len({*held})])
        assert found.tolist() == expected


def but(fact, at):
    return fact.relation, fact.entities[:at], fact.entities[at + 1 :]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), min_size=2, max_size=12))
def test_walks_meet_when_a_path_is_short_enough(pairs):
    graph = rk.KnowledgeGraph.from_facts([(a, "p", b) for a, b in pairs])
    hidden, *others = graph.facts()
    rest = nx.Graph([fact.entities for fact in others])
    rest.add_nodes_from(hidden.entities)
    length = nx.shortest_path_length(rest, hidden.entities[0]).get(hidden.entities[1], math.inf)
    found = WalkClues(index_of(graph), 10**6)(graph.table[:1], torch.tensor([0]))[0]
    meets = [found[0], *found[1:MEETINGS].view(HOPS, 3)[:, :2].flatten()]
    assert [bool(chance) for chance in meets] == [length <= most for most in range(2 * HOPS + 1)]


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


def test_a_fact_shares_its_fold_with_its_mirror():
    pairs = [f"p({a}{i}, {b}{i})" for i in range(30) for a, b in ("ab", "ba")]
    fold = examples_of(rk.KnowledgeGraph.from_facts(pairs), 50).fold[:60]
    assert torch.equal(fold[::2], fold[1::2]) and len(fold.unique()) > 1


def has_seen(scorer, queries):
    return scorer.graph_index.known.contains(queries.answered_by(queries.answer))


def test_the_network_never_sees_the_facts_that_it_is_asked_about(monkeypatch):
    def rows(scorer, slots, *_):
        seen = has_seen(scorer, slots).double()
        return torch.stack([seen, seen, seen, seen, torch.ones_like(seen)], 1)

    monkeypatch.setattr(network, "rivalry_rows", rows)
    graph = rk.datasets.generate_world(20, nary=True).graph
    is_asked = torch.arange(graph.num_facts) % 3 == 0
    found = network.rivalries(graph, is_asked.nonzero()[:, 0], Run(), CPU)
    assert found.is_asked.equal(is_asked[graph.table.slot_facts()[0]]) and not found.lead.any()


def test_embeddings_never_train_on_the_facts_that_they_score(monkeypatch):
    taught = []
    monkeypatch.setattr(embeddings, "EMBEDDED_SLOTS", range(10**6))
    monkeypatch.setattr(EntityVectors, "fit", lambda _, split, run: taught.append(split.final))
    graph = rk.KnowledgeGraph.from_facts([(a, "p", b) for a in range(14) for b in range(a)])
    examples = examples_of(graph, 50)
    assert embeddings.embedding_clues(graph, examples, Run(), CPU)[:, 1].all()
    for fold, facts in enumerate(taught):
        others = graph.with_table(graph.table[examples.fold[: graph.num_facts] != fold])
        assert graph.with_table(facts).facts() == others.facts()
    assert len(FactTable.cat(taught)) == 3 * graph.num_facts


class TableOfScores:
    queries_at_once, device = 3, CPU

    def __init__(self, num_entities):
        self.num_entities = num_entities
        self.table = torch.randn(9, num_entities, generator=torch.Generator().manual_seed(0))

    def __call__(self, queries):
        return self.table[(queries.given.sum(1) + queries.relation + queries.position) % 9]


@settings(max_examples=15)
@given(TRIPLES, WIDE)
def test_rivals_are_the_better_entities_that_make_no_fact(triples, wide):
    graph = rk.KnowledgeGraph.from_facts(triples + wide)
    scorer, slots, names = TableOfScores(graph.num_nodes), graph.table.queries(), [*graph.entities]
    found = network.Rivalry.of(network.rivalry_rows(scorer, slots, index_of(graph), Clock()))
    owners = [(fact, at) for fact in graph.facts() for at in range(len(fact.entities))]
    for slot, ((fact, at), scores) in enumerate(zip(owners, scorer(slots), strict=True)):
        relation, before, after = but(fact, at)
        better = [
            entity
            for entity in scores.argsort(descending=True).tolist()
            if scores[entity] > scores[names.index(fact.entities[at])]
            and rk.Fact(relation, *before, names[entity], *after) not in graph
        ]
        assert found.ahead[slot] == len(better) and (found.lead[slot] < 0) == bool(better)
        assert not better or found.rival[slot] == better[0]


def test_processes_take_the_blocks_in_turn():
    def done_by(rank):
        class Half(Shard):
            turns = slice(rank, None, 2)

        out = torch.zeros(5)
        return blocks.shared("", range(5), lambda row: out[row].fill_(row + 1), out, Half())

    assert done_by(0).tolist() == [1, 0, 3, 0, 5] and done_by(1).tolist() == [0, 2, 0, 4, 0]
