import re

import pytest

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.rules.formulas import as_rule, canonical

METHODS = {
    "hybrid": models.Hybrid(models.Conditional(steps=30), embeddings=models.ComplEx(32, epochs=3)),
    "pretrained": models.Pretrained(steps=4),
    "conditional": models.Conditional(steps=30),
    "rules": models.Rules(),
    "refactor": models.ReFactor(depth=2, channels=32, steps=20),
    "unbounded": models.ReFactor(depth=None, channels=32, steps=20),
}
GRAPH, HIDDEN = rk.datasets.generate_world(60).graph.split(0.1, seed=0)


@pytest.fixture(scope="module", params=METHODS)
def model(request, short_rule_training):
    with short_rule_training():
        return rk.LinkPredictor(METHODS[request.param]).fit(GRAPH)


def opened(fact, position=-1):
    names = list(fact.entities)
    names[position] = None
    return rk.Fact(fact.relation, *names)


def cited(explanation):
    terms = [*explanation.rules, *explanation.parts]
    return {fact for term in terms for grounding in term.groundings for fact in grounding.facts}


def assert_is_the_prediction(explanation, model, position=-1):
    fact = explanation.fact
    row = model.predict(opened(fact, position), candidates=[fact.entities[position]]).iloc[0]
    assert explanation.score == pytest.approx(row["score"], abs=2e-3)
    return row


@pytest.mark.parametrize("position", [0, 1])
def test_the_terms_sum_to_the_score_and_cite_only_the_graph(model, position):
    for fact in HIDDEN.facts()[::8]:
        explanation = model.explain(fact, position)
        row = assert_is_the_prediction(explanation, model, position)
        assert explanation.probability == pytest.approx(row["probability"], abs=1e-4)
        assert set(explanation.facts) <= cited(explanation) <= set(GRAPH.facts())
        assert all(rule.contribution for rule in explanation.rules)
        assert sum(explanation.entity_confidence.values()) == pytest.approx(1)


def test_a_known_fact_is_left_out(model):
    fact = next(fact for fact in GRAPH.facts() if fact.relation == "married_to")
    explanation = model.explain(fact)
    assert cited(explanation) and fact not in cited(explanation)
    assert "as if it were missing" in str(explanation)
    if model.method.name == "rules":
        rest = rk.KnowledgeGraph.from_facts(set(GRAPH.facts()) - {fact})
        assert_is_the_prediction(explanation, model.transfer(rest, adapt=False))


def test_each_grounding_is_an_instance_of_its_rule(hybrid, hidden):
    for fact in hidden.facts()[::30]:
        for term in hybrid.explain(fact).rules:
            for grounding in term.groundings:
                pairs = {
                    pair
                    for atom, instance in zip(
                        term.rule.atoms, [*grounding.facts, fact], strict=True
                    )
                    for pair in zip(
                        (atom.relation, *atom.terms),
                        (instance.relation, *instance.entities),
                        strict=True,
                    )
                }
                assert len(dict(pairs)) == len(pairs)
                assert all(key == value for key, value in pairs if isinstance(key, str))


def test_the_printed_lines_under_a_term_add_up_to_it(hybrid, hidden):
    fact = next(fact for fact in hidden.facts() if fact.relation == "citizen_of")
    terms = re.findall(
        r"^  ([+-][\d.]+) .*\n((?:      .*\n)+)", hybrid.explain(fact).details(), re.M
    )
    assert len(terms) > 3
    for total, lines in terms:
        assert sum(float(line.split()[0]) for line in lines.splitlines()) == pytest.approx(
            float(total), abs=4e-3
        )


def test_the_planted_rule_leads(hybrid, world, hidden):
    planted = next(rule for rule in world.rules if rule.text.endswith("child_of(?y, ?x)"))
    facts = [
        f for f, (premise,) in planted.premises.items() if f in hidden and premise in hybrid.graph
    ]
    explanations = list(map(hybrid.explain, facts))
    assert {canonical(e.rules[0].rule) for e in explanations} == {canonical(as_rule(planted.text))}
    assert [e.facts[0] for e in explanations] == [planted.premises[fact][0] for fact in facts]


def test_deleting_the_top_facts_lowers_the_score(hybrid, hidden):
    fact = next(fact for fact in hidden.facts() if fact.relation == "sibling_of")
    explanation = hybrid.explain(fact)
    assert any(len(path.facts) > 1 for path in explanation.parts[0].groundings)
    rest = set(hybrid.graph.facts()) - set(explanation.facts[:5])
    without = hybrid.transfer(
        rk.KnowledgeGraph.from_facts(rest, hybrid.graph.entities), adapt=False
    )
    assert without.explain(fact).probability < explanation.probability / 2


@pytest.mark.parametrize("network", [models.Pretrained(steps=2), models.Conditional(3, steps=10)])
@pytest.mark.usefixtures("few_rule_steps")
def test_n_ary_facts_are_explained(network):
    graph, hidden = rk.datasets.generate_world(40, nary=True).graph.split(0.1, seed=0)
    method = models.Hybrid(network, models.Rules(max_length=2), ram=models.RAM(8, epochs=2))
    model = rk.LinkPredictor(method).fit(graph)
    wide = [fact for fact in hidden.facts() if len(fact.entities) > 2]
    assert len(wide) >= 4
    for fact in wide[:4]:
        assert_is_the_prediction(explanation := model.explain(fact, 1), model, 1)
        assert cited(explanation) and cited(explanation) <= set(graph.facts())


@pytest.mark.usefixtures("few_rule_steps")
def test_when_nothing_supports_a_fact_it_says_so():
    model = rk.LinkPredictor("rules").fit(GRAPH.with_entities(["hermit", "recluse"]))
    explanation = model.explain("married_to(hermit, recluse)")
    assert (explanation.facts, explanation.rules) == ([], [])
    assert "Nothing supports" in str(explanation)


def test_what_can_t_be_explained_is_refused(hybrid):
    with pytest.raises(rk.RefactorKGError, match="can explain"):
        rk.LinkPredictor(models.DistMult(8, epochs=1)).fit(GRAPH).explain(HIDDEN.facts()[0])
    with pytest.raises(rk.RefactorKGError, match="open slot"):
        hybrid.explain(opened(hybrid.graph.facts()[0]))
