"""Each choice that follows from the graph, on both sides of its threshold."""

import pytest

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.models import Recipe
from refactor_kg.models.base import defaults
from refactor_kg.models.embeddings.ram import MAX_ARITY


def ring(neighbours, size=40):
    """Every entity has twice this many facts."""
    pairs = [(i, (i + hop) % size) for i in range(size) for hop in range(1, neighbours + 1)]
    return rk.KnowledgeGraph.from_facts([(f"e{a}", "next", f"e{b}") for a, b in pairs])


def with_wide_fact(arity):
    return RING + rk.KnowledgeGraph.from_facts([rk.Fact("wide", *list(RING.entities)[:arity])])


RING = ring(2)  # 40 entities, 80 facts and 160 slots
NARY = with_wide_fact(3)
SIZES = {"MOST_DENSE_ENTITIES": 40, "MOST_DENSE_SLOTS": 160}
FLAGS = [
    (threshold, size, method, RING, option)
    for threshold, size in SIZES.items()
    for method, option in [
        (models.Conditional(), "sampled"),
        (models.Pretrained(), "sampled"),
        (models.Rules(), "sampled"),
        (models.DistMult(), "sampled"),
        (models.ComplEx(), "sparse"),
    ]
]
FLAGS += [
    ("MOST_EXACT_WORK", 40 * 80, models.ComplEx(), RING, "sampled"),
    ("MOST_DENSE_ENTITIES", 40, models.ReFactor(global_term="sampled"), RING, "sparse"),
    ("MOST_DENSE_ROWS", 40, models.RAM(), RING, "sparse"),
    ("MOST_DENSE_ROWS", 40, models.HypE(), RING, "sparse"),
    ("MOST_DENSE_ROWS", 40, models.DistMult(), NARY, "sparse"),
]
QUICK = models.Hybrid(
    models.Conditional(channels=8, steps=1), models.Rules(), models.ComplEx(8, epochs=1)
)


def parts(method, graph=RING):
    return Recipe.resolve(method, graph, seed=7).parts


def resolved(method, graph=RING):
    return parts(method, graph)[method.name]


@pytest.fixture
def both_sides(monkeypatch):
    """What `look` finds when the graph is just at a threshold, and just past it."""

    def results(threshold, size, look):
        found = []
        for limit in (size, size - 1):
            monkeypatch.setattr(defaults, threshold, limit)
            found.append(look())
        return found

    return results


@pytest.mark.parametrize(("threshold", "size", "method", "graph", "option"), FLAGS)
@pytest.mark.parametrize("given", [None, False, True])
def test_a_flag_turns_on_past_its_threshold_unless_given(
    threshold, size, method, graph, option, given, both_sides
):
    method = method.changed(**{option: given})
    found = both_sides(threshold, size, lambda: getattr(resolved(method, graph), option))
    assert found == ([False, True] if given is None else [given, given])


@pytest.mark.parametrize("given", ["auto", "exact", "sampled"])
def test_refactor_samples_its_global_term_on_a_large_graph(given, both_sides):
    method = models.ReFactor(global_term=given)
    found = both_sides("MOST_DENSE_ENTITIES", 40, lambda: resolved(method).global_term)
    assert found == (["exact", "sampled"] if given == "auto" else [given, given])


@pytest.mark.parametrize(("option", "usual"), [("max_pairs", 512), ("max_facts", 2048)])
@pytest.mark.parametrize("given", ["auto", None, 9])
def test_many_triples_widen_the_frontier(option, usual, given, both_sides):
    method = models.Conditional(**{option: given})
    found = both_sides("TRIPLES_FOR_WIDER", 80, lambda: getattr(resolved(method, NARY), option))
    assert found == ([usual, 4 * usual] if given == "auto" else [given, given])


@pytest.mark.parametrize(("neighbours", "depth"), [(1, 6), (2, 6), (3, 4), (4, 4), (5, 3), (15, 3)])
def test_a_sparser_graph_gets_a_deeper_network(neighbours, depth):
    assert resolved(models.Conditional(), ring(neighbours)).depth == depth
    assert resolved(models.Conditional(2), ring(neighbours)).depth == 2


