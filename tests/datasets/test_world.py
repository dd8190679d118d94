import pytest

from refactor_kg.datasets import generate_world
from refactor_kg.errors import InputError
from refactor_kg.facts import Fact


def test_a_world_follows_its_seed():
    first, again, other = (generate_world(40, seed).graph.facts() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("num_people", [1, 7, 2000])
def test_everyone_has_a_name_and_a_home_of_their_own(num_people):
    facts = generate_world(num_people).graph.facts()
    residents = [fact.entities[0] for fact in facts if fact.relation == "lives_in"]
    assert len(residents) == len(set(residents)) == num_people
    assert all(len(fact.entities) == 2 for fact in facts)


def test_populations_share_relations_and_no_entities():
    graphs = [generate_world(100, population=number, nary=True).graph for number in (0, 1, 10, 11)]
    names = [name for graph in graphs for name in graph.entities]
    assert len(names) == len(set(names))
    assert len({frozenset(graph.relations) for graph in graphs}) == 1


def test_each_produced_fact_is_a_grounding_of_its_rule():
    world = generate_world(600, nary=True)
    facts = set(world.graph.facts())
    assert len(world.rules) == 10
    for rule in world.rules:
        atoms = [Fact.parse(a) for a in rule.text.replace("?", "").replace("=>", "&").split("&")]
        assert len(rule.facts) > 3 * len(rule.exceptions) > 0
        assert facts.isdisjoint(rule.exceptions)
        for conclusion, premises in rule.premises.items():
            binding = {}
            for atom, fact in zip(atoms, [*premises, conclusion], strict=True):
                assert fact in facts
                assert fact.relation == atom.relation
                for variable, name in zip(atom.entities, fact.entities, strict=True):
                    assert binding.setdefault(variable, name) == name


@pytest.mark.parametrize("options", [{"num_people": 0}, {"num_people": 10**9}, {"population": -1}])
def test_impossible_worlds_are_refused(options):
    with pytest.raises(InputError):
        generate_world(**options)
