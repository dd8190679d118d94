from collections import defaultdict
from math import prod
from random import Random

import pytest
import torch

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.models.hypermln.variational_em import beliefs
from refactor_kg.rules.formulas import as_rule, canonical

EMBEDDINGS = models.RAM(channels=32, batch_size=64, epochs=20)


def planted():
    """`sold` and `bought` tell of the same deals, and a seller `knows` the buyer."""
    random, facts = Random(0), []
    for _ in range(120):
        seller, buyer = (f"p{i}" for i in random.sample(range(60), 2))
        item = f"item{random.randrange(30)}"
        facts += [rk.Fact("sold", seller, item, buyer), rk.Fact("bought", buyer, seller, item)]
        facts += [rk.Fact("knows", seller, buyer), rk.Fact("knows", buyer, seller)]
    return rk.KnowledgeGraph.from_facts(facts).split(0.15, seed=0)


GRAPH, TEST = planted()


@pytest.fixture(scope="module")
def model():
    return rk.LinkPredictor(models.HyperMLN(EMBEDDINGS, rounds=2)).fit(GRAPH)


def atoms(model):
    """Each atom of the ground network, with its probability."""
    network = model.scorer.parts["ground_rules"]
    facts = [*model.graph.facts(), *model.graph.with_table(network.hidden).facts()]
    return dict(zip(facts, network.probability.tolist(), strict=True))


def test_it_beats_the_embeddings_inside_it(model):
    alone = rk.LinkPredictor(EMBEDDINGS).fit(GRAPH)
    assert model.evaluate(TEST).hits_at(1) > 1.1 * alone.evaluate(TEST).hits_at(1)


def test_a_logit_is_the_expected_gain_in_satisfied_groundings(model):
    network, probability = model.scorer.parts["ground_rules"], atoms(model)
    logit = {f: float(network.bias[GRAPH.relations.index(f.relation)]) for f in probability}
    index = defaultdict(list)
    for fact in probability:
        for key in [(), *enumerate(fact.entities)]:
            index[fact.relation, *key].append(fact)
    rules = network.writer.formulas(network.weights.rows)
    for rule, weight in zip(rules, network.weights.weight.tolist(), strict=True):
        *body, head = rule.atoms
        for chosen in matches(body, index, {}):
            concluded = rk.Fact(head.relation, *map(chosen[1].get, head.terms))
            if concluded not in probability or concluded in chosen[0]:
                continue
            if len(set(concluded.entities)) < len(concluded.entities):
                continue
            violating = {f: probability[f] for f in chosen[0]} | {
                concluded: 1 - probability[concluded]
            }
            for fact in violating:
                others = prod(p for other, p in violating.items() if other != fact)
                logit[fact] += weight * others * (1 if fact == concluded else -1)
    assert len(network.weights.rows) > 2
    assert network.logit.tolist() == pytest.approx(list(logit.values()), abs=1e-3)


def matches(body, index, values):
    if not body:
        yield [], values
        return
    bound = ((slot, values[term]) for slot, term in enumerate(body[0].terms) if term in values)
    for fact in index[body[0].relation, *next(bound, ())]:
        more = dict(values)
        if all(
            more.setdefault(t, e) == e for t, e in zip(body[0].terms, fact.entities, strict=True)
        ):
            yield from (([fact, *rest], last) for rest, last in matches(body[1:], index, more))


def test_hidden_facts_are_competitors_in_an_evaluation(model):
    hidden = [fact for fact in atoms(model) if fact not in GRAPH]
    competitor = next(fact for fact in hidden if fact.relation == "knows")
    query = rk.Fact("knows", competitor.entities[0], None)
    missing = model.predict(query, k=1000)["entity"].tolist()
    assert competitor.entities[1] in missing
    last = rk.Fact("knows", competitor.entities[0], missing[-1])
    assert model.evaluate([last]).ranks[1] == len(missing)


def test_an_explanation_is_the_blanket_with_its_inferred_facts(model):
    probability = atoms(model)
    explained = [model.explain(fact) for fact in TEST.facts()[::3] if fact in probability]
    for why in explained:
        cited = {fact for rule in why.rules for g in rule.groundings for fact in g.facts}
        inferred = {fact: probability[fact] for fact in cited if fact not in GRAPH}
        assert inferred == pytest.approx({fact: why.probabilities[fact] for fact in inferred})
        assert sum(why.entity_confidence.values()) == pytest.approx(1)
        assert sum(why.relation_confidence.values()) == pytest.approx(1)
    assert any(why.probabilities for why in explained)


def test_the_planted_mapping_is_among_its_rules(model):
    rule = canonical(as_rule("sold(?a, ?i, ?b) => bought(?b, ?a, ?i)"))
    assert rule in [canonical(as_rule(text)) for text in model.top_rules(5, "bought")["rule"]]
    assert model.rules["support"].iloc[0] > model.rules["support"].iloc[-1]


@pytest.mark.usefixtures("few_rule_steps", "uncorrected")
def test_the_rounds_teach_the_embeddings_what_the_rules_believe(model):
    untaught = rk.LinkPredictor(models.HyperMLN(EMBEDDINGS, rounds=0)).fit(GRAPH)

    def belief_in_true_facts(fitted):
        embeddings, network = (fitted.scorer.parts[name] for name in ("embeddings", "ground_rules"))
        is_true = [fact in TEST for fact in GRAPH.with_table(network.hidden).facts()]
        return beliefs(embeddings, network)[torch.tensor(is_true)].mean()

    assert belief_in_true_facts(model) > belief_in_true_facts(untaught)


def test_without_m_steps_a_weight_follows_from_the_confidence(few_rule_steps):
    method = models.HyperMLN(models.RAM(8, epochs=1), rounds=1, learn_weights=False)
    network = rk.LinkPredictor(method).fit(GRAPH).scorer.parts["ground_rules"]
    believed = (network.weights.weight + network.bias[0]).sigmoid()
    torch.testing.assert_close(believed, network.weights.pooled_confidence)


@pytest.mark.parametrize(("inner", "cause"), [("rules", "vector per entity"), ("rom", "Unknown")])
def test_it_takes_only_embedding_methods(inner, cause):
    with pytest.raises(rk.RefactorKGError, match=cause):
        rk.LinkPredictor(models.HyperMLN(inner)).fit(GRAPH)


def test_a_misspelt_rule_to_remove_is_refused():
    rules = models.Rules(removed=["sodl(?a, ?b, ?c) => bought(?c, ?a, ?b)"])
    with pytest.raises(rk.RefactorKGError, match=r"'sodl'.*'sold'"):
        rk.LinkPredictor(models.HyperMLN(EMBEDDINGS, rules)).fit(GRAPH)
