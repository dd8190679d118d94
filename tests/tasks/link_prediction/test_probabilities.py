from contextlib import suppress
from functools import cache
from random import Random

import pytest

import refactor_kg as rk
from refactor_kg.cli import main

GRAPH, HIDDEN = rk.datasets.generate_world(60, nary=True).graph.split(0.1, seed=0)
METHODS = {"at once": "hybrid", "rules": "rules", "distmult": rk.models.DistMult(16, epochs=20)}
each_method = pytest.mark.parametrize("method", METHODS)


def fit(method, graph, **options):
    return rk.LinkPredictor(METHODS[method]).fit(graph, adapt=method != "at once", **options)


@cache
def small(method):
    """Ask for the rules with `few_rule_steps`."""
    return fit(method, GRAPH)


def slot_queries(fact):
    return [
        rk.Fact(fact.relation, fact.entities[0], None),
        rk.Fact(fact.relation, None, fact.entities[1]),
    ]


def filled(query, entity):
    return rk.Fact(query.relation, *(name or entity for name in query.entities))


def test_probabilities_match_how_often_top_answers_are_true(hybrid, world, hidden):
    queries = list(
        dict.fromkeys(query for fact in world.graph.facts() for query in slot_queries(fact))
    )
    best, truth = hybrid.predict(queries, k=1), set(hidden.facts())
    best["true"] = [
        filled(*pair) in truth for pair in zip(best["query"], best["entity"], strict=True)
    ]
    bins = best.groupby((10 * best["probability"]).astype(int))[["probability", "true"]].sum()
    assert (bins["probability"] - bins["true"]).abs().sum() / len(best) < 0.05
    assert best["true"][best["probability"] > 0.5].mean() > 0.6


@pytest.mark.parametrize("relation", ["born_in", "lives_in", "married_to"])
def test_a_relation_with_one_answer_gets_no_confident_second(hybrid, relation):
    known = [slot_queries(fact)[0] for fact in hybrid.graph.facts() if fact.relation == relation]
    assert hybrid.predict(known, k=1)["probability"].max() < 0.25


def test_a_question_that_makes_no_sense_gets_no_confident_answer(hybrid):
    cities = [fact.entities[0] for fact in hybrid.graph.facts() if fact.relation == "city_of"]
    assert hybrid.predict([(city, "born_in", None) for city in cities])["probability"].max() < 0.1


def test_complete_finds_withheld_facts(hybrid, hidden):
    found = hybrid.complete(k=50)
    assert list(found) == ["fact", "probability"]
    assert found["probability"].is_monotonic_decreasing
    assert len(set(found["fact"])) == 50
    assert not any(fact in hybrid.graph for fact in found["fact"])
    assert sum(fact in hidden for fact in found["fact"]) >= 35


def test_complete_finds_what_classifying_every_fact_would(hybrid):
    found = hybrid.complete(k=8, relation="lives_in")
    names = hybrid.graph.entities
    every = hybrid.classify([(a, "lives_in", b) for a in names for b in names])
    best = every[every["probability"] < 1].nlargest(8, "probability")
    assert list(found["probability"]) == pytest.approx(list(best["probability"]), abs=1e-4)


@pytest.mark.filterwarnings("ignore:The facts to exclude")
def test_complete_leaves_out_what_it_is_told_to(hybrid):
    found = list(hybrid.complete(k=10)["fact"])
    assert set(hybrid.complete(k=5, exclude=[*found[:5], "r(unknown, names)"])["fact"]) == set(
        found[5:]
    )
    with pytest.raises(rk.RefactorKGError, match="born_in"):
        hybrid.complete(relation="bornin")


