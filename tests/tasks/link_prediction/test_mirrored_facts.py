"""Random pairs that are stored both ways: nothing can be predicted but a missing mirror."""

import networkx as nx
import pytest
import torch

import refactor_kg as rk
from refactor_kg.facts import FactTable
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models import ComplEx, Conditional, Hybrid, Pretrained, ReFactor, Rules
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.conditional.network import ConditionalNetwork
from refactor_kg.models.pretrained.episode import Episode
from refactor_kg.models.refactor.bounded import BoundedStates
from refactor_kg.rules.engine import Engine, RuleGraph
from refactor_kg.rules.formulas import as_rule, patterns
from refactor_kg.tasks.link_prediction.withholding import given_split
from refactor_kg.training import ResumableBatches

pytestmark = pytest.mark.usefixtures("uncorrected")

NETWORK = nx.gnm_random_graph(200, 600, seed=0)
RULES = Rules(max_rules=100, epochs=1)
QUICK = Hybrid(Conditional(depth=2, steps=40), RULES, ComplEx(16, epochs=5))
DEFAULT = Hybrid(Pretrained(steps=4), embeddings=ComplEx(16, epochs=5))


def stored_as(relation, inverse):
    facts = [f for a, b in NETWORK.edges for f in [(a, relation, b), (b, inverse, a)]]
    return rk.KnowledgeGraph.from_facts(facts)


INVERSE = stored_as("has", "of")


@pytest.mark.parametrize(
    "graph", [INVERSE, stored_as("near", "near"), rk.KnowledgeGraph.from_networkx(NETWORK)]
)
@pytest.mark.parametrize("method", [DEFAULT, QUICK])
def test_test_and_validation_are_near_chance(graph, method):
    train, test = graph.split(0.1)
    model = rk.LinkPredictor(method).fit(train)
    result = model.evaluate(test)
    assert max(result.mrr, model.history.validation_mrr) < 0.08  # Chance is 0.03.
    assert (result.num_mirrored, "mirror" in str(result)) == (0, False)


@pytest.mark.parametrize("method", [DEFAULT, QUICK, RULES, Conditional(depth=2, steps=100)])
def test_a_mirror_that_is_missing_is_predicted_and_reported(method):
    facts = INVERSE.facts()
    missing = [facts.pop(place) for place in (900, 601, 300, 1)]
    result = rk.LinkPredictor(method).fit(facts).evaluate(missing)
    assert result.hits_at(1) == 1
    assert result.num_mirrored == result.to_dict()["mirrored"] == 4
    assert "4 of the test facts have their mirror" in str(result)


@pytest.mark.usefixtures("few_rule_steps")
def test_the_mirror_rules_are_counted_on_all_pairs():
    rules = rk.LinkPredictor(RULES).fit(INVERSE).top_rules(2)
    assert set(rules["rule"]) == {"has(?y, ?x) => of(?x, ?y)", "of(?y, ?x) => has(?x, ?y)"}
    assert rules[["support", "confidence"]].to_numpy().tolist() == [[600, 1]] * 2


def test_given_validation_facts_are_used_only_without_a_mirror_in_the_graph():
    facts = INVERSE.facts()
    parted, whole = facts[:200:2], facts[200:220]
    train = rk.KnowledgeGraph.from_facts(facts[1:200:2] + facts[220:], INVERSE.entities)
    split = given_split(train, rk.KnowledgeGraph.from_facts(parted + whole), seed=0)
    assert train.with_table(split.valid).facts() == whole
    with pytest.raises(rk.RefactorKGError, match="mirrors a fact"):
        rk.LinkPredictor("rules").fit(train, valid=parted)


@pytest.mark.usefixtures("few_rule_steps")
def test_rules_fire_as_if_the_whole_unit_were_deleted():
    method = Rules(epochs=1, added=["of(?y, ?x) => has(?x, ?y)"])
    scorer = rk.LinkPredictor(method).fit(INVERSE).scorer
    graph_index, rules = scorer.graph_index, scorer.weights.rows
    added = [patterns(as_rule(rule), INVERSE) for rule in method.added]

    def fired(graph_index, units, query, hidden):
        graph = RuleGraph(graph_index.facts, graph_index.adjacency, graph_index.arity, units)
        engine, hidden = Engine(rules, graph, 10**6, added), torch.tensor([hidden])
        found = engine.fire(query, hidden), engine.fire_roles(query, hidden)
        return sorted(row for part in found for row in zip(*part, strict=True))

    for fact in range(2, 8):
        rest = graph_index.of(INVERSE.table[torch.arange(1200) // 2 != fact // 2])
        query = INVERSE.table.queries(torch.tensor([2 * fact + fact % 3 % 2]))
        assert fired(graph_index, graph_index.hidden_together, query, fact) == fired(
            rest, None, query, -1
        )


@pytest.mark.parametrize("method", [Conditional(depth=2, dropout=0), ReFactor(1), Pretrained()])
def test_networks_seldom_see_the_mirror_of_what_they_are_asked(method, monkeypatch):
    seen, hidden = [], []

    def note(asked, visible):
        rows = asked.member.view(-1, 2).flip(1)
        mirrors = FactTable.from_rows(1 - asked.relation, rows)
        seen.append(GraphIndex(visible, 200, INVERSE.arity).known.contains(mirrors))

    def near(self, queries, graph_index, visible, original=ConditionalNetwork._near):
        note(queries.answered_by(queries.answer), graph_index.facts[visible])
        return original(self, queries, graph_index, visible)

    def asked(self, facts, generator, original=BoundedStates._asked):
        hidden.append(facts)
        return original(self, facts, generator)

    def schedule(self, visible, draw, original=BoundedStates._schedule):
        note(hidden.pop(), visible)
        return original(self, visible, draw)

    def loss(self, network, queries, *others, original=Episode.loss):
        note(queries.answered_by(queries.answer), self.counts.graph_index.facts)
        return original(self, network, queries, *others)

    monkeypatch.setattr(ConditionalNetwork, "_near", near)
    monkeypatch.setattr(BoundedStates, "_asked", asked)
    monkeypatch.setattr(BoundedStates, "_schedule", schedule)
    monkeypatch.setattr(Episode, "loss", loss)
    scorer = Recipe.resolve(method, INVERSE, 0).build(INVERSE)
    losses = scorer.losses(INVERSE.table, ResumableBatches(torch.Generator().manual_seed(0)))
    for _ in range(5):
        next(losses)
    assert 0 < torch.cat(seen).float().mean() < 0.2


def test_every_mirrored_relation_keeps_some_mirrors_in_view():
    pairs = [(f"a{n}", f"r{n % 5}", f"b{n}") for n in range(60)]
    graph = rk.KnowledgeGraph.from_facts([*pairs, *((b, r, a) for a, r, b in pairs)])
    leader = GraphIndex(graph.table, graph.num_nodes, graph.arity).hidden_together.leader
    is_alone = leader.bincount(minlength=graph.num_facts)[leader] == 1
    assert len(graph.table.relation[is_alone].unique()) == 5