@pytest.mark.parametrize(("budget", "given", "length"), [(64, None, 3), (63, None, 2), (63, 3, 3)])
def test_chains_are_shorter_where_walks_exceed_the_budget(budget, given, length):
    assert resolved(models.Rules(max_length=given, walk_budget=budget)).max_length == length


@pytest.mark.parametrize(("neighbours", "n3"), [(1, 0.1), (5, 0.06), (19, 0.02)])
def test_sampling_on_a_sparse_graph_is_regularised_more(neighbours, n3):
    def weight(given, sampled):
        return resolved(models.ComplEx(n3=given, sampled=sampled), ring(neighbours)).n3

    assert weight(None, sampled=True) == pytest.approx(n3)
    assert (weight(None, sampled=False), weight(0, sampled=True)) == (0.02, 0)


@pytest.mark.parametrize(
    ("method", "others"), [(models.Hybrid(), ["network"]), (QUICK, ["network", "rules"])]
)
def test_the_hybrid_has_embeddings_while_it_can_afford_them(method, others, both_sides):
    found = both_sides("MOST_EMBEDDED_ENTITIES", 40, lambda: list(parts(method)))
    assert found == [[*others, "embeddings"], others]


@pytest.mark.parametrize(
    ("options", "graph", "kind"),
    [
        ({}, RING, "complex"),
        ({}, with_wide_fact(1), "ram"),
        ({}, with_wide_fact(MAX_ARITY), "ram"),
        ({}, with_wide_fact(MAX_ARITY + 1), None),
        ({"ram": None}, NARY, None),
        ({"embeddings": None}, RING, None),
        ({"embeddings": None}, NARY, None),
    ],
)
def test_the_hybrids_embeddings_suit_the_arities(options, graph, kind):
    assert getattr(parts(models.Hybrid(**options), graph).get("embeddings"), "name", None) == kind


@pytest.mark.parametrize("kind", models.METHODS.values())
def test_a_resolved_part_repeats_its_choices_on_any_graph(kind, as_if_large):
    before = parts(kind())
    as_if_large()
    for part in before.values():
        assert resolved(part, ring(15)) == part


def test_a_transfer_keeps_what_the_weights_rely_on_and_resolves_the_rest(as_if_large, monkeypatch):
    model = rk.LinkPredictor(QUICK).fit(RING)
    as_if_large()
    monkeypatch.setattr(defaults, "TRIPLES_FOR_WIDER", 0)
    moved = model.transfer(dense := ring(30, size=70), adapt=False)
    old, new, fresh = model.recipe.parts, moved.recipe.parts, parts(QUICK, dense)
    assert new["network"] == old["network"].changed(sampled=True) != old["network"]
    assert (fresh["network"].depth, fresh["network"].max_pairs) == (3, 2048)
    assert (new["network"].depth, new["network"].max_pairs) == (6, 512)
    assert (old["rules"].max_length, new["rules"].max_length) == (3, 2)
    assert "embeddings" not in new  # They know facts that the new graph lacks.
    adapting = moved.recipe.for_graph(dense).parts
    assert adapting["embeddings"] == fresh["embeddings"] != old["embeddings"]
    assert moved.method == QUICK


def test_printing_a_model_shows_each_part_with_every_choice():
    model = rk.LinkPredictor(QUICK)
    assert str(model) == "LinkPredictor('hybrid', not fitted)"
    title, network, rules, embeddings = str(model.fit(RING)).splitlines()
    assert title == repr(model)
    assert network.startswith("  network: Conditional(depth=6, channels=8, max_pairs=512, ")
    assert rules.startswith("  rules: Rules(max_length=3, ")
    assert embeddings.startswith("  embeddings: ComplEx(channels=8, ")
    assert all("sampled=False" in line for line in (network, rules, embeddings))