@each_method
@pytest.mark.usefixtures("few_rule_steps")
def test_a_fact_has_one_probability_through_every_slot_and_call(method):
    model = small(method)
    listed = model.complete(k=200).groupby(lambda row: row // 40).head(1)
    wide = model.classify(next(fact for fact in HIDDEN.facts() if len(fact.entities) > 2))
    for fact, probability in [*listed.to_numpy(), wide.iloc[0, :2]]:
        found, names = [model.classify(fact)["probability"][0]], fact.entities
        for slot, name in enumerate(names):
            query = rk.Fact(fact.relation, *names[:slot], None, *names[slot + 1 :])
            answers = model.predict(query, k=GRAPH.num_nodes)
            assert answers["probability"].is_monotonic_decreasing
            found.append(answers.set_index("entity")["probability"][name])
            if method != "distmult":
                found.append(model.explain(fact, slot).probability)
        assert found == pytest.approx([probability] * len(found), rel=1e-4)


def test_a_short_list_starts_as_the_whole_one_does():
    model, queries = (
        small("at once"),
        [slot_queries(f)[0] for f in HIDDEN.facts() if len(f.entities) == 2],
    )
    whole = model.predict(queries, GRAPH.num_nodes).groupby("query", sort=False).head(3)
    short = model.predict(queries, 3).groupby("query", sort=False).head(3)
    assert list(short["probability"]) == pytest.approx(list(whole["probability"]), abs=1e-3)


@pytest.mark.parametrize("method", ["at once", "rules"])
@pytest.mark.usefixtures("few_rule_steps")
def test_missing_moves_probabilities_and_no_rank(method, tmp_path):
    fit(method, GRAPH, missing=0.3).save(tmp_path / "model.rkg")
    usual, more = small(method).complete(50), rk.load(tmp_path / "model.rkg").complete(50)
    assert list(more["fact"]) == list(usual["fact"])
    assert (more["probability"] > usual["probability"]).all()


@pytest.mark.parametrize("missing", [0, 1, -0.1, 10, "0.1", None, float("nan")])
def test_missing_must_be_a_share(missing):
    with pytest.raises(rk.RefactorKGError, match="missing is the share"):
        fit("at once", GRAPH, missing=missing)


def test_the_size_of_valid_hardly_matters_and_complete_leaves_it_out(world):
    graph, hidden = world.graph.split(0.1, seed=0)
    few = [fact for fact in hidden.facts() if fact.relation == "lives_in"][:4]
    totals = []
    for valid in (few, hidden.facts()[::2]):
        model = fit("rules", graph, valid=valid)
        totals.append(model.classify(hidden)["probability"].sum())
        assert not set(model.complete(300)["fact"]) & set(valid)
    assert totals[0] == pytest.approx(totals[1], rel=0.25)


def test_several_true_answers_do_not_dilute_each_other():
    members = [(f"p{team}.{i}", "in", f"team{team}") for team in range(8) for i in range(6)]
    uses = [(name, "uses", f"{team}.tool{j}") for name, _, team in members for j in range(12)]
    tools = [(f"team{team}", "has", f"team{team}.tool{j}") for team in range(8) for j in range(12)]
    graph, hidden = rk.KnowledgeGraph.from_facts(uses).split(0.1, seed=0)
    model = fit("at once", graph + members + tools)
    found = model.classify(hidden)
    by_person = found["probability"].groupby([fact.entities[0] for fact in found["fact"]])
    assert by_person.sum()[by_person.size() >= 3].mean() > 1.5  # Shares of a query sum to 1.


@each_method
@pytest.mark.parametrize("seed", range(2))
def test_guesses_at_a_random_relation_stay_near_chance(method, seed):
    draw, people = Random(seed), [f"p{i}" for i in range(24)]
    facts = [(name, "works_at", f"firm{i % 4}") for i, name in enumerate(people)]
    facts += [(name, "likes", f"colour{draw.randrange(5)}") for name in people[:21]]
    best = fit(method, facts).predict([(name, "likes", None) for name in people[21:]], k=1)
    assert best["probability"].between(0.05, 0.35).all()


@each_method
def test_a_tree_and_a_chain_get_no_cycle_and_no_second_parent(method):
    tree = [(f"p{i}", "reports_to", f"p{(i - 1) // 3}") for i in range(1, 60)]
    years = [(str(year), "followed_by", str(year + 1)) for year in range(1950, 2025)]
    for facts in (tree, years):
        assert fit(method, facts).complete(1)["probability"][0] < 0.02


def test_answers_that_exclude_each_other_sum_to_one_at_most():
    graph = rk.datasets.generate_world(100).graph
    city = next(fact.entities[1] for fact in graph.facts() if fact.relation == "born_in")
    model = rk.LinkPredictor().fit([*graph.facts(), ("new", "born_in", city)], adapt=False)
    assert 0.5 < model.predict("citizen_of(new, ?)", k=50)["probability"].sum() <= 1 + 1e-6


def test_an_explanation_names_the_regularity_that_speaks_against_a_fact():
    model = fit("at once", [(f"p{i}", "reports_to", f"p{(i - 1) // 3}") for i in range(1, 60)])
    assert "closes a cycle" in str(model.explain("reports_to(p0, p7)"))
    assert "second answer" in str(model.explain("reports_to(p9, p7)"))
    assert "unlikely" not in str(model.explain("reports_to(p9, p2)"))


@each_method
@pytest.mark.parametrize("back", ["near", "near_of"])
def test_a_missing_mirror_is_likely(method, back):
    draw = Random(0)
    pairs = sorted({tuple(sorted(draw.sample([f"n{i}" for i in range(40)], 2))) for _ in range(90)})
    facts = [(a, "near", b) for a, b in pairs] + [(b, back, a) for a, b in pairs[1:]]
    model, mirror = fit(method, facts), rk.Fact(back, *pairs[0][::-1])
    ((fact, probability),) = model.complete(1).to_numpy()
    assert fact == mirror
    assert probability > 0.9
    assert model.predict(slot_queries(mirror)[0], k=1)["entity"][0] == pairs[0][0]


def test_a_symmetric_fact_is_one_fact(hybrid):
    found = hybrid.complete(k=40, relation="married_to")
    assert len({frozenset(fact.entities) for fact in found["fact"]}) == 40
    turned = [rk.Fact(fact.relation, *fact.entities[::-1]) for fact in found["fact"]]
    assert list(hybrid.classify(turned)["probability"]) == pytest.approx(
        list(found["probability"]), rel=1e-4
    )
    assert found["fact"][0] not in set(
        hybrid.complete(40, "married_to", exclude=turned[:1])["fact"]
    )


@pytest.mark.parametrize("method", ["at once", "rules"])
def test_a_known_couple_among_strangers_is_not_both_sure_and_unsupported(method):
    model = fit(method, [(f"a{i}", "married_to", f"b{i}") for i in range(30)])
    explanation = model.explain("married_to(a0, b0)")
    assert explanation.probability < 0.5 or "rests" in str(explanation)
    assert explanation.probability <= 0.1 or "Nothing supports" not in str(explanation)


def test_a_querys_probabilities_are_those_of_its_facts():
    model = small("at once")
    person = next(fact.entities[0] for fact in HIDDEN.facts() if fact.relation == "lives_in")
    born, lives = (f'{relation}("{person}", ?y)' for relation in ("born_in", "lives_in"))
    assert list(model.query(lives)) == ["entity", "score", "witness"]

    def chances(relation, names):
        return model.classify([(person, relation, name) for name in names])["probability"]

    for text, combined in {
        lives: lambda _, q: q,
        f"{born} & {lives}": lambda p, q: p * q,
        f"{born} | {lives}": lambda p, q: p + q - p * q,
        f"{lives} & !{born}": lambda p, q: q * (1 - p),
    }.items():
        found = model.query(text, k=4, probabilities=True)
        expected = combined(*(chances(r, found["entity"]) for r in ("born_in", "lives_in")))
        assert list(found["probability"]) == pytest.approx(list(expected), rel=1e-3)

    names, text = list(GRAPH.entities), f'lives_in("{person}", ?x) & city_of(?x, ?y)'
    for country, _, probability, _ in model.query(
        text, k=2, beam=len(names), probabilities=True
    ).to_numpy():
        second = model.classify([(name, "city_of", country) for name in names])["probability"]
        assert probability == pytest.approx(
            1 - (1 - chances("lives_in", names) * second).prod(), rel=1e-3
        )


def test_the_commands_take_missing_and_give_a_querys_probabilities(tmp_path, capsys):
    facts, path = tmp_path / "facts.jsonl", tmp_path / "model.rkg"
    rk.write_facts(GRAPH, facts)
    for command in (
        ["fit", facts, "--no-adapt", "--missing", "0.3", "-o", path],
        ["query", path, "lives_in(?y, ?x)", "--probabilities"],
    ):
        with suppress(SystemExit):
            main(list(map(str, command)))
    assert capsys.readouterr().out.split()[:4] == ["entity", "score", "probability", "witness"]
    assert (
        rk.load(path).complete(1)["probability"][0] > small("at once").complete(1)["probability"][0]
    )
